"""A kd-tree flattened to sixteen children a node, so that one vector holds a node's bounding boxes."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..simd import SIMD_WIDTH, add_square, greater, lesser, load, splat, subtract
from ..threads import inlined, kernel

LEAF = 2 * SIMD_WIDTH
_SPREAD_SAMPLE = 32


class Tree(NamedTuple):
    """Child c of node i is node, or on the last level leaf, 16 i + c of the next level.

    Unused places hold infinity, which is farther than any bound.
    """

    order: NDArray[np.int32]  # the point at each place
    leaves: NDArray  # (leaves, k, LEAF)
    boxes: NDArray  # (nodes, k, 2, SIMD_WIDTH): the low and high corners of each node's children
    levels: NDArray[np.int64]  # each level's first node, root first


@kernel
def _select(keys: NDArray[np.int64], low: int, high: int, cut: int) -> None:
    """Put the keys below the one of rank `cut` before it. Keys are distinct; the partition has no branch."""
    while high - low > 1:
        quarter = (high - low) // 4
        a, b, c = low + quarter, (low + high) // 2, high - 1 - quarter
        pivot = max(min(keys[a], keys[b]), min(max(keys[a], keys[b]), keys[c]))
        keys[a if keys[a] == pivot else b if keys[b] == pivot else c] = keys[high - 1]
        edge = np.uint64(low)
        for place in range(np.uint64(low), np.uint64(high - 1)):
            key = keys[place]
            keys[place] = keys[edge]
            keys[edge] = key
            edge += np.uint64(key < pivot)
        rank = int(np.int64(edge))
        keys[high - 1] = keys[rank]
        keys[rank] = pivot
        if rank == cut:
            return
        low, high = (rank + 1, high) if rank < cut else (low, rank)


@kernel
def spatial_order(points: NDArray, leaf: int) -> NDArray[np.int32]:
    """Order points (n, k) so that every aligned run of leaf × 2ⁱ of them is one cell of a kd-tree."""
    count, dimension = points.shape
    keys = np.arange(count)
    total, squares = np.empty(dimension), np.empty(dimension)
    cells = [(0, count)]
    while cells:
        low, high = cells.pop()
        if high - low <= leaf:
            continue
        step = max(1, (high - low) // _SPREAD_SAMPLE)
        for axis in range(dimension):
            total[axis] = squares[axis] = 0.0
        seen = 0
        for place in range(low, high, step):
            seen += 1
            row = keys[place] & 0xFFFFFFFF
            for axis in range(dimension):
                total[axis] += points[row, axis]
                squares[axis] += points[row, axis] ** 2
        widest, spread = 0, -1.0
        for axis in range(dimension):
            if squares[axis] * seen - total[axis] ** 2 > spread:
                widest, spread = axis, squares[axis] * seen - total[axis] ** 2
        # A key is the coordinate, as an integer in the same order, above the row number.
        for place in range(np.uint64(low), np.uint64(high)):
            row = keys[place] & 0xFFFFFFFF
            bits = np.int64(np.float32(points[row, widest]).view(np.int32))
            keys[place] = ((bits ^ ((bits >> 31) & 0x7FFFFFFF)) << 32) | row
        half = leaf
        while 2 * half < high - low:
            half *= 2
        _select(keys, low, high, low + half)
        cells.append((low + half, high))
        cells.append((low, low + half))
    return keys.astype(np.int32)


@kernel
def _fill(points: NDArray, order: NDArray, leaves: NDArray, boxes: NDArray, levels: NDArray) -> None:
    for leaf in range(len(leaves)):
        for axis in range(points.shape[1]):
            low = high = points[order[leaf * LEAF], axis]
            for place in range(leaf * LEAF, min(len(order), (leaf + 1) * LEAF)):
                value = leaves[leaf, axis, place % LEAF] = points[order[place], axis]
                low, high = min(low, value), max(high, value)
            child = leaf
            for level in range(len(levels) - 1, -1, -1):
                node, lane = levels[level] + child // SIMD_WIDTH, child % SIMD_WIDTH
                boxes[node, axis, 0, lane] = min(boxes[node, axis, 0, lane], low)
                boxes[node, axis, 1, lane] = max(boxes[node, axis, 1, lane], high)
                child //= SIMD_WIDTH


def aligned(shape: tuple[int, ...], dtype: DTypeLike, fill: float | None = None) -> NDArray:
    """An array that starts on a cache line: a vector that straddles two takes twice as long to load."""
    size = math.prod(shape)
    buffer = np.empty(size + SIMD_WIDTH, dtype) if fill is None else np.full(size + SIMD_WIDTH, fill, dtype)
    start = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[start : start + size].reshape(shape)


@inlined
def box_gaps(boxes: NDArray, node: int, queries: NDArray, query: int) -> Any:
    """The squared distances to a node's children.

    They are summed in the same order as for points, so a box never rounds to farther than its contents.
    """
    gaps, offset = splat(queries, 0.0), node * queries.shape[1] * 2 * SIMD_WIDTH
    for axis in range(queries.shape[1]):
        at = splat(queries, queries[query, axis])
        inside = lesser(greater(at, load(boxes, offset)), load(boxes, offset + SIMD_WIDTH))
        gaps = add_square(gaps, subtract(inside, at))
        offset += 2 * SIMD_WIDTH
    return gaps


@inlined
def leaf_distances(leaves: NDArray, leaf: int, queries: NDArray, query: int) -> tuple[Any, Any]:
    """The squared distances to the two halves of a leaf."""
    left = right = splat(queries, 0.0)
    offset = leaf * queries.shape[1] * LEAF
    for axis in range(queries.shape[1]):
        at = splat(queries, queries[query, axis])
        left = add_square(left, subtract(load(leaves, offset), at))
        right = add_square(right, subtract(load(leaves, offset + SIMD_WIDTH), at))
        offset += LEAF
    return left, right


def build_tree(points: NDArray) -> Tree:
    """Index finite float32 or float64 points (n, k)."""
    count, dimension = points.shape
    widths = [-(-count // LEAF)]
    while len(widths) == 1 or widths[0] > 1:
        widths.insert(0, -(-widths[0] // SIMD_WIDTH))
    leaves = aligned((widths.pop(), dimension, LEAF), points.dtype, np.inf)
    boxes = aligned((sum(widths), dimension, 2, SIMD_WIDTH), points.dtype, np.inf)
    boxes[:, :, 1] = -np.inf
    tree = Tree(spatial_order(points, LEAF), leaves, boxes, np.cumsum([0, *widths[:-1]]))
    _fill(points, *tree)
    return tree
