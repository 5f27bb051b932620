"""The learners put together, for the propensity and for the untreated outcome."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from .additive import Additive, Target, fit_additive
from .boosting import Boosted, boost
from .features import Features, tame
from .level_effects import level_effects
from .remainder import with_remainder
from .terms import MAX_LINES

_CLEAR_Z = 4


@dataclass(frozen=True)
class Learned:
    features: Features
    additive: Additive
    fitted: Boosted
    description: str

    @property
    def diffuse(self) -> bool:
        """Whether the features that have no line of their own clearly matter together."""
        summed = len(self.features.codes) > MAX_LINES
        return summed and bool(self.additive.strength[-1] > _CLEAR_Z**2 * self.features.folds)


def learn(
    features: Features, target: Target, seed: int, flexible: bool = True, hints: Sequence[NDArray] = ()
) -> Learned:
    """An additive model, then trees on what it missed. Not `flexible`: straight lines alone."""
    if len(features.codes) > MAX_LINES:
        first = fit_additive(features, target, flexible=False)
        features = with_remainder(features, first.terms, target.values - target.mean(first.observed))
    model = fit_additive(features, target, flexible)
    lines = Boosted(model.observed, model.untreated, model.observed, 0)
    fitted = boost(features, target, model, hints, seed) if flexible else lines
    terms = model.terms
    parts = f"{len(terms.lines)} lines, {len(set(terms.curved))} curves, {len(terms.products)} products"
    description = f"{'logistic' if target.binary else 'linear'}: {parts}, {fitted.trees} trees"
    return Learned(features, model, fitted, description)


class Untreated(NamedTuple):
    """All in the outcome's unit."""

    predicted: NDArray[np.float64]  # μ0 for each row of the features
    of_levels: NDArray[np.float64] | None = None  # the part of it that is `level_effects`
    fold_sd: float = 0.0  # its standard deviation between folds
    unadjusted: float = 0.0  # the likely bias from customers who are alone in their level
    model: Learned | None = None


def untreated_outcome(
    features: Features, values: NDArray, propensity: NDArray, levels: Iterable[NDArray], seed: int
) -> Untreated:
    """`levels` are as for `level_effects`."""
    low, high = values.min(), values.max()
    if low == high:
        return Untreated(np.full(len(features.slots), low))
    # Rounded, so that the learners see the same numbers whatever the outcome's unit.
    unit = ((values - low) / (high - low)).astype(np.float32).astype(float)
    binary = bool(np.all((unit == 0) | (unit == 1)))
    centre, spread = 0.0, 1.0
    if not binary:
        unit = tame(unit[None], features.size)[0]
        centre, spread = unit.mean(), unit.std()
    target = Target((unit - centre) / spread, binary, by_arm=True)
    model = learn(features, target, seed, hints=[propensity])
    surprise = (np.arange(features.size) >= features.n_control) - expit(propensity[: features.size])
    effects, left = level_effects(
        features, levels, target.values - target.mean(model.fitted.observed), surprise
    )
    predicted = low + (high - low) * np.clip(centre + spread * target.mean(model.fitted.untreated), -0.5, 1.5)
    scale = (high - low) * spread
    fold_sd, of_levels = scale * model.fitted.disagreement**0.5, scale * effects if effects.any() else None
    return Untreated(predicted + scale * effects, of_levels, fold_sd, scale * left, model)
