"""Simulated customers: their covariates, and what those say about buying and being targeted.

A design and a number of covariates fix the population. The caller's generator only draws customers from it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, ndtri

Scores = NDArray[np.floating]


@dataclass(frozen=True)
class Population:
    """Covariates, and two functions of them on arbitrary scales.

    warmth: how likely a customer is to buy unprompted.
    rating: the marketer's imperfect view of warmth, by which the campaign is aimed.
    """

    covariates: pd.DataFrame
    warmth: Scores
    rating: Scores


def mixed(customers: int, covariates: int, rng: np.random.Generator) -> Population:
    """A customer table as a shop has it: counts, money, flags, categories, a date and missing values.

    The first eight covariates are named ones; any more are numbers that matter less and less.
    """
    loyalty = rng.standard_normal(customers)
    orders = rng.poisson(np.exp(0.7 + 0.5 * loyalty))
    spend = np.round(orders * rng.lognormal(3.8, 0.6, customers), 2)
    idle_days = np.minimum(rng.exponential(90 * np.exp(-0.4 * loyalty)), 730).astype(np.int64)
    member = rng.random(customers) < expit(loyalty - 0.5)
    device = rng.choice(3, customers, p=[0.55, 0.35, 0.1])
    age = np.clip(np.round(rng.normal(42, 13, customers)), 18, 90)
    age[rng.random(customers) < 0.08] = np.nan
    region = rng.choice(6, customers, p=[0.35, 0.25, 0.2, 0.15, 0.048, 0.002])
    tenure_days = rng.integers(30, 3650, customers)

    devices = ["phone", "desktop", "tablet"]
    regions = ["north", "south", "east", "west", "islands", "overseas"]
    joined = np.datetime64("2026-01-01", "us") - tenure_days.astype("timedelta64[D]")
    # Name, values, the term in warmth and the term in the rating.
    terms = [
        ("orders", orders, 0.6 * np.sqrt(orders), 0.25 * orders),
        ("days_since_visit", idle_days, 1.2 * np.exp(-idle_days / 45), -0.35 * np.log1p(idle_days)),
        ("spend", spend, 0.1 * np.log1p(spend), 0.1 * np.log1p(spend)),
        ("member", member, member * (0.3 + 0.3 * (idle_days < 30)), 0.5 * member),
        ("device", pd.Categorical.from_codes(device, devices), 0.3 * (device == 1), 0.4 * (device == 0)),
        ("age", age, -0.15 * np.nan_to_num((age - 45) / 13, nan=1.0) ** 2, 0.0),
        ("region", pd.Categorical.from_codes(region, regions), 0.2 * (region == 1), 0.3 * (region == 1)),
        ("joined", joined, tenure_days / 12_000, -tenure_days / 12_000),
    ][:covariates]
    for extra in range(1, covariates - len(terms) + 1):
        values = 0.4 * loyalty + rng.standard_normal(customers)
        terms.append((f"score_{extra}", values, 0.2 * values / extra, 0.15 * values / extra))
    return Population(
        pd.DataFrame({f"pre_{name}": values for name, values, _, _ in terms}),
        np.asarray(sum(term for _, _, term, _ in terms)),
        np.asarray(sum(term for _, _, _, term in terms)),
    )


def wide(customers: int, covariates: int, rng: np.random.Generator) -> Population:
    """Correlated binary flags, as in the campaign of Li, Vlassis, Kawale and Fu (2016), a byte each.

    Each flag follows one of eight interests, which share a common level of activity.
    """
    interests, grades = 8, 256
    population = np.random.default_rng(covariates)
    rarity = population.uniform(-3.2, 0.0, covariates)
    loading = population.uniform(0.6, 1.6, covariates)
    on_warmth = population.normal(0.5, 1.0, covariates) * (population.random(covariates) < 0.4)
    on_warmth[0] = 1.0
    on_rating = on_warmth + population.normal(0.0, 0.6, covariates)

    # Interests are graded, so that a flag costs a table look-up and a comparison, and no logistic function.
    edges = ndtri(np.arange(1, grades) / grades)
    centres = ndtri((np.arange(grades) + 0.5) / grades)
    activity = rng.standard_normal(customers)
    flags = np.empty((customers, covariates), np.int8, order="F")
    warmth, rating = np.zeros((2, customers), np.float32)
    for interest in range(min(interests, covariates)):
        grade = np.searchsorted(edges, 0.6 * activity + 0.8 * rng.standard_normal(customers))
        for column in range(interest, covariates, interests):
            chance = (65_535 * expit(rarity[column] + loading[column] * centres)).astype(np.uint16)
            flag = rng.integers(0, 65_536, customers, dtype=np.uint16) < chance.take(grade)
            flags[:, column] = flag
            warmth += np.float32(on_warmth[column]) * flag
            rating += np.float32(on_rating[column]) * flag
    names = [f"pre_{column:03d}" for column in range(covariates)]
    return Population(pd.DataFrame(flags, columns=names, copy=False), warmth, rating)


DESIGNS: dict[str, Callable[[int, int, np.random.Generator], Population]] = {"mixed": mixed, "wide": wide}
