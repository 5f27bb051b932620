"""From the projections to one figure for each outcome: their median, and its uncertainty."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .adjustment import influence, residuals
from .comparison import Match
from .methods.method import Study
from .variance import Uncertainty, uncertainty


@dataclass(frozen=True)
class Pooled:
    att: float
    effects: NDArray[np.float64]  # of each projection
    weights: NDArray[np.float64]  # by slot, averaged over the projections
    uncertainty: Uncertainty


def pool(study: Study, matches: Iterable[Match]) -> list[Pooled]:
    """One for each outcome. Matches are read one at a time, and only their sum is held."""
    sample, effects = study.sample, {}
    total = np.zeros((len(sample.outcomes), sample.size))
    for match in matches:
        effects[match.projection] = match.effects
        total += match.weights
    by_outcome = np.array([effects[projection] for projection in sorted(effects)]).T

    pooled = []
    for outcome, (each, weights) in enumerate(zip(by_outcome, total / len(effects), strict=True)):
        predicted = study.scores.untreated
        spread = uncertainty(
            residuals(study, outcome, weights),
            influence(study, weights),
            sample.n_control,
            level=None if predicted is None else predicted[outcome, : sample.size],
            clusters=None if sample.clusters is None else sample.clusters[: sample.size],
            known=None if match.variances is None else match.variances[outcome],
            event_rate=float(np.mean(sample.values[outcome, : sample.size] != 0)),
            bias_sd=float(study.scores.bias_sd[outcome]),
        )
        gap = sample.exposure_gap(outcome, weights)
        spread = Uncertainty(spread.se / gap, spread.margin / gap, spread.contributions / gap)
        pooled.append(Pooled(float(np.median(each)), each, weights, spread))
    return pooled
