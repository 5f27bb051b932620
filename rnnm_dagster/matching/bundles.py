"""Matching in several spaces at once.

A bundle is a `Space` whose points hold the axes that its spaces share, and then the last axis of each.
"""

from collections.abc import Iterable
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from .pairing import Space, by_stratum, pair_up
from .search.bundle import SharedAxesTooWeakError, share_out_in_bundle
from .simd import SIMD_WIDTH
from .threads import kernel

BUNDLE = SIMD_WIDTH  # spaces. Projection i is space i mod this


def in_bundles(projections: Iterable[int]) -> list[list[int]]:
    """The runs of these projections that can be searched at once."""
    return [list(run) for _, run in groupby(projections, lambda projection: projection // BUNDLE)]


def one_of(bundle: Space, place: int) -> Space:
    shared = bundle.points.shape[1] - BUNDLE
    return bundle._replace(points=bundle.points.take([*range(shared), shared + place], axis=1))


@kernel
def _by_space(shares: NDArray, places: NDArray, slots: NDArray, out: NDArray) -> None:
    """out[:, slots] = shares[places].T, in blocks that stay in the cache."""
    for first in range(0, len(slots), 128):
        for space in range(BUNDLE):
            for member in range(first, min(first + 128, len(slots))):
                out[space, slots[member]] = shares[places[member], space]


def _at_once(bundle: Space, n_control: int, strata: NDArray | None, caliper: float | None) -> NDArray:
    weights, served = (
        np.zeros((BUNDLE, len(bundle.points))),
        np.zeros(len(bundle.points) - n_control, np.uint16),
    )
    limits, slots = (bundle.neighbours, bundle.tolerance, caliper or np.inf), np.arange(n_control)
    for part in by_stratum(bundle, n_control, slice(n_control, None), strata):
        shares, places, bits = share_out_in_bundle(
            part.points, part.copies, part.queries, part.askers, *limits
        )
        _by_space(shares, places[part.control_point], slots[part.controls], weights)
        served[part.seekers] = bits[part.seeker_point]
    for space, row in enumerate(weights):
        row[n_control:] = served >> space & 1
    return weights


def weigh_bundle(bundle: Space, n_control: int, strata: NDArray | None, caliper: float | None) -> NDArray:
    """(`BUNDLE`, slots): `Matched.by_slot` in each space, with the treated as the seekers."""
    try:
        return _at_once(bundle, n_control, strata, caliper)
    except SharedAxesTooWeakError:
        spaces, treated = (one_of(bundle, place) for place in range(BUNDLE)), slice(n_control, None)
        return np.array([pair_up(space, n_control, treated, strata, caliper).by_slot for space in spaces])
