"""The learners put together, for the propensity and for the untreated outcome."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from ..tuning import CLEAR_Z, MAX_LINES, PATTERN_FEATURES
from .additive import Additive, Target, fit_additive
from .boosting import boost
from .features import Features, normal_scores, tame
from .kernel_ridge import fit_kernel, smooth
from .learner import Fit, Learner, Task
from .level_effects import level_effects
from .missed import Missed, missed_pattern
from .remainder import with_remainder
from .scan import scan

# In turn, after the additive model. benchmarks/learners.py sets each against the libraries' own.
LEARNERS: tuple[Learner, ...] = (boost, smooth)


@dataclass(frozen=True)
class Learned:
    features: Features
    additive: Additive
    fitted: Fit
    pattern: NDArray[np.float64]
    description: str

    @property
    def diffuse(self) -> bool:
        """Whether the features that have no line of their own clearly matter together."""
        summed = len(self.features.codes) > MAX_LINES
        return summed and bool(self.additive.strength[-1] > CLEAR_Z**2 * self.features.folds)


def begin(features: Features, target: Target, seed: int, flexible: bool = True) -> Task:
    """The part of learning that needs no other score. Not `flexible`: straight lines alone."""
    if len(features.codes) > MAX_LINES:
        first = fit_additive(features, target, flexible=False)
        features = with_remainder(features, first.terms, target.values - target.mean(first.observed))
    model, pattern = fit_additive(features, target, flexible), np.zeros(len(features.codes))
    if flexible:
        pattern = scan(features, model.strength, target.values - target.mean(model.observed))
    task = Task(features, target, model, pattern, seed)
    return replace(task, smoothed=fit_kernel(task)) if pattern.any() else task


def finish(task: Task, flexible: bool = True) -> Learned:
    """Each of the learners in turn, after the additive model."""
    features, target, model, pattern = task.features, task.target, task.additive, task.pattern
    fitted = Fit(model.observed, model.untreated, model.observed)
    for learner in LEARNERS if flexible else ():
        fitted = learner(task, fitted)
    terms = model.terms
    parts = f"{len(terms.lines)} lines", f"{len(set(terms.curved))} curves", f"{len(terms.products)} products"
    description = f"{'logistic' if target.binary else 'linear'}: {', '.join(parts + fitted.parts)}"
    return Learned(features, model, fitted, pattern, description)


class Untreated(NamedTuple):
    """All in the outcome's unit."""

    predicted: NDArray[np.float64]  # μ0 for each row of the features
    local: NDArray[np.float64] | None = None  # the part of it that is levels' or neighbours' mean residuals
    missed: Missed = Missed()
    unadjusted: float = 0.0  # the likely bias from customers who are alone in their level
    model: Learned | None = None


def _spaces(features: Features, outcome: Learned, targeting: Learned) -> list[NDArray]:
    """The kernel's, and that of the features in which the scans found a pattern.

    A pattern that is too faint in the outcome to be learned is often plain in the targeting.
    """
    spaces = [] if outcome.fitted.points is None else [outcome.fitted.points]
    found = [one.pattern[: len(features.codes)] for one in (outcome, targeting)]
    if (pattern := found[0] + found[1]).any():
        strongest = np.argsort(-pattern, kind="stable")[:PATTERN_FEATURES]
        spaces.append(normal_scores(features, strongest[pattern[strongest] >= pattern.max() / 4]))
    return spaces


class Begun(NamedTuple):
    """An outcome is `low` + `span` × (`centre` + `spread` × the target). One that is constant has no task."""

    task: Task | None
    low: float
    span: float = 0.0
    centre: float = 0.0
    spread: float = 1.0


def begin_outcome(features: Features, values: NDArray, seed: int) -> Begun:
    low, span = values.min(), np.ptp(values)
    if not span:
        return Begun(None, low)
    # Rounded, so that the learners see the same numbers whatever the outcome's unit.
    unit = ((values - low) / span).astype(np.float32).astype(float)
    binary = bool(np.all((unit == 0) | (unit == 1)))
    centre, spread = 0.0, 1.0
    if not binary:
        unit = tame(unit[None], features.size)[0]
        centre, spread = unit.mean(), unit.std()
    target = Target((unit - centre) / spread, binary, by_arm=True)
    return Begun(begin(features, target, seed), low, span, centre, spread)


def untreated_outcome(
    features: Features, begun: Begun, targeting: Learned, levels: Iterable[NDArray]
) -> Untreated:
    """`levels` are as for `level_effects`."""
    (task, low, span, centre, spread), propensity = begun, targeting.fitted.untreated
    if task is None:
        return Untreated(np.full(len(features.slots), low))
    target, model = task.target, finish(replace(task, hints=[propensity]))
    surprise = (np.arange(features.size) >= features.n_control) - expit(propensity[: features.size])
    residual, untreated = (
        target.values - target.mean(model.fitted.observed),
        target.mean(model.fitted.untreated),
    )
    local, left = level_effects(features, levels, residual, surprise)
    scale, missed = span * spread, Missed()
    if (spaces := _spaces(features, model, targeting)) or model.fitted.irregular:
        learned = scale * (untreated - target.mean(model.additive.untreated))
        residual = scale * (residual - local[: features.size])
        near, missed = missed_pattern(features, spaces, residual, learned, propensity)
        local += near / scale
    predicted = low + span * np.clip(centre + spread * untreated, -0.5, 1.5) + scale * local
    return Untreated(predicted, scale * local if local.any() else None, missed, scale * left, model)
