"""Matching treated customers to controls in one space: ties shared, within strata and a caliper."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .search.distinct import distinct_rows
from .search.nearest import Neighbours, nearest
from .threads import kernel

# Squared standardised distances this close are tied, as in R's Matching.
TIE_TOLERANCE = 1e-5
# Scores are continuous, so only identical customers tie. R's tolerance would tie thousands at a million rows.
SCORE_TIE_TOLERANCE = 1e-10


class Space(NamedTuple):
    """Where the customers lie, and how they are matched there."""

    points: NDArray  # (slots, k), contiguous float32 or float64
    neighbours: int
    tolerance: float = TIE_TOLERANCE


@kernel
def _sum_over(queries: NDArray, starts: NDArray, found: NDArray, values: NDArray, out: NDArray) -> None:
    for column in range(values.shape[1]):
        for query in range(len(queries)):
            total = 0.0
            for place in range(starts[query], starts[query + 1]):
                total += values[found[place], column]
            out[queries[query], column] = total


@kernel
def _share_out(
    queries: NDArray, starts: NDArray, found: NDArray, askers: NDArray, sums: NDArray, out: NDArray
) -> None:
    for query in range(len(queries)):
        each = 1 / sums[queries[query], 0]
        share = askers[queries[query]] * each
        for place in range(starts[query], starts[query + 1]):
            point = found[place]
            out[point, 0] += share
            out[point, 1] += share * each


@dataclass(frozen=True)
class Matched:
    """What each seeker found, and how much each control was used."""

    found: NDArray[np.float64]  # (seekers,): the number of its matches
    sums: NDArray[np.float64]  # (seekers, values): the sums of values over its matches
    weights: NDArray[np.float64]  # (controls,): K, the sum of its shares of the seekers
    squares: NDArray[np.float64]  # (controls,): the sum of the squares of those shares

    @property
    def by_slot(self) -> NDArray[np.float64]:
        """K for each control, and then 1 for each seeker who has a match."""
        return np.concatenate([self.weights, self.found > 0])


class Stratum(NamedTuple):
    """Its controls and seekers, the distinct points of each, and which of those each of them is."""

    controls: slice | NDArray
    points: NDArray
    control_point: NDArray
    seekers: slice | NDArray
    queries: NDArray
    seeker_point: NDArray

    @property
    def copies(self) -> NDArray:
        return np.bincount(self.control_point)

    @property
    def askers(self) -> NDArray:
        return np.bincount(self.seeker_point)

    def search(self, space: Space, caliper: float | None) -> Iterator[Neighbours]:
        return nearest(
            self.points, self.copies, self.queries, space.neighbours, space.tolerance, caliper or np.inf
        )


def by_stratum(
    space: Space, n_control: int, seekers: slice | NDArray, strata: NDArray | None
) -> Iterator[Stratum]:
    """Each stratum that has both controls and seekers."""
    controls, queries = space.points[:n_control], space.points[seekers]
    groups: list[tuple[slice | NDArray, slice | NDArray]] = [(slice(None), slice(None))]
    if strata is not None:
        offered, wanted = (
            pd.Series(part).groupby(part).indices for part in (strata[:n_control], strata[seekers])
        )
        groups = [(offered[stratum], members) for stratum, members in wanted.items() if stratum in offered]
    for among, asking in groups:
        yield Stratum(among, *distinct_rows(controls[among]), asking, *distinct_rows(queries[asking]))


def pair_up(
    space: Space,
    n_control: int,
    seekers: slice | NDArray,
    strata: NDArray | None = None,
    caliper: float | None = None,
    values: Sequence[NDArray] = (),
) -> Matched:
    """Match the `seekers` slots to the first `n_control`, and add up each of `values` over the matches.

    A seeker's matches are all controls of its stratum, within the caliper, that are no farther than the
    `neighbours`-th nearest. They share its weight equally.
    """
    reached = np.zeros((len(space.points[seekers]), 1 + len(values)))
    used = np.zeros((n_control, 2))
    for stratum in by_stratum(space, n_control, seekers, strata):
        totals = [np.bincount(stratum.control_point, row[stratum.controls]) for row in values]
        offered = np.column_stack([stratum.copies.astype(float), *totals])
        askers = stratum.askers
        sums, shares = np.zeros((len(askers), offered.shape[1])), np.zeros((len(offered), 2))
        for piece in stratum.search(space, caliper):
            _sum_over(*piece, offered, sums)
            _share_out(*piece, askers, sums, shares)
        reached[stratum.seekers] = sums.take(stratum.seeker_point, axis=0)
        used[stratum.controls] = shares.take(stratum.control_point, axis=0)
    return Matched(reached[:, 0], reached[:, 1:], used[:, 0], used[:, 1])


def list_pairs(
    space: Space, n_control: int, strata: NDArray | None, caliper: float | None
) -> Iterator[pd.DataFrame]:
    """The slots of each treated customer and of each of its matches, some treated customers at a time."""
    slots = np.arange(len(space.points))
    for stratum in by_stratum(space, n_control, slots[n_control:], strata):
        treated = pd.Series(slots[n_control:][stratum.seekers], stratum.seeker_point, name="treated")
        controls = pd.Series(slots[:n_control][stratum.controls], stratum.control_point, name="control")
        for queries, starts, points in stratum.search(space, caliper):
            links = pd.DataFrame({"query": np.repeat(queries, np.diff(starts)), "point": points})
            yield links.join(treated, "query").join(controls, "point")[["treated", "control"]]
