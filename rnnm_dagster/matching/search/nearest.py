"""Every point that is no farther from a query than its M-th nearest."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..threads import pieces, thread_map
from .descent import descend
from .sweep import build_grid, sweep
from .tree import LEAF, build_tree, spatial_order

_QUERIES_PER_PIECE = 2048
# The sweep pays from here on, once a descent has looked at this many leaves.
_SWEEP_POINTS = 2000
_SWEEP_DIMENSION = 7
_LEAVES_BEFORE_SWEEP = 2


class Neighbours(NamedTuple):
    """Query `queries[i]` has the neighbours `points[starts[i]:starts[i + 1]]`."""

    queries: NDArray[np.int32]
    starts: NDArray[np.int64]
    points: NDArray[np.int32]


def nearest(
    points: NDArray, copies: NDArray, queries: NDArray, wanted: int, tolerance: float, radius: float = np.inf
) -> Iterator[Neighbours]:
    """Find the neighbours of queries (m, k) among points (n, k), a piece of the queries at a time.

    Point j counts `copies[j]` times towards the `wanted` nearest. Squared distances within `tolerance` of the
    last one are tied, and all kept. Nothing beyond `radius` is a neighbour. A query may first appear in a
    piece with no neighbours, and again in a later one with all of them.
    """
    tree = build_tree(points)
    placed_copies = np.minimum(copies, wanted).astype(np.int16)[tree.order]
    reach = min(radius**2, float(np.finfo(points.dtype).max))
    sweeping = wanted == 1 and len(points) >= _SWEEP_POINTS and points.shape[1] >= _SWEEP_DIMENSION
    grid = build_grid(tree) if sweeping else None
    limits = (wanted, tolerance, reach, _LEAVES_BEFORE_SWEEP if sweeping else len(points))
    # Queries that follow each other in space find the tree in the cache.
    sequence = spatial_order(queries, 4 * LEAF)

    def search(piece: slice) -> list[Neighbours]:
        results = []
        rows = sequence[piece]
        asked = queries.take(rows, axis=0)
        bounds = np.full(len(rows), -1, points.dtype)
        first, room = 0, 2 * wanted * len(rows) + 8 * LEAF
        while first < len(rows):
            starts, found = np.zeros(len(rows) + 1, np.int64), np.empty(room, np.int32)
            done = descend(*tree, placed_copies, asked[first:], *limits, starts, found, bounds[first:])
            results.append(Neighbours(rows[first : first + done], starts[: done + 1], found[: starts[done]]))
            first, room = first + done, 4 * room
        if grid and (hard := bounds >= 0).any():
            results.append(Neighbours(rows[hard], *sweep(tree, grid, asked[hard], bounds[hard], tolerance)))
        return results

    for results in thread_map(search, pieces(0, len(queries), _QUERIES_PER_PIECE)):
        yield from results
