"""Matching in several spaces at once.

A bundle is a `Space` whose points hold the axes that its spaces share, and then the last axis of each.
"""

from collections.abc import Iterable, Sequence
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
def _by_space(shares: NDArray, places: NDArray, spaces: NDArray, slots: NDArray, out: NDArray) -> None:
    """out[:, slots] = shares[places][:, spaces].T, in blocks that stay in the cache."""
    for first in range(0, len(slots), 128):
        for row in range(len(spaces)):
            for member in range(first, min(first + 128, len(slots))):
                out[row, slots[member]] = shares[places[member], spaces[row]]


def _at_once(
    bundle: Space, spaces: NDArray, n_control: int, strata: NDArray | None, caliper: float | None
) -> NDArray:
    weights = np.zeros((len(spaces), len(bundle.points)))
    served, slots = np.zeros(len(bundle.points) - n_control, np.uint16), np.arange(n_control)
    limits = bundle.neighbours, bundle.tolerance, caliper or np.inf, spaces
    for part in by_stratum(bundle, n_control, slice(n_control, None), strata):
        shares, places, bits = share_out_in_bundle(
            part.points, part.copies, part.queries, part.askers, *limits
        )
        _by_space(shares, places[part.control_point], spaces, slots[part.controls], weights)
        served[part.seekers] = bits[part.seeker_point]
    for space, row in zip(spaces.tolist(), weights, strict=True):
        row[n_control:] = served >> space & 1
    return weights


def weigh_bundle(
    bundle: Space, projections: Sequence[int], n_control: int, strata: NDArray | None, caliper: float | None
) -> NDArray:
    """(projections, slots): `Matched.by_slot` in each, with the treated as the seekers."""
    spaces, treated = np.array(projections) % BUNDLE, slice(n_control, None)
    try:
        return _at_once(bundle, spaces, n_control, strata, caliper)
    except SharedAxesTooWeakError:
        alone = (one_of(bundle, space) for space in spaces)
        return np.array([pair_up(space, n_control, treated, strata, caliper).by_slot for space in alone])
