"""Searching sixteen spaces at once, which share all their axes but the last.

One tree on the shared axes serves them all, since a point that is too far on those is too far in every
space. A leaf is scanned only in the spaces that can still reach it, with a point in each lane of a vector.
What passes in any of them is ranked in all of them together, with a space in each lane.
"""

import numpy as np
from numpy.typing import NDArray

from ..simd import (
    SIMD_WIDTH,
    add,
    add_square,
    at_most,
    first_bit,
    greater,
    largest,
    lesser,
    load,
    only,
    smallest,
    splat,
    store,
    subtract,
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


@kernel
def _descend(
    leaves: NDArray,
    boxes: NDArray,
    levels: NDArray,
    by_point: NDArray,
    by_space: NDArray,
    copies: NDArray,
    queries: NDArray,
    queries_last: NDArray,
    tolerance: float,
    reaches: NDArray,
    budget: int,
    best: NDArray,
    distances: NDArray,
    starts: NDArray,
    found: NDArray,
    spaces: NDArray,
) -> int:
    """List each query's neighbours, and return how many queries were done before room ran out.

    The points' last axes come twice: `by_point` (places, spaces) and `by_space` (leaves, spaces, `LEAF`).
    Query i has the places `found[starts[i]:starts[i + 1]]`, each in the `spaces` whose bits are set.
    `best` is room for a vector for each neighbour wanted, and `distances` for each point and one more.
    It gives up with -1 once it has looked at `budget` leaves.
    """
    zero, infinity, reach = splat(queries, 0.0), splat(queries, np.inf), load(reaches, 0)
    wanted, scanned = len(best) // SIMD_WIDTH, np.empty(LEAF, np.float32)
    waiting, bounds = np.empty(len(levels) * SIMD_WIDTH, np.float32), np.empty(SIMD_WIDTH, np.float32)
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
        at, bound, widest = load(queries_last, query * SIMD_WIDTH), reach, largest(reach)
        level = node = 0
        kept = np.uint64(0)
        store(bounds, 0, bound)
        gaps = box_gaps(boxes, 0, queries, query)
        while level >= 0:
            if not at_most(gaps, widest):
                level, node = level - 1, node // SIMD_WIDTH
                gaps = load(waiting, max(level, 0) * SIMD_WIDTH)
                continue
            gap = smallest(gaps)
            lane = first_bit(at_most(gaps, gap))
            child, gaps = node * SIMD_WIDTH + lane, greater(gaps, only(np.uint16(1 << lane), infinity))
            if level < len(levels) - 1:
                store(waiting, level * SIMD_WIDTH, gaps)
                level, node = level + 1, child
                gaps = box_gaps(boxes, levels[level] + node, queries, query)
                continue

            budget -= 1
            left, right = leaf_distances(leaves, child, queries, query)
            reaching, left_over, right_over = at_most(gap, bound), infinity, infinity
            while reaching:
                space = np.uint64(first_bit(reaching))
                reaching &= reaching - 1
                own, limit = splat(queries, queries_last[query, space]), splat(queries, bounds[space])
                first = (child * SIMD_WIDTH + np.int64(space)) * LEAF
                squares = add_square(left, subtract(load(by_space, first), own))
                left_over = lesser(left_over, subtract(squares, limit))
                squares = add_square(right, subtract(load(by_space, first + SIMD_WIDTH), own))
                right_over = lesser(right_over, subtract(squares, limit))
            hits = at_most(left_over, zero) | at_most(right_over, zero) << SIMD_WIDTH
            if not hits:
                continue

            store(scanned, 0, left)
            store(scanned, SIMD_WIDTH, right)
            queued = np.uint64(0)
            while hits:
                point = first_bit(hits)
                hits &= hits - 1
                place, kept = child * LEAF + point, kept + np.uint64(1)
                row, shared = np.int64(kept) * SIMD_WIDTH, splat(queries, scanned[np.uint64(point)])
                store(distances, row, add_square(shared, subtract(load(by_point, place * SIMD_WIDTH), at)))
                candidates[kept], repeats = place, min(copies[np.uint64(place)], wanted)
                while True:
                    queue[queued] = row
                    queued, repeats = queued + np.uint64(1), repeats - 1
                    if not repeats:
                        break
            for spare in range(_RANKED_TOGETHER - 1):
                queue[queued + np.uint64(spare)] = 0
            for first in range(0, np.int64(queued), _RANKED_TOGETHER):
                _rank(best_bits, distance_bits, queue, first)
            bound = lesser(add(load(best, len(best) - SIMD_WIDTH), splat(queries, tolerance)), reach)
            widest = largest(bound)
            store(bounds, 0, bound)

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
    used: NDArray,
) -> tuple[NDArray[np.float64], NDArray[np.int32], NDArray[np.uint16]]:
    """In each `used` space, share each query's `askers` equally between its neighbours.

    The neighbours are those that `nearest` would find.
    Rows are float32: the shared axes, and then the last axis of each space. It returns what each copy gets as
    (places, spaces), each point's place, and for each query a bit for each space in which it has a neighbour.
    """
    tree = build_tree(np.ascontiguousarray(points[:, :-SIMD_WIDTH]))
    places = np.empty_like(tree.order)
    places[tree.order] = np.arange(len(places))
    by_point = aligned((len(tree.leaves) * LEAF, SIMD_WIDTH), np.float32, 0)
    by_point[places], copies = points[:, -SIMD_WIDTH:], copies.astype(np.int32)[tree.order]
    by_space = aligned((len(tree.leaves), SIMD_WIDTH, LEAF), np.float32)
    by_space[:] = by_point.reshape(-1, LEAF, SIMD_WIDTH).swapaxes(1, 2)
    reaches = np.full(SIMD_WIDTH, -1, np.float32)
    reaches[used] = min(radius**2, float(np.finfo(np.float32).max))
    index = (*tree[1:], by_point, by_space, copies)
    sequence = spatial_order(np.ascontiguousarray(queries[:, :-SIMD_WIDTH]), LEAF)

    def search(
        rows: NDArray, leaves: int = len(tree.leaves)
    ) -> list[tuple[NDArray, NDArray, NDArray, NDArray]]:
        results, room = [], SIMD_WIDTH * (wanted * len(rows) + LEAF)
        scratch = [aligned((count * SIMD_WIDTH,), np.float32) for count in (wanted, len(points) + 1)]
        while len(rows):
            asked = queries.take(rows, axis=0)
            lists = np.zeros(len(rows) + 1, np.int64), np.empty(room, np.uint32), np.empty(room, np.uint16)
            axes = asked[:, :-SIMD_WIDTH].copy(), asked[:, -SIMD_WIDTH:].copy()
            done = _descend(*index, *axes, tolerance, reaches, leaves * len(rows), *scratch, *lists)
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
