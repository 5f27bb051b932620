"""The cross-fitted scores: who gets treated, and what each customer would have done untreated."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from .learners.additive import Target
from .learners.balancing import rebalance
from .learners.features import Features, arrange
from .learners.missed import Missed
from .learners.stack import learn, untreated_outcome
from .sample import Sample
from .tuning import FOLDS, LOGIT_REACH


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


def _unexplained(sample: Sample, features: Features, name: str, treatment: Target, seed: int) -> NDArray:
    others = features.only((sample.encoding["covariate"] != name).to_numpy()[: sample.design.width])
    rows, compared = sample.rows[0, features.slots], slice(sample.size)
    propensity, values = (
        learn(others, treatment, seed),
        sample.placebos[name][rows[compared]],
    )
    fitted = untreated_outcome(others, values, propensity, (), seed)
    left = np.empty((2, sample.size), np.float32)
    left[:, features.slots[compared]] = [
        values - fitted.predicted[compared],
        treatment.values - expit(propensity.fitted.observed),
    ]
    return left


def learn_scores(sample: Sample, seed: int, with_outcomes: bool) -> Scores:
    """The fit in the summary is out of fold: the propensity's AUC, and each outcome's R² among controls."""
    features = arrange(sample, FOLDS, seed)
    compared, controls = features.slots[: sample.size], slice(sample.n_control)

    def by_slot(logits: NDArray) -> NDArray[np.float32]:
        placed = np.empty(sample.size, np.float32)
        placed[compared] = logits.clip(-LOGIT_REACH, LOGIT_REACH)
        return placed

    treated = (np.arange(sample.size) >= sample.n_control).astype(float)
    treatment = Target(treated, binary=True, by_arm=False)
    model = learn(features, treatment, seed, flexible=with_outcomes)
    propensity = targeting = by_slot(model.fitted.observed)
    summary = [("propensity", model.description, _area_under_curve(propensity, sample.n_control))]
    untreated, diffuse, bias_sd = None, [False] * len(sample.outcomes), np.zeros(len(sample.outcomes))
    local: list[NDArray | None] = [None] * len(sample.outcomes)
    missed = [Missed()] * len(sample.outcomes)
    if with_outcomes:
        targeting = rebalance(sample.study, by_slot(model.fitted.in_sample), sample.n_control).astype(
            np.float32
        )
        untreated = np.empty_like(sample.values)
        for outcome, (name, values) in enumerate(zip(sample.outcomes, sample.values, strict=True)):
            rows = sample.rows[outcome, features.slots]
            levels = (column[rows] for column in sample.levels)
            found = untreated_outcome(features, values[compared], model, levels, seed)
            untreated[outcome, features.slots], learned = found.predicted, found.model
            missed[outcome], bias_sd[outcome] = found.missed, found.unadjusted + found.missed.left
            if found.local is not None:
                local[outcome] = found.local[np.argsort(features.slots)][: sample.size]
            fit = _explained(values[controls], untreated[outcome, controls])
            summary.append((name, learned.description if learned else "constant", fit))
            diffuse[outcome] = bool(learned and learned.diffuse and model.diffuse)
    frame = pd.DataFrame(summary, columns=["score", "model", "fit"])
    placebos = {name: _unexplained(sample, features, name, treatment, seed) for name in sample.placebos}
    return Scores(
        propensity,
        targeting,
        untreated,
        local,
        np.ones(len(sample.outcomes)),
        diffuse,
        bias_sd,
        missed,
        frame,
        placebos,
    )
