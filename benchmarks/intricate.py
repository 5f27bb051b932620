"""Simulated designs whose confounding is hard to learn. Each world gives log odds, μ0 and the effect."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from benchmarks.designs import Draw, make_draw, synthetic


def _constant(odds, untreated, effect=0.2):
    return odds, untreated, np.full(len(odds), effect)


def pockets(x):
    """Eight pockets in three of the columns raise both the targeting and the outcome."""
    places = 0.1 + 0.8 * np.random.default_rng(3).random((8, 3))
    heat = 2 * np.exp(-np.sum((ndtr(x[:, None, 2:5]) - places) ** 2, axis=2) / 0.025).sum(axis=1)
    return _constant(heat - 1.3 + 0.3 * x[:, 0], heat + 0.5 * x[:, 0] + 0.3 * x[:, 1])


def checkerboard(x):
    sign = np.sign(np.sin(3 * np.pi * ndtr(x[:, 1])) * np.sin(4 * np.pi * ndtr(x[:, 5])))
    return _constant(0.8 * sign - 0.7 + 0.3 * x[:, 0], 0.7 * sign + 0.5 * x[:, 0])


def waves(x):
    """Waves across a direction that is none of the columns."""
    wave = np.sin(2.2 * x[:, :4] @ [0.5, -0.5, 0.6, 0.4])
    return _constant(1.1 * wave - 0.6, 1.2 * wave + 0.4 * x[:, 4])


def shell(x):
    inside = np.exp(-((np.linalg.norm(x[:, 1:4], axis=1) - 1.5) ** 2) / 0.2)
    return 2 * inside - 1.8, 1.5 * inside + 0.3 * x[:, 0], 0.2 + 0.1 * x[:, 0]


def friedman(x):
    """Friedman's (1991) first function."""
    a, b, c, d, e = ndtr(x[:, :5]).T
    untreated = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    return (untreated - 14.4) / 5 - 0.5, untreated / 2, 1 + a


def _from_columns(rng, columns, odds, untreated, effect=0.2) -> Draw:
    t = rng.random(len(odds)) < expit(odds)
    return make_draw(columns, t, untreated + effect * t, effect)


def ratios(seed: int, rows: int = 5000) -> Draw:
    """What matters is spend per order and orders per visit, and the columns are their skewed totals."""
    rng = np.random.default_rng(seed)
    x = np.exp(0.8 * rng.standard_normal((rows, 1)) + 0.6 * rng.standard_normal((rows, 8)))
    basket, keen = x[:, 0] / x[:, 1], x[:, 2] / (x[:, 2] + x[:, 3])
    warmth = 2 * np.tanh(np.log(basket)) + 5 * (keen - 0.5) * np.sqrt(basket.clip(0, 4))
    return _from_columns(rng, x, 0.6 * warmth - 0.7, 2 * warmth + 0.5 * rng.standard_normal(rows))


def wallet(seed: int, rows: int = 3000) -> Draw:
    """A share of wallet and a trend, each of several skewed columns."""
    rng = np.random.default_rng(seed)
    x = rng.gamma(1.5, np.exp(0.7 * rng.standard_normal((rows, 1))), (rows, 10))
    share, trend = x[:, 0] / x[:, :3].sum(axis=1), np.log((x[:, 5] + 0.1) / (x[:, 6] + 0.1))
    untreated = 6 * share * (1 + np.tanh(trend)) + 0.6 * rng.standard_normal(rows)
    return _from_columns(rng, x, 3 * share + 0.5 * trend - 1.8, untreated)


def cells(seed: int, rows: int = 8000) -> Draw:
    """Each cell of recency, frequency and spend has a response rate of its own, which the targeting knows."""
    rng = np.random.default_rng(seed)
    u = rng.random((rows, 3))
    quality = np.random.default_rng(5).standard_normal((4, 4, 4))[tuple((4 * u).astype(int).T)]
    x = pd.DataFrame(np.c_[365 * u[:, 0], -np.log(u[:, 1:]) * [5, 200], rng.lognormal(size=(rows, 3))])
    t, usual = rng.random(rows) < expit(0.8 * quality - 0.6), 0.9 * expit(0.8 * quality - 1.5)
    return make_draw(x.add_prefix("x"), t, rng.random(rows) < usual + 0.03 * t, 0.03)


def plain(seed: int, rows: int = 6000) -> Draw:
    """A sound design: logistic in a few columns."""
    rng = np.random.default_rng(seed)
    x = np.c_[rng.standard_normal((rows, 6)), rng.random((rows, 6)) < 0.3]
    t = rng.random(rows) < expit(x[:, [0, 1, 6]] @ [0.7, 0.4, 0.5] - 1)
    usual = 0.9 * expit(x[:, [0, 2, 6, 7]] @ [0.8, 0.5, 0.4, -0.4] - 1.5)
    return make_draw(x, t, rng.random(rows) < usual + 0.03 * t, 0.03)


DEVELOPMENT = {"pockets": partial(synthetic, world=pockets, rows=8000, width=12), "ratios": ratios}
HELD_OUT = {
    "checkerboard": partial(synthetic, world=checkerboard, rows=6000, width=8),
    "waves": partial(synthetic, world=waves, rows=4000, width=10),
    "shell": partial(synthetic, world=shell, rows=5000, width=6),
    "friedman": partial(synthetic, world=friedman, rows=1500, width=10),
    "wallet": wallet,
    "cells": cells,
    "plain": plain,
}
