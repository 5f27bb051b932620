"""The cross-fitted scores: who gets treated, and what each customer would have done untreated."""

from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from .learners.additive import Target
from .learners.balancing import rebalance
from .learners.features import Features, arrange
from .learners.missed import Missed
from .learners.stack import Begun, Learned, begin, begin_outcome, finish, untreated_outcome
from .sample import Sample
from .threads import together
from .tuning import FOLDS, LOGIT_REACH, MAX_LINES

_BYTES_PER_ROW = 300  # that learning one score takes, besides a copy of the features


@dataclass(frozen=True)
class Scores:
    """All by slot. Methods without an outcome model get a quick linear propensity, for the checks alone."""

    propensity: NDArray[np.float32]  # the logit out of fold, for the compared customers
    targeting: NDArray[np.float32]  # the same fitted in sample, which is the one to match on
    untreated: NDArray[np.float64] | None  # (outcomes, slots): μ0, in the outcome's unit
    local: list[NDArray | None]  # for each outcome, the part of μ0 that is levels' or neighbours' residuals
    propensity_weight: NDArray[np.float64]  # for each outcome, the propensity's weight in a guided projection
    diffuse: list[bool]  # for each outcome, whether features too weak to model one by one confound it
    bias_sd: NDArray[np.float64]  # for each outcome, the likely size of the bias that the scores leave
    missed: list[Missed]  # for each outcome, the biases that its additive model alone would have left
    summary: pd.DataFrame  # score, model, fit
    # For each placebo, (2, slots): what the other covariates leave unexplained of it and of the treatment.
    placebos: dict[str, NDArray[np.float32]] = field(default_factory=dict)

    def subset(self, outcome: int, slots: NDArray) -> "Scores":
        untreated = None if self.untreated is None else self.untreated[outcome, slots][None]
        local = self.local[outcome]
        return Scores(
            self.propensity[slots],
            self.targeting[slots],
            untreated,
            [None if local is None else local[slots]],
            self.propensity_weight[[outcome]],
            [self.diffuse[outcome]],
            self.bias_sd[[outcome]],
            [self.missed[outcome]],
            self.summary,
        )


def _area_under_curve(propensity: NDArray, n_control: int) -> float:
    controls, treated = np.sort(propensity[:n_control]), np.sort(propensity[n_control:])
    beaten = np.searchsorted(controls, treated) + np.searchsorted(controls, treated, side="right")
    return float(beaten.mean() / 2 / n_control)


def _explained(seen: NDArray, expected: NDArray) -> float:
    return float(1 - np.mean((seen - expected) ** 2) / seen.var()) if np.ptp(seen) else 0.0


def _propensity(features: Features, treatment: Target, seed: int, flexible: bool = True) -> Learned:
    return finish(begin(features, treatment, seed, flexible), flexible)


def _unexplained(sample: Sample, features: Features, name: str, treatment: Target, seed: int) -> NDArray:
    others = features.only((sample.encoding["covariate"] != name).to_numpy()[: sample.design.width])
    compared = features.slots[: sample.size]
    propensity, values = _propensity(others, treatment, seed), sample.placebos[name][sample.rows[0, compared]]
    fitted = untreated_outcome(others, begin_outcome(others, values, seed), propensity, ())
    left = np.empty((2, sample.size), np.float32)
    left[:, compared] = [
        values - fitted.predicted[: sample.size],
        treatment.values - expit(propensity.fitted.observed),
    ]
    return left


class _Outcome(NamedTuple):
    """What is kept of an outcome's model, by slot."""

    untreated: NDArray[np.float64]
    local: NDArray | None
    missed: Missed
    bias_sd: float
    diffuse: bool
    description: str


def _begin(sample: Sample, features: Features, number: int, seed: int) -> Begun:
    return begin_outcome(features, sample.values[number, features.slots[: sample.size]], seed)


def _outcome(
    sample: Sample, features: Features, number: int, begun: Begun | None, propensity: Learned, seed: int
) -> _Outcome:
    rows, begun = sample.rows[number, features.slots], begun or _begin(sample, features, number, seed)
    found = untreated_outcome(features, begun, propensity, (column[rows] for column in sample.levels))
    return _Outcome(
        features.by_slot(found.predicted),
        None if found.local is None else features.by_slot(found.local)[: sample.size],
        found.missed,
        found.unadjusted + found.missed.left,
        bool(found.model and found.model.diffuse and propensity.diffuse),
        found.model.description if found.model else "constant",
    )


def learn_scores(sample: Sample, seed: int, with_outcomes: bool) -> Scores:
    """The fit in the summary is out of fold: the propensity's AUC, and each outcome's R² among controls."""
    features, count, n_control = arrange(sample, FOLDS, seed), len(sample.outcomes), sample.n_control
    treatment = Target((np.arange(sample.size) >= n_control).astype(float), binary=True, by_arm=False)
    numbers = range(count if with_outcomes else 0)
    memory = sample.size * _BYTES_PER_ROW + features.codes.nbytes + features.numbers.nbytes
    # With very many features each model has a copy of them, which must not be held for all outcomes at once.
    ahead = numbers if len(features.codes) <= MAX_LINES else numbers[:1]

    def by_slot(logits: NDArray) -> NDArray[np.float32]:
        return features.by_slot(logits.clip(-LOGIT_REACH, LOGIT_REACH).astype(np.float32))

    def matched_on() -> NDArray[np.float32]:
        if not with_outcomes:
            return propensity
        return rebalance(sample.study, by_slot(model.fitted.in_sample), n_control).astype(np.float32)

    model, *begun = together(
        partial(_propensity, features, treatment, seed, with_outcomes),
        *(partial(_begin, sample, features, number, seed) for number in ahead),
        memory=memory,
    )
    propensity = by_slot(model.fitted.observed)
    *found, targeting = together(
        *(partial(_unexplained, sample, features, name, treatment, seed) for name in sample.placebos),
        *(
            partial(_outcome, sample, features, number, own, model, seed)
            for number, own in zip_longest(numbers, begun)
        ),
        matched_on,
        memory=memory,
    )
    placebos, outcomes = dict(zip(sample.placebos, found, strict=False)), found[len(sample.placebos) :]
    summary = [("propensity", model.description, _area_under_curve(propensity, n_control))]
    for name, seen, own in zip(sample.outcomes, sample.values, outcomes, strict=False):
        summary.append((name, own.description, _explained(seen[:n_control], own.untreated[:n_control])))
    untreated = np.array([own.untreated for own in outcomes]) if outcomes else None
    outcomes = outcomes or [_Outcome(np.empty(0), None, Missed(), 0.0, False, "")] * count
    return Scores(
        propensity,
        targeting,
        untreated,
        [own.local for own in outcomes],
        np.ones(count),
        [own.diffuse for own in outcomes],
        np.array([own.bias_sd for own in outcomes]),
        [own.missed for own in outcomes],
        pd.DataFrame(summary, columns=["score", "model", "fit"]),
        placebos,
    )
