"""Finding the single nearest point when each query has to look at hundreds of leaves.

In a dozen dimensions a descent waits on memory and on mispredicted branches. The sweep turns the loops inside
out: it takes each node's leaves into the cache once, and shows them to every query that can still use them.
Distances are first computed on a 16-bit grid, two axes to an instruction. Rounding to the grid moves two
points apart by at most √k steps, and clipping only brings them closer, so with that allowance nothing is
missed. Whatever passes is measured exactly.
"""

from collections.abc import Sized
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..simd import (
    SIMD_WIDTH,
    add,
    add_pair_products,
    at_most,
    first_bit,
    lesser,
    load,
    pair_gaps,
    smallest,
    splat,
    store,
)
from ..threads import inlined, kernel
from .tree import LEAF, Tree, aligned, leaf_distances

# Row b lists the set bits of the byte b, and ends with their number.
_SET_BITS = np.array(
    [[*sorted(range(8), key=lambda bit: -(byte >> bit & 1)), *[byte.bit_count()] * 8] for byte in range(256)],
    np.int32,
)
# A first look at the boxes within this share of the squared bound finds most of the nearest points.
_FIRST_LOOK = 0.15
_UNROLLED_PAIRS = 8
_LARGEST = 2**31 - 1


class Grid(NamedTuple):
    """A tree on the grid. Each int32 holds two axes."""

    leaves: NDArray[np.int32]  # (leaves, pairs + 1, LEAF), the squared length last
    boxes: NDArray[np.int32]  # (nodes, pairs, 2 * SIMD_WIDTH)
    centre: NDArray[np.float64]
    scale: float
    edge: float


