"""What a learner is: a function that takes the best fit so far, and returns it or a better one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from .additive import Additive, Target
from .features import Features

_LEAST_CHANCE = 1e-4


class Smoothed(NamedTuple):
    """The kernel's out-of-fold means, as in `Fit`, and the space that it learned."""

    observed: NDArray[np.float64]
    untreated: NDArray[np.float64]
    points: NDArray[np.float32]


@dataclass(frozen=True)
class Task:
    features: Features
    target: Target
    additive: Additive
    pattern: NDArray[np.float64]  # each feature's part in what the additive model missed
    seed: int
    smoothed: Smoothed | None = None  # fitted ahead of the trees where there is a pattern, if it helps
    hints: Sequence[NDArray] = ()  # more columns to learn from


class Fit(NamedTuple):
    """Indices by row of the features: logits, for a binary target."""

    observed: NDArray[np.float64]  # out of fold, in each row's own arm
    untreated: NDArray[np.float64]  # out of fold, as if untreated
    in_sample: NDArray  # the mean of all the folds' models; empty for an outcome, which has no use for it
    parts: tuple[str, ...] = ()  # what was added to the additive model, in words
    irregular: bool = False  # that model clearly missed something
    points: NDArray[np.float32] | None = None  # (rows, axes): a space in which what it missed is smooth


Learner = Callable[[Task, Fit], Fit]


def gain(before: NDArray, after: NDArray) -> float:
    """The fall in the rows' losses, in standard errors."""
    gains = before - after
    return float(gains.sum() / (gains.std() * np.sqrt(len(gains)) or 1))


def stacked(target: Target, fit: Fit, observed: NDArray, untreated: NDArray, name: str) -> Fit:
    """`fit` blended with another learner's out-of-fold means, by the share that fits best."""
    mean = target.mean(fit.observed)
    step = observed - mean
    share = min(float((target.values - mean) @ step / (step @ step or 1)), 1)
    if share <= 0:
        return fit
    blends = [mean + share * step, (1 - share) * target.mean(fit.untreated) + share * untreated]
    if target.binary:
        blends = [logit(blend.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)) for blend in blends]
    in_sample = fit.in_sample if target.by_arm else fit.in_sample + blends[0] - fit.observed
    return Fit(
        blends[0], blends[1], in_sample, (*fit.parts, f"{share:.0%} {name}"), fit.irregular, fit.points
    )
