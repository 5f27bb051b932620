"""One projection: match, and compare the outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from .adjustment import residuals
from .methods.method import Study, find_method
from .pairing import Matched, Space, pair_up
from .variance import signed_shares


@dataclass(frozen=True)
class Match:
    """The result of one projection."""

    projection: int
    att: dict[str, float]  # by outcome
    effects: NDArray[np.float64]  # the same, in the order of the sample's outcomes
    weights: NDArray[
        np.float32
    ]  # (outcomes, or one row for all, slots): K for a control, 1 for a matched treated
    variances: NDArray[np.float64] | None  # Abadie and Imbens's, where there is a single match


def _matching_variances(study: Study, space: Space, matched: Matched, adjusted: NDArray) -> NDArray:
    """Abadie and Imbens (2006), for the population effect on the treated, as R's Matching computes it."""
    sample, kept = study.sample, matched.found > 0
    differences = adjusted[:, sample.n_control :].T[kept] - matched.sums[kept] / matched.found[kept, None]
    reuse = matched.weights**2 - matched.squares
    reused = np.flatnonzero(reuse > 1e-12)
    raw = sample.values[:, : sample.n_control]
    raw = raw - raw.mean(axis=1, keepdims=True)
    # A control is its own nearest neighbour, so two neighbours are itself and its nearest others.
    near = pair_up(
        space._replace(neighbours=2), sample.n_control, reused, sample.strata, values=[*raw, *raw**2]
    )
    totals, squares = np.split(near.sums, 2, axis=1)
    count = near.found[:, None]
    spread = np.where(count > 1, (squares - totals**2 / count) / np.maximum(count - 1, 1), raw.var(axis=1))
    return differences.var(axis=0) / kept.sum() + reuse[reused] @ np.maximum(spread, 0) / kept.sum() ** 2


def match_treated(study: Study, space: Space, values: Sequence[NDArray] = ()) -> Matched:
    """Match every treated customer, within the strata and the caliper."""
    sample, caliper = study.sample, study.options.caliper
    matched = pair_up(space, sample.n_control, slice(sample.n_control, None), sample.strata, caliper, values)
    if (kept := np.count_nonzero(matched.found)) < 2:
        raise InputError(
            f"Only {kept} of {sample.n_treated:,} treated customers have a control within the caliper and "
            "the exact strata. Widen the caliper, or match exactly on fewer columns."
        )
    return matched


def _by_slot(matched: Matched) -> NDArray:
    return np.concatenate([matched.weights, matched.found > 0])


def slot_weights(study: Study, outcome: int, projection: int) -> NDArray[np.float64]:
    """How many of the treated each control stands for, then 1 for each treated customer who has a match."""
    method, n_treated = find_method(study.options), study.sample.n_treated
    if method.space:
        return _by_slot(match_treated(study, method.space(study, outcome, projection)))
    assert method.weights
    raw = method.weights(study)
    return np.concatenate([raw * n_treated / raw.sum(), np.ones(n_treated)])


def _single_match(study: Study, space: Space) -> tuple[NDArray, NDArray]:
    """The weights, and each outcome's variance."""
    sample = study.sample
    adjusted = sample.values[:, : sample.size]
    matched = match_treated(study, space, list(adjusted[:, : sample.n_control]))
    weights = _by_slot(matched)
    if study.options.bias_adjust:
        adjusted = np.array([residuals(study, outcome, weights) for outcome in range(len(adjusted))])
        matched = match_treated(study, space, list(adjusted[:, : sample.n_control]))
    return weights, _matching_variances(study, space, matched, adjusted)


def compare(study: Study, projection: int) -> Match:
    """Estimate every outcome's effect in one projection."""
    sample, method = study.sample, find_method(study.options)
    outcomes, variances = range(len(sample.outcomes)), None
    if method.space and not method.projected:
        shared, variances = _single_match(study, method.space(study, 0, projection))
        weights = [shared]
    else:
        apart = method.space and method.learned
        weights = [slot_weights(study, number, projection) for number in (outcomes if apart else [0])]
    effects = [
        float(signed_shares(used, sample.n_control) @ residuals(study, outcome, used))
        / sample.exposure_gap(outcome, used)
        for outcome, used in zip(outcomes, cycle(weights))
    ]
    att = dict(zip(sample.outcomes, effects, strict=True))
    return Match(projection, att, np.array(effects), np.array(weights, np.float32), variances)