@kernel
def _snap(values: NDArray, centre: NDArray, scale: float, edge: float, out: NDArray) -> None:
    """Put values (n, k, w) on the grid as out (n, pairs, w), then the squared lengths if it has room."""
    pairs = (len(centre) + 1) // 2
    for row in range(len(values)):
        for axis in range(len(centre)):
            for lane in range(values.shape[2]):
                step = np.int32(
                    np.rint(min(max((values[row, axis, lane] - centre[axis]) * scale, -edge), edge))
                )
                out[row, axis // 2, lane] |= (step & 0xFFFF) << 16 * (axis % 2)
                if out.shape[1] > pairs:
                    out[row, pairs, lane] += step * step


def build_grid(tree: Tree) -> Grid:
    """As fine as it can be without a squared distance overflowing."""
    count, dimension, _ = tree.leaves.shape
    some = tree.leaves[:, :, 0].astype(float)
    low, high = some.min(axis=0), some.max(axis=0)
    edge = float(min(16000, int((_LARGEST / 4 / dimension) ** 0.5)))
    pairs = (dimension + 1) // 2
    grid = Grid(
        aligned((count, pairs + 1, LEAF), np.int32, 0),
        aligned((len(tree.boxes), pairs, 2 * SIMD_WIDTH), np.int32, 0),
        (low + high) / 2,
        edge / (float((high - low).max()) or 1.0),
        edge,
    )
    _snap(tree.leaves, *grid[2:], grid.leaves)
    _snap(tree.boxes.reshape(-1, dimension, 2 * SIMD_WIDTH), *grid[2:], grid.boxes)
    return grid


@inlined
def _box_gaps(boxes: NDArray, node: int, snapped: NDArray, query: int, pairs: int) -> Any:
    total = splat(boxes, 0)
    offset = node * pairs * 2 * SIMD_WIDTH
    for pair in range(pairs):
        gaps = pair_gaps(
            splat(boxes, snapped[np.uint64(query * (pairs + 1) + pair)]),
            load(boxes, offset),
            load(boxes, offset + SIMD_WIDTH),
        )
        total = add_pair_products(total, gaps, gaps)
        offset += 2 * SIMD_WIDTH
    return total


@inlined
def _on_grid(bound: float, scale: float, dimension: int) -> float:
    return min((np.sqrt(bound) * scale * (1 + 1e-4) + np.sqrt(dimension)) ** 2 + 1, _LARGEST)


@kernel
def _sweep(
    each_pair: Sized,
    exact: NDArray,
    levels: NDArray,
    leaves: NDArray,
    boxes: NDArray,
    scale: float,
    queries: NDArray,
    snapped: NDArray,
    doubled: NDArray,
    bounds: NDArray,
    tolerance: float,
    share: float,
    found: NDArray,
    distances: NDArray,
) -> int:
    """Tighten `bounds` with the leaves that lie within `share` of them, and count the points met within them.

    As many of those as there is room for go in `found` (query, place) and `distances`.
    """
    count, dimension = queries.shape
    pairs, nodes, met = len(each_pair), len(boxes) - levels[-1], 0
    box_limits, point_limits = np.empty(count, np.int32), np.empty(count, np.int32)
    for query in range(count):
        limit = _on_grid(bounds[query], scale, dimension)
        box_limits[query], point_limits[query] = limit * share, limit - snapped[query * (pairs + 1) + pairs]
    node_gaps = np.empty(count * SIMD_WIDTH, np.int32)
    visitors, visits = np.empty(count + 1, np.uint32), np.empty((count + 1) * SIMD_WIDTH, np.int32)
    scanned = np.empty(LEAF, queries.dtype)

    for node in range(nodes):
        if node % SIMD_WIDTH == 0:
            for query in range(count):
                store(
                    node_gaps,
                    query * SIMD_WIDTH,
                    _box_gaps(boxes, levels[-2] + node // SIMD_WIDTH, snapped, query, pairs),
                )
        visitor_count = np.uint64(0)
        for query in range(count):
            visitors[visitor_count] = query
            visitor_count += np.uint64(
                node_gaps[np.uint64(query * SIMD_WIDTH + node % SIMD_WIDTH)] <= box_limits[query]
            )

        present = (1 << min(SIMD_WIDTH, len(leaves) - node * SIMD_WIDTH)) - 1
        visit_count = 0
        for visitor in range(visitor_count):
            asking = visitors[visitor]
            gaps = _box_gaps(boxes, levels[-1] + node, snapped, asking, pairs)
            near = at_most(gaps, splat(boxes, box_limits[asking])) & present
            for half in (0, 8):
                byte = near >> half & 255
                store(
                    visits,
                    visit_count,
                    add(load(_SET_BITS, byte * SIMD_WIDTH), splat(boxes, asking * SIMD_WIDTH + half)),
                )
                visit_count += _SET_BITS[byte, 8]

        for visit in range(visit_count):
            asking = np.uint32(visits[visit] >> 4)
            leaf = node * SIMD_WIDTH + (visits[visit] & 15)
            offset = leaf * (pairs + 1) * LEAF
            left, right = (
                load(leaves, offset + pairs * LEAF),
                load(leaves, offset + pairs * LEAF + SIMD_WIDTH),
            )
            for pair in range(pairs):
                at = splat(leaves, doubled[np.uint64(asking * (pairs + 1) + pair)])
                left = add_pair_products(left, load(leaves, offset), at)
                right = add_pair_products(right, load(leaves, offset + SIMD_WIDTH), at)
                offset += LEAF
            allowed = splat(leaves, point_limits[asking])
            if not at_most(lesser(left, right), allowed):
                continue
            first, second = leaf_distances(exact, leaf, queries, asking)
            store(scanned, 0, smallest(lesser(first, second)))
            bounds[asking] = min(bounds[asking], scanned[0] + tolerance)
            limit = _on_grid(bounds[asking], scale, dimension)
            box_limits[asking], point_limits[asking] = (
                limit * share,
                limit - snapped[asking * (pairs + 1) + pairs],
            )
            bound = splat(queries, bounds[asking])
            hits = at_most(first, bound) | at_most(second, bound) << SIMD_WIDTH
            store(scanned, 0, first)
            store(scanned, SIMD_WIDTH, second)
            while hits:
                hit = first_bit(hits)
                hits &= hits - 1
                if met < len(found):
                    found[met, 0], found[met, 1], distances[met] = asking, leaf * LEAF + hit, scanned[hit]
                met += 1
    return met


def sweep(
    tree: Tree, grid: Grid, queries: NDArray, bounds: NDArray, tolerance: float
) -> tuple[NDArray, NDArray]:
    """The nearest points within the squared `bounds`, as starts and points. The tree needs two levels."""
    snapped = np.zeros((len(queries), grid.leaves.shape[1]), np.int32)
    _snap(queries[:, :, None].copy(), *grid[2:], snapped[:, :, None])
    doubled = (snapped.view(np.int16) * np.int16(-2)).view(np.int32)
    # A tuple's length is part of its type, so the usual dimensions get a kernel with its loops unrolled.
    pairs = grid.boxes.shape[1]
    each_pair = (0,) * pairs if pairs <= _UNROLLED_PAIRS else np.empty(pairs)
    index = (each_pair, tree.leaves, tree.levels, grid.leaves, grid.boxes, grid.scale)
    source = (*index, queries, snapped.ravel(), doubled.ravel(), bounds)

    def look(share: float, room: int) -> tuple[int, NDArray, NDArray]:
        found, distances = np.empty((room, 2), np.int32), np.empty(room, queries.dtype)
        met = _sweep(*source, tolerance, share, found, distances)
        return met, found[:met], distances[:met]

    look(_FIRST_LOOK, 0)
    met, found, distances = look(1.0, 4 * len(queries))
    if met > len(found):
        _, found, distances = look(1.0, met)
    asking, places = found[distances <= bounds[found[:, 0]]].T
    starts = np.concatenate([[0], np.cumsum(np.bincount(asking, minlength=len(queries)))])
    return starts, tree.order[places[np.argsort(asking, kind="stable")]]
