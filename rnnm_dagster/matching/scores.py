"""The cross-fitted scores: who gets treated, and what each customer would have done untreated."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .learners.additive import Target, fit_additive
from .learners.boosting import boost
from .learners.features import Features, arrange, tame
from .sample import Sample

_FOLDS = 5
_LOGIT_REACH = 12.0


@dataclass(frozen=True)
class Scores:
    """All by slot. Methods without an outcome model get a quick linear propensity, for the checks alone."""

    propensity: NDArray[np.float32]  # the logit, for the compared customers
    untreated: NDArray[np.float64] | None  # (names, slots): μ0, in the outcome's unit
    trust: NDArray[np.float64]  # for each outcome, the propensity's weight in a guided projection
    summary: pd.DataFrame  # score, model, fit

    def subset(self, outcome: int, slots: NDArray) -> "Scores":
        untreated = None if self.untreated is None else self.untreated[outcome, slots][None]
        return Scores(self.propensity[slots], untreated, self.trust[[outcome]], self.summary)


def _learn(features: Features, target: Target, seed: int, flexible: bool) -> tuple[NDArray, str]:
    """The index by slot, and the model in words."""
    model = fit_additive(features, target, flexible)
    index, trees = boost(features, target, model, seed) if flexible else (model.untreated, 0)
    by_slot = np.empty(len(index))
    by_slot[features.slots] = index
    terms = model.terms
    parts = f"{len(terms.lines)} lines, {len(set(terms.curved))} curves, {len(terms.products)} products"
    return by_slot, f"{'logistic' if target.binary else 'linear'}: {parts}, {trees} trees"


def _untreated_outcome(features: Features, values: NDArray, seed: int) -> tuple[NDArray, str]:
    low, high = values[: features.size].min(), values[: features.size].max()
    if low == high:
        return np.full(len(values), low), "constant"
    # Rounded, so that the learners see the same numbers whatever the outcome's unit.
    unit = ((values[features.slots[: features.size]] - low) / (high - low)).astype(np.float32).astype(float)
    binary = bool(np.all((unit == 0) | (unit == 1)))
    centre, spread = 0.0, 1.0
    if not binary:
        unit = tame(unit[None], features.size)[0]
        centre, spread = unit.mean(), unit.std()
    target = Target((unit - centre) / spread, binary, by_arm=True)
    index, model = _learn(features, target, seed, flexible=True)
    return low + (high - low) * np.clip(centre + spread * target.mean(index), -0.5, 1.5), model


def _area_under_curve(propensity: NDArray, n_control: int) -> float:
    controls, treated = np.sort(propensity[:n_control]), np.sort(propensity[n_control:])
    beaten = np.searchsorted(controls, treated) + np.searchsorted(controls, treated, side="right")
    return float(beaten.mean() / 2 / n_control)


def learn_scores(sample: Sample, seed: int, with_outcomes: bool) -> Scores:
    """The fit in the summary is out of fold: the propensity's AUC, and each outcome's R² among controls."""
    features = arrange(sample, _FOLDS, seed)
    treated = (np.arange(sample.size) >= sample.n_control).astype(float)
    index, model = _learn(features, Target(treated, binary=True, by_arm=False), seed, with_outcomes)
    propensity = index[: sample.size].clip(-_LOGIT_REACH, _LOGIT_REACH).astype(np.float32)
    summary = [("propensity", model, _area_under_curve(propensity, sample.n_control))]
    untreated = np.empty_like(sample.values) if with_outcomes else None
    if untreated is not None:
        for name, values, predicted in zip(sample.names, sample.values, untreated, strict=True):
            predicted[:], model = _untreated_outcome(features, values, seed)
            seen, expected = values[: sample.n_control], predicted[: sample.n_control]
            summary.append(
                (name, model, 1 - np.mean((seen - expected) ** 2) / seen.var() if np.ptp(seen) else 0)
            )
    frame = pd.DataFrame(summary, columns=["score", "model", "fit"])
    return Scores(propensity, untreated, np.ones(len(sample.names)), frame)
