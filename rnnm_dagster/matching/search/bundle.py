"""Searching sixteen spaces at once, which share all their axes but the last.

One tree on the shared axes serves them all, since a point that is too far on those is too far in every
space. Each lane of a vector is one space, so a candidate is measured and ranked in all of them together.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..simd import (
    SIMD_WIDTH,
    add,
    add_square,
    at_most,
    first_bit,
    greater,
    in_any_lane,
    lesser,
    load,
    only,
    smallest,
    splat,
    store,
    subtract,
    with_bit_if_at_most,
)
from ..threads import inlined, kernel, pieces, thread_map
from .tree import LEAF, aligned, box_gaps, build_tree, leaf_distances, spatial_order

_QUERIES_PER_PIECE = 1024
_RANKED_TOGETHER = 4
# For each query, on average. Beyond this, a search of each space by itself is quicker.
_MOST_LEAVES = 250
_TRIAL_QUERIES = 128


class SharedAxesTooWeakError(Exception):
    """The shared axes rule out too few points, as when they are nearly constant."""


@inlined
def _rank(best: NDArray, distances: NDArray, queue: NDArray, at: int) -> None:
    """Merge four queued rows of `distances` into `best`, which is in order in each lane."""
    a, b = load(distances, queue[at]), load(distances, queue[at + 1])
    c, d = load(distances, queue[at + 2]), load(distances, queue[at + 3])
    for place in range(0, len(best), SIMD_WIDTH):
        held = load(best, place)
        held, a = lesser(held, a), greater(held, a)
        held, b = lesser(held, b), greater(held, b)
        held, c = lesser(held, c), greater(held, c)
        held, d = lesser(held, d), greater(held, d)
        store(best, place, held)


@inlined
def _distance(shared: float, last: NDArray, place: int, at: Any) -> Any:
    return add_square(splat(last, shared), subtract(load(last, place * SIMD_WIDTH), at))


@kernel
def _descend(
    leaves: NDArray,
    boxes: NDArray,
    levels: NDArray,
    last: NDArray,
    copies: NDArray,
    queries: NDArray,
    queries_last: NDArray,
    wanted: int,
    tolerance: float,
    reach: float,
    budget: int,
    starts: NDArray,
    found: NDArray,
    spaces: NDArray,
) -> int:
    """List each query's neighbours, and return how many queries were done before room ran out.

    Query i has the places `found[starts[i]:starts[i + 1]]`, each in the `spaces` whose bits are set.
    It gives up with -1 once it has looked at `budget` leaves.
    """
    zero, infinity = splat(queries, 0.0), splat(queries, np.inf)
    best, scanned = np.empty(wanted * SIMD_WIDTH, np.float32), np.empty(LEAF, np.float32)
    waiting = np.empty(len(levels) * SIMD_WIDTH, np.float32)
    distances = np.empty((len(copies) + 1) * SIMD_WIDTH, np.float32)
    candidates = np.empty(len(copies) + 1, np.uint32)
    queue = np.empty(LEAF * wanted + _RANKED_TOGETHER, np.int64)
    # Squares are in the same order as their bits, and integers compare faster. Row 0 pads the queue.
    best_bits, distance_bits = best.view(np.int32), distances.view(np.int32)
    store(distances, 0, infinity)

    for query in range(len(queries)):
        if budget < 0:
            return -1
        for place in range(0, len(best), SIMD_WIDTH):
            store(best, place, infinity)
        at = load(queries_last, query * SIMD_WIDTH)
        bound = widest = splat(queries, reach)
        level = node = 0
        kept = queued = np.uint64(0)
        store(waiting, 0, box_gaps(boxes, 0, queries, query))
        while level >= 0:
            gaps = load(waiting, level * SIMD_WIDTH)
            if not at_most(gaps, widest):
                level, node = level - 1, node // SIMD_WIDTH
                while level < 0 and queued % np.uint64(_RANKED_TOGETHER):
                    queue[queued] = 0
                    queued += np.uint64(1)
            else:
                lane = first_bit(at_most(gaps, smallest(gaps)))
                waiting[level * SIMD_WIDTH + lane] = np.inf
                child = node * SIMD_WIDTH + lane
                if level < len(levels) - 1:
                    level, node = level + 1, child
                    store(waiting, level * SIMD_WIDTH, box_gaps(boxes, levels[level] + node, queries, query))
                    continue
                budget -= 1
                left, right = leaf_distances(leaves, child, queries, query)
                store(scanned, 0, left)
                store(scanned, SIMD_WIDTH, right)
                within = splat(best_bits, 0)
                for point in range(LEAF - 1, -1, -1):
                    squares = _distance(scanned[np.uint64(point)], last, child * LEAF + point, at)
                    within = with_bit_if_at_most(within, squares, bound)
                hits = in_any_lane(within)
                while hits:
                    point = first_bit(hits)
                    hits &= hits - 1
                    place, kept = child * LEAF + point, kept + np.uint64(1)
                    row = np.int64(kept) * SIMD_WIDTH
                    store(distances, row, _distance(scanned[np.uint64(point)], last, place, at))
                    candidates[kept], repeats = place, min(copies[np.uint64(place)], wanted)
                    while True:
                        queue[queued] = row
                        queued, repeats = queued + np.uint64(1), repeats - 1
                        if not repeats:
                            break
            if queued >= _RANKED_TOGETHER:
                while queued >= _RANKED_TOGETHER:
                    queued -= np.uint64(_RANKED_TOGETHER)
                    _rank(best_bits, distance_bits, queue, np.int64(queued))
                bound = add(load(best, len(best) - SIMD_WIDTH), splat(queries, tolerance))
                bound = lesser(bound, splat(queries, reach))
                widest = subtract(zero, smallest(subtract(zero, bound)))

        end = np.uint64(starts[query])
        if end + kept > len(found):
            return query
        for candidate in range(np.uint64(1), kept + np.uint64(1)):
            near = at_most(load(distances, np.int64(candidate) * SIMD_WIDTH), bound)
            found[end], spaces[end] = candidates[candidate], near
            end += np.uint64(near != 0)
        starts[query + 1] = end
    return len(queries)


@kernel
def _share_out(
    queries: NDArray,
    starts: NDArray,
    found: NDArray,
    spaces: NDArray,
    copies: NDArray,
    askers: NDArray,
    served: NDArray,
    shares: NDArray,
) -> None:
    counts, each = np.empty(SIMD_WIDTH, np.int32), np.empty(SIMD_WIDTH)
    for number, query in enumerate(queries):
        entries, total = range(np.uint64(starts[number]), np.uint64(starts[number + 1])), splat(counts, 0)
        for entry in entries:
            total = add(total, only(spaces[entry], splat(counts, copies[found[entry]])))
        store(counts, 0, total)
        for lane in range(SIMD_WIDTH):
            each[lane] = askers[query] / counts[lane]
        served[query], share = at_most(splat(counts, 1), total), load(each, 0)
        for entry in entries:
            at = np.int64(found[entry]) * SIMD_WIDTH
            store(shares, at, add(load(shares, at), only(spaces[entry], share)))


def share_out_in_bundle(
    points: NDArray,
    copies: NDArray,
    queries: NDArray,
    askers: NDArray,
    wanted: int,
    tolerance: float,
    radius: float,
) -> tuple[NDArray[np.float64], NDArray[np.int32], NDArray[np.uint16]]:
    """In each space, share each query's `askers` equally between its neighbours, as `nearest` finds them.

    Rows are float32: the shared axes, and then the last axis of each space. It returns what each copy gets as
    (places, spaces), each point's place, and for each query a bit for each space in which it has a neighbour.
    """
    tree = build_tree(np.ascontiguousarray(points[:, :-SIMD_WIDTH]))
    places = np.empty_like(tree.order)
    places[tree.order] = np.arange(len(places))
    last = aligned((len(tree.leaves) * LEAF, SIMD_WIDTH), np.float32, 0)
    last[places], copies = points[:, -SIMD_WIDTH:], copies.astype(np.int32)[tree.order]
    limits = (wanted, tolerance, min(radius**2, float(np.finfo(np.float32).max)))
    sequence = spatial_order(np.ascontiguousarray(queries[:, :-SIMD_WIDTH]), LEAF)

    def search(
        rows: NDArray, leaves: int = len(tree.leaves)
    ) -> list[tuple[NDArray, NDArray, NDArray, NDArray]]:
        results, room = [], SIMD_WIDTH * (wanted * len(rows) + LEAF)
        while len(rows):
            asked = queries.take(rows, axis=0)
            lists = np.zeros(len(rows) + 1, np.int64), np.empty(room, np.uint32), np.empty(room, np.uint16)
            axes = asked[:, :-SIMD_WIDTH].copy(), asked[:, -SIMD_WIDTH:].copy()
            done = _descend(*tree[1:], last, copies, *axes, *limits, leaves * len(rows), *lists)
            if done < 0:
                raise SharedAxesTooWeakError
            results.append((rows[:done], *lists))
            rows, room = rows[done:], 4 * room
        return results

    if len(tree.leaves) > _MOST_LEAVES:
        search(sequence[:: max(1, len(queries) // _TRIAL_QUERIES)], _MOST_LEAVES)
    shares, served = aligned((len(points), SIMD_WIDTH), np.float64, 0), np.empty(len(queries), np.uint16)
    for results in thread_map(
        search, (sequence[piece] for piece in pieces(0, len(queries), _QUERIES_PER_PIECE))
    ):
        for lists in results:
            _share_out(*lists, copies, askers, served, shares)
    return shares, places, served
