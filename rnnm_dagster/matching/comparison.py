"""In each projection: match, and compare the outcomes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice, product

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from .adjustment import residuals
from .bundles import BUNDLE, in_bundles, weigh_bundle
from .methods.method import Study, find_method
from .pairing import Matched, Space, pair_up
from .threads import thread_map

_SEARCHED_PER_ROW = 80  # values that a search goes through
_BUNDLE_BYTES_PER_ROW = 800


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


def _refuse_few(study: Study, found: NDArray) -> None:
    if (kept := np.count_nonzero(found)) < 2:
        raise InputError(
            f"Only {kept} of {study.sample.n_treated:,} treated customers have a control within the caliper "
            "and the exact strata. Widen the caliper, or match exactly on fewer columns."
        )


def match_treated(study: Study, space: Space, values: Sequence[NDArray] = ()) -> Matched:
    """Match every treated customer, within the strata and the caliper."""
    sample, caliper = study.sample, study.options.caliper
    matched = pair_up(space, sample.n_control, slice(sample.n_control, None), sample.strata, caliper, values)
    _refuse_few(study, matched.found)
    return matched


def slot_weights(study: Study, outcome: int, projection: int) -> NDArray[np.float64]:
    """How many of the treated each control stands for, then 1 for each treated customer who has a match."""
    method, n_treated = find_method(study.options), study.sample.n_treated
    if method.space:
        return match_treated(study, method.space(study, outcome, projection)).by_slot
    assert method.weights
    raw = method.weights(study)
    return np.concatenate([raw * n_treated / raw.sum(), np.ones(n_treated)])


def _single_match(study: Study, space: Space) -> tuple[NDArray, NDArray]:
    """The weights, and each outcome's variance."""
    sample = study.sample
    adjusted = sample.values[:, : sample.size]
    matched = match_treated(study, space, list(adjusted[:, : sample.n_control]))
    weights = matched.by_slot
    if study.options.bias_adjust:
        adjusted = np.array([residuals(study, outcome, weights) for outcome in range(len(adjusted))])
        matched = match_treated(study, space, list(adjusted[:, : sample.n_control]))
    return weights, _matching_variances(study, space, matched, adjusted)


def _effect(study: Study, outcome: int, weights: NDArray) -> float:
    sample, left = study.sample, residuals(study, outcome, weights)
    (controls, treated), n_control = np.split(weights, [sample.n_control]), sample.n_control
    gap = treated @ left[n_control:] / treated.sum() - controls @ left[:n_control] / controls.sum()
    return float(gap) / sample.exposure_gap(outcome, weights)


def _match(
    study: Study,
    projection: int,
    effects: Sequence[float],
    weights: Sequence[NDArray],
    variances: NDArray | None = None,
) -> Match:
    att = dict(zip(study.sample.outcomes, effects, strict=True))
    return Match(projection, att, np.array(effects), np.array(weights, np.float32), variances)


def _compare_one(study: Study, projection: int) -> Match:
    method, outcomes, variances = find_method(study.options), range(len(study.sample.outcomes)), None
    if method.space and not method.projected:
        shared, variances = _single_match(study, method.space(study, 0, projection))
        weights = [shared]
    else:
        apart = method.space and method.learned
        weights = [slot_weights(study, number, projection) for number in (outcomes if apart else [0])]
    effects = [_effect(study, outcome, used) for outcome, used in zip(outcomes, cycle(weights))]
    return _match(study, projection, effects, weights, variances)


def _in_bundle(study: Study, projections: Sequence[int], outcome: int) -> list[tuple[float, NDArray]]:
    """The outcome's effect and weights in each projection."""
    sample, bundle = study.sample, find_method(study.options).bundle
    assert bundle
    limits = sample.n_control, sample.strata, study.options.caliper
    weights = weigh_bundle(bundle(study, outcome, projections), projections, *limits)
    for used in weights:
        _refuse_few(study, used[sample.n_control :])
    return [(_effect(study, outcome, used), used.astype(np.float32)) for used in weights]


def compare(study: Study, projections: Sequence[int]) -> Iterator[Match]:
    """Estimate every outcome's effect in each of these projections, on all cores."""
    rows, outcomes = study.sample.size, range(len(study.sample.outcomes))
    if not find_method(study.options).bundles(study.options):
        yield from thread_map(partial(_compare_one, study), projections, rows * _SEARCHED_PER_ROW)
        return
    runs, size = in_bundles(projections), BUNDLE * rows * _SEARCHED_PER_ROW
    results = thread_map(
        lambda job: _in_bundle(study, *job), product(runs, outcomes), size, rows * _BUNDLE_BYTES_PER_ROW
    )
    for run in runs:
        for projection, *found in zip(run, *islice(results, len(outcomes)), strict=True):
            yield _match(study, projection, [effect for effect, _ in found], [used for _, used in found])
