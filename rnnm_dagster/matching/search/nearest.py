"""Every point that is no farther from a query than its M-th nearest."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..lanes import (
    LANES,
    add_square,
    at_most,
    first_bit,
    greater,
    lesser,
    load,
    shift_in,
    smallest,
    splat,
    store,
    subtract,
)
from ..threads import kernel, pieces, thread_map
from .tree import LEAF, build_tree, spatial_order

_QUERIES_PER_PIECE = 4096


class Neighbours(NamedTuple):
    """Query `queries[i]` has the neighbours `points[starts[i]:starts[i + 1]]`."""

    queries: NDArray[np.int32]
    starts: NDArray[np.int64]
    points: NDArray[np.int32]


@kernel
def _search(
    order: NDArray,
    leaves: NDArray,
    boxes: NDArray,
    levels: NDArray,
    copies: NDArray,
    queries: NDArray,
    wanted: int,
    tolerance: float,
    reach: float,
    starts: NDArray,
    found: NDArray,
) -> int:
    """Fill `starts` and `found`, and return how many queries were done before `found` ran out of room."""
    dimension, last = queries.shape[1], len(levels) - 1
    zero, infinity = splat(queries, 0.0), splat(queries, np.inf)
    best = np.empty(-(-wanted // LANES) * LANES, queries.dtype)  # the smallest squared distances, in order
    waiting = np.empty(len(levels) * LANES, queries.dtype)  # by level, the distance to each unvisited child
    scanned = np.empty(LEAF, queries.dtype)
    distances = np.empty(len(order), queries.dtype)
    candidates = np.empty(len(order), np.int32)

    for query in range(len(queries)):
        for block in range(0, len(best), LANES):
            store(best, block, infinity)
        bound = splat(queries, reach)
        level = node = kept = 0
        entered = True
        while level >= 0:
            if entered:
                # Summed in the same order as for points, so a box never rounds to farther than its contents.
                gaps = zero
                offset = (levels[level] + node) * dimension * 2 * LANES
                for axis in range(dimension):
                    at = splat(queries, queries[query, axis])
                    inside = lesser(greater(at, load(boxes, offset)), load(boxes, offset + LANES))
                    gaps = add_square(gaps, subtract(inside, at))
                    offset += 2 * LANES
            else:
                gaps = load(waiting, level * LANES)
            entered = False
            if level < last:
                store(waiting, level * LANES, gaps)
                if at_most(gaps, bound):
                    lane = first_bit(at_most(gaps, smallest(gaps)))
                    waiting[level * LANES + lane] = np.inf
                    level, node, entered = level + 1, node * LANES + lane, True
                    continue
            else:
                # The nearest leaf tightens the bound most. Sorting the others costs more than it saves.
                open_lanes = at_most(gaps, bound)
                lane = first_bit(at_most(gaps, smallest(gaps)))
                while open_lanes:
                    leaf = node * LANES + lane
                    left = right = zero
                    offset = leaf * dimension * LEAF
                    for axis in range(dimension):
                        at = splat(queries, queries[query, axis])
                        left = add_square(left, subtract(load(leaves, offset), at))
                        right = add_square(right, subtract(load(leaves, offset + LANES), at))
                        offset += LEAF
                    open_lanes &= ~(1 << lane)
                    if wanted == 1:
                        store(best, 0, lesser(load(best, 0), smallest(lesser(left, right))))
                        bound = splat(queries, min(best[0] + tolerance, reach))
                    hits = at_most(left, bound) | at_most(right, bound) << LANES
                    if hits:
                        store(scanned, 0, left)
                        store(scanned, LANES, right)
                        while hits:
                            hit = first_bit(hits)
                            hits &= hits - 1
                            distances[kept], candidates[kept] = scanned[hit], leaf * LEAF + hit
                            kept += 1
                            distance = splat(queries, scanned[hit])
                            for _ in range(copies[leaf * LEAF + hit]):
                                before = zero
                                for block in range(0, len(best), LANES):
                                    held = load(best, block)
                                    store(
                                        best, block, lesser(held, greater(shift_in(before, held), distance))
                                    )
                                    before = held
                        bound = splat(queries, min(best[wanted - 1] + tolerance, reach))
                        open_lanes &= at_most(gaps, bound)
                    lane = first_bit(open_lanes | 1 << LANES)
            level, node = level - 1, node // LANES

        end = starts[query]
        if end + kept > len(found):
            return query
        store(scanned, 0, bound)
        for candidate in range(kept):
            found[end] = order[candidates[candidate]]
            end += distances[candidate] <= scanned[0]
        starts[query + 1] = end
    return len(queries)


def nearest(
    points: NDArray, copies: NDArray, queries: NDArray, wanted: int, tolerance: float, radius: float = np.inf
) -> Iterator[Neighbours]:
    """Find the neighbours of queries (m, k) among points (n, k), a piece of the queries at a time.

    Point j counts `copies[j]` times towards the `wanted` nearest. Squared distances within `tolerance` of the
    last one are tied, and all kept. Nothing beyond `radius` is a neighbour.
    """
    tree = build_tree(points)
    placed_copies = np.minimum(copies, wanted).astype(np.int16)[tree.order]
    reach = min(radius**2, float(np.finfo(points.dtype).max))
    # Queries that follow each other in space find the tree in the cache.
    sequence = spatial_order(queries, _QUERIES_PER_PIECE // 8)

    def search(piece: slice) -> list[Neighbours]:
        results = []
        rows = sequence[piece]
        room = 2 * wanted * len(rows)
        while len(rows):
            starts, found = np.zeros(len(rows) + 1, np.int64), np.empty(room + 8 * LEAF, np.int32)
            done = _search(*tree, placed_copies, queries[rows], wanted, tolerance, reach, starts, found)
            results.append(Neighbours(rows[:done], starts[: done + 1], found[: starts[done]]))
            rows, room = rows[done:], 4 * room
        return results

    for results in thread_map(search, pieces(0, len(queries), _QUERIES_PER_PIECE)):
        yield from results
