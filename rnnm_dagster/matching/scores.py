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


def _learn(features: Features, target: Target, seed: int, flexible: bool) -> tuple[NDArray, NDArray, str]:
    """Each row's index in its own arm and as if untreated, and the model in words."""
    model = fit_additive(features, target, flexible)
    observed, untreated, trees = model.observed, model.untreated, 0
    if flexible:
        observed, untreated, trees = boost(features, target, model, seed)
    terms = model.terms
    parts = f"{len(terms.lines)} lines, {len(set(terms.curved))} curves, {len(terms.products)} products"
    return observed, untreated, f"{'logistic' if target.binary else 'linear'}: {parts}, {trees} trees"


def _slope_on_targeting(target: Target, observed: NDArray, propensity: NDArray, n_control: int) -> float:
    """How the model's errors within each arm still follow the propensity, by one Newton step.

    Shrinkage errs a little on every covariate. Along the propensity those errors add up and become bias, so
    that one direction is refitted on its own (as in Hahn, Murray and Carvalho 2020).
    """
    mean = target.mean(observed)
    weights = mean * (1 - mean) + 1e-9 if target.binary else np.ones(len(mean))
    arms = (slice(n_control), slice(n_control, len(mean)))
    within = np.concatenate(
        [propensity[arm] - np.average(propensity[arm], weights=weights[arm]) for arm in arms]
    )
    pulls = within * (target.values - mean)
    if not pulls.any():
        return 0.0
    # A slope that is only noise would add variance wherever overlap is poor.
    z_squared = pulls.sum() ** 2 / (pulls @ pulls)
    return float(pulls.sum() / (weights @ within**2 + 1) * z_squared / (z_squared + 2))


def _untreated_outcome(
    features: Features, values: NDArray, propensity: NDArray, seed: int
) -> tuple[NDArray, str]:
    """μ0 for each row of the features, and the model in words."""
    low, high = values.min(), values.max()
    if low == high:
        return np.full(len(propensity), low), "constant"
    # Rounded, so that the learners see the same numbers whatever the outcome's unit.
    unit = ((values - low) / (high - low)).astype(np.float32).astype(float)
    binary = bool(np.all((unit == 0) | (unit == 1)))
    centre, spread = 0.0, 1.0
    if not binary:
        unit = tame(unit[None], features.size)[0]
        centre, spread = unit.mean(), unit.std()
    target = Target((unit - centre) / spread, binary, by_arm=True)
    observed, untreated, model = _learn(features, target, seed, flexible=True)
    targeting = propensity - propensity[: features.n_control].mean()
    untreated = untreated + _slope_on_targeting(target, observed, targeting, features.n_control) * targeting
    return low + (high - low) * np.clip(centre + spread * target.mean(untreated), -0.5, 1.5), model


def _area_under_curve(propensity: NDArray, n_control: int) -> float:
    controls, treated = np.sort(propensity[:n_control]), np.sort(propensity[n_control:])
    beaten = np.searchsorted(controls, treated) + np.searchsorted(controls, treated, side="right")
    return float(beaten.mean() / 2 / n_control)


def learn_scores(sample: Sample, seed: int, with_outcomes: bool) -> Scores:
    """The fit in the summary is out of fold: the propensity's AUC, and each outcome's R² among controls."""
    features = arrange(sample, _FOLDS, seed)
    treated = (np.arange(sample.size) >= sample.n_control).astype(float)
    _, logits, model = _learn(features, Target(treated, binary=True, by_arm=False), seed, with_outcomes)
    logits = logits.clip(-_LOGIT_REACH, _LOGIT_REACH)
    learned_from = features.slots[: sample.size]
    propensity = np.empty(sample.size, np.float32)
    propensity[learned_from] = logits[: sample.size]
    summary = [("propensity", model, _area_under_curve(propensity, sample.n_control))]
    untreated = np.empty_like(sample.values) if with_outcomes else None
    if untreated is not None:
        for name, values, predicted in zip(sample.names, sample.values, untreated, strict=True):
            predicted[features.slots], model = _untreated_outcome(
                features, values[learned_from], logits, seed
            )
            seen, expected = values[: sample.n_control], predicted[: sample.n_control]
            summary.append(
                (name, model, 1 - np.mean((seen - expected) ** 2) / seen.var() if np.ptp(seen) else 0)
            )
    frame = pd.DataFrame(summary, columns=["score", "model", "fit"])
    return Scores(propensity, untreated, np.ones(len(sample.names)), frame)
