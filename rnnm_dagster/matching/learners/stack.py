"""The learners put together, for the propensity and for the untreated outcome."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .additive import Additive, Target, fit_additive
from .boosting import Boosted, boost
from .features import Features, tame
from .remainder import with_remainder
from .terms import MAX_LINES

_CLEAR_Z = 4


@dataclass(frozen=True)
class Learned:
    features: Features
    additive: Additive
    fitted: Boosted
    words: str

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
    words = f"{'logistic' if target.binary else 'linear'}: {parts}, {fitted.trees} trees"
    return Learned(features, model, fitted, words)


def untreated_outcome(
    features: Features, values: NDArray, propensity: NDArray, seed: int
) -> tuple[NDArray, float, Learned | None]:
    """μ0 for each row of the features, its standard deviation between folds, and the model, if any."""
    low, high = values.min(), values.max()
    if low == high:
        return np.full(len(features.slots), low), 0.0, None
    # Rounded, so that the learners see the same numbers whatever the outcome's unit.
    unit = ((values - low) / (high - low)).astype(np.float32).astype(float)
    binary = bool(np.all((unit == 0) | (unit == 1)))
    centre, spread = 0.0, 1.0
    if not binary:
        unit = tame(unit[None], features.size)[0]
        centre, spread = unit.mean(), unit.std()
    target = Target((unit - centre) / spread, binary, by_arm=True)
    model = learn(features, target, seed, hints=[propensity])
    predicted = np.clip(centre + spread * target.mean(model.fitted.untreated), -0.5, 1.5)
    return low + (high - low) * predicted, (high - low) * spread * model.fitted.disagreement**0.5, model
