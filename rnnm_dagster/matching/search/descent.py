"""Searching the tree one query at a time, nearest box first."""

import numpy as np
from numpy.typing import NDArray

from ..simd import (
    SIMD_WIDTH,
    at_most,
    first_bit,
    greater,
    lesser,
    load,
    shift_in,
    smallest,
    splat,
    store,
)
from ..threads import kernel
from .tree import LEAF, box_gaps, leaf_distances


@kernel
def descend(
    order: NDArray,
    leaves: NDArray,
    boxes: NDArray,
    levels: NDArray,
    copies: NDArray,
    queries: NDArray,
    wanted: int,
    tolerance: float,
    reach: float,
    budget: int,
    starts: NDArray,
    found: NDArray,
    unfinished: NDArray,
) -> int:
    """Fill `starts` and `found`, and return how many queries were done before `found` ran out of room.

    A query that needs more than `budget` leaves gets no neighbours, and leaves its bound in `unfinished`.
    """
    last = len(levels) - 1
    zero, infinity = splat(queries, 0.0), splat(queries, np.inf)
    best = np.empty(
        -(-wanted // SIMD_WIDTH) * SIMD_WIDTH, queries.dtype
    )  # the smallest squared distances, in order
    waiting = np.empty(
        len(levels) * SIMD_WIDTH, queries.dtype
    )  # by level, the distance to each unvisited child
    scanned = np.empty(LEAF, queries.dtype)
    distances = np.empty(len(order), queries.dtype)
    candidates = np.empty(len(order), np.int32)

    for query in range(len(queries)):
        for block in range(0, len(best), SIMD_WIDTH):
            store(best, block, infinity)
        bound = splat(queries, reach)
        level = node = kept = visited = 0
        entered = True
        while level >= 0 and visited <= budget:
            if entered:
                gaps = box_gaps(boxes, levels[level] + node, queries, query)
            else:
                gaps = load(waiting, level * SIMD_WIDTH)
            entered = False
            open_lanes = at_most(gaps, bound)
            lane = first_bit(at_most(gaps, smallest(gaps)))
            if open_lanes and level < last:
                store(waiting, level * SIMD_WIDTH, gaps)
                waiting[level * SIMD_WIDTH + lane] = np.inf
                level, node, entered = level + 1, node * SIMD_WIDTH + lane, True
                continue
            # The nearest leaf tightens the bound most. Sorting the others costs more than it saves.
            while open_lanes and visited <= budget:
                leaf = node * SIMD_WIDTH + lane
                left, right = leaf_distances(leaves, leaf, queries, query)
                open_lanes &= ~(1 << lane)
                visited += 1
                if wanted == 1:
                    store(best, 0, lesser(load(best, 0), smallest(lesser(left, right))))
                    bound = splat(queries, min(best[0] + tolerance, reach))
                hits = at_most(left, bound) | at_most(right, bound) << SIMD_WIDTH
                if hits:
                    store(scanned, 0, left)
                    store(scanned, SIMD_WIDTH, right)
                    head = load(best, 0)
                    while hits:
                        hit = first_bit(hits)
                        hits &= hits - 1
                        distances[kept], candidates[kept] = scanned[hit], leaf * LEAF + hit
                        kept += 1
                        distance = splat(queries, scanned[hit])
                        for _ in range(copies[leaf * LEAF + hit]):
                            before, head = head, lesser(head, greater(shift_in(zero, head), distance))
                            for block in range(SIMD_WIDTH, len(best), SIMD_WIDTH):
                                held = load(best, block)
                                store(best, block, lesser(held, greater(shift_in(before, held), distance)))
                                before = held
                    store(best, 0, head)
                    bound = splat(queries, min(best[wanted - 1] + tolerance, reach))
                    open_lanes &= at_most(gaps, bound)
                lane = first_bit(open_lanes | 1 << SIMD_WIDTH)
            level, node = level - 1, node // SIMD_WIDTH

        store(scanned, 0, bound)
        if visited > budget:
            unfinished[query], kept = scanned[0], 0
        end = starts[query]
        if end + kept > len(found):
            return query
        for candidate in range(kept):
            found[end] = order[candidates[candidate]]
            end += distances[candidate] <= scanned[0]
        starts[query + 1] = end
    return len(queries)
