"""One regression tree on a table of bins, (columns, rows). Node i splits into 2i and 2i + 1.

A node's histogram holds, for each cell, the sums of gradient and hessian as the parts of a complex number,
so that one addition serves both. Eight columns' cells for one bin lie together, and make one vector.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..simd import SIMD_WIDTH, add, at_most, first_bit, load, multiply, splat, store, subtract, swap_pairs
from ..threads import kernel
from ..tuning import DEPTH, MIN_LEAF_ROWS

_LEAVES = 1 << DEPTH
_GROUP = SIMD_WIDTH // 2
_GRADIENT_LANES = int("01" * _GROUP, 2)
_ALL_LEFT = 255
_ROWS_PER_BLOCK = 4096


class Table(NamedTuple):
    codes: NDArray[np.uint8]  # (columns, rows)
    cells: NDArray[np.uint16]  # (rows, columns): the same, as places in a histogram
    starts: NDArray[np.int64]  # the first vector of each group of columns, and the end


def tabulate(codes: NDArray[np.uint8]) -> Table:
    columns = np.arange(len(codes))
    bins = np.maximum.reduceat(codes.max(axis=1), columns[::_GROUP]).astype(np.int64) + 1
    starts = np.r_[0, bins.cumsum()]
    cells = np.multiply(codes.T, _GROUP, dtype=np.uint16, order="C")
    cells += (_GROUP * starts[columns // _GROUP] + columns % _GROUP).astype(np.uint16)
    return Table(codes, cells, starts)


@kernel
def _best_cut(sums: NDArray, starts: NDArray, whole: complex, floor: float) -> tuple[int, int, complex]:
    """The column and bin to split at, and the sums to the left. `sums` is the histogram, as real numbers."""
    lanes = np.empty(3 * SIMD_WIDTH, np.float32)
    for pair in range(_GROUP):
        lanes[2 * pair], lanes[2 * pair + 1] = whole.real, whole.imag
    total, ridge = load(lanes, 0), splat(sums, floor)
    best, column, cut, found = whole.real**2 / (whole.imag + floor), 0, _ALL_LEFT, whole
    for group in range(len(starts) - 1):
        left = splat(sums, 0.0)
        for place in range(starts[group], starts[group + 1]):
            left = add(left, load(sums, place * SIMD_WIDTH))
            right = subtract(total, left)
            below, above = swap_pairs(left), swap_pairs(right)
            allowed = at_most(ridge, below) & at_most(ridge, above) & _GRADIENT_LANES
            below, above = add(below, ridge), add(above, ridge)
            gain = add(multiply(multiply(left, left), above), multiply(multiply(right, right), below))
            divisor = multiply(below, above)
            better = allowed & ~at_most(gain, multiply(splat(sums, best), divisor))
            if better:
                store(lanes, 0, gain)
                store(lanes, SIMD_WIDTH, divisor)
                store(lanes, 2 * SIMD_WIDTH, left)
            while better:
                lane = first_bit(better)
                better &= better - 1
                if lanes[lane] > best * lanes[SIMD_WIDTH + lane]:
                    best = lanes[lane] / lanes[SIMD_WIDTH + lane]
                    column, cut = group * _GROUP + lane // 2, place - starts[group]
                    found = complex(lanes[2 * SIMD_WIDTH + lane], lanes[2 * SIMD_WIDTH + lane + 1])
    return column, cut, found


@kernel
def _histogram(cells: NDArray, columns: NDArray, rows: NDArray, both: NDArray, sums: NDArray) -> None:
    for cell in range(len(sums)):
        sums[cell] = 0
    for row in rows:
        value, own = both[row], cells[row]
        for column in columns:
            sums[own[column]] += value


@kernel
def _partition(codes: NDArray, cut: int, rows: NDArray, spare: NDArray) -> int:
    """Put the rows that go left first, each side in its order, and count them. It has no branch."""
    left = right = np.uint64(0)
    for row in rows:
        rows[left] = spare[right] = row
        goes_right = np.uint64(codes[row] > cut)
        left, right = left + np.uint64(1) - goes_right, right + goes_right
    for place in range(right):
        rows[left + place] = spare[place]
    return int(np.int64(left))


@kernel
def grow_tree(
    table: Table,
    rows: NDArray,
    columns: NDArray,
    both: NDArray,
    sums: NDArray,
    splits: NDArray,
    steps: NDArray,
) -> None:
    """Fill `splits` with each node's column and cut, and `steps` with each leaf's Newton step.

    both: by row of the table, gradient + i × hessian. rows: those to learn from, which it reorders.
    sums: room for `DEPTH` histograms.
    """
    whole, spare = 0j, np.empty_like(rows)
    for row in rows:
        whole += both[row]
    floor = MIN_LEAF_ROWS * whole.imag / len(rows)
    _histogram(table.cells, columns, rows, both, sums[0])
    # Depth first, the smaller child before the larger, whose histogram is its parent's less its sibling's.
    waiting, totals = np.empty((DEPTH + 1, 4), np.int64), np.empty(2 * _LEAVES, np.complex128)
    node, low, high, slot, totals[1], count = 1, 0, len(rows), 0, whole, 0
    while True:
        column, cut, left = _best_cut(sums[slot].view(np.float32), table.starts, totals[node], floor)
        splits[node, 0], splits[node, 1] = column, cut
        totals[2 * node], totals[2 * node + 1] = left, totals[node] - left
        if 2 * node < _LEAVES:
            middle = low + _partition(table.codes[column], cut, rows[low:high], spare)
            if middle - low < high - middle:
                larger, node, high = (2 * node + 1, middle, high, slot), 2 * node, middle
            else:
                larger, node, low = (2 * node, low, middle, slot), 2 * node + 1, middle
            waiting[count, 0], waiting[count, 1], waiting[count, 2], waiting[count, 3] = larger
            parent, slot, count = sums[slot], slot + 1, count + 1
            _histogram(table.cells, columns, rows[low:high], both, sums[slot])
            for cell in range(len(parent)):
                parent[cell] -= sums[slot, cell]
        elif count:
            count -= 1
            node, low, high, slot = waiting[count, 0], waiting[count, 1], waiting[count, 2], waiting[count, 3]
        else:
            break
    for leaf in range(_LEAVES, 2 * _LEAVES):
        steps[leaf] = totals[leaf].real / (totals[leaf].imag + floor)


@kernel
def add_tree(codes: NDArray, splits: NDArray, steps: NDArray, rate: float, index: NDArray) -> None:
    """Add to each row's `index` its leaf's step. In bytes and with no branch, so that it is vectorised."""
    node = np.empty(_ROWS_PER_BLOCK, np.uint8)
    for first in range(0, len(index), _ROWS_PER_BLOCK):
        block = index[first : first + _ROWS_PER_BLOCK]
        for row in range(len(block)):
            node[row] = 1
        for parent in range(1, _LEAVES):
            own, at, last = codes[splits[parent, 0], first:], np.uint8(parent), np.uint8(splits[parent, 1])
            for row in range(len(block)):
                node[row] += np.uint8(node[row] == at) * np.uint8(at + (own[row] > last))
        for row in range(len(block)):
            block[row] += np.float32(rate) * steps[node[row]]


def room_for_tree(table: Table) -> tuple[NDArray, NDArray, NDArray]:
    """The `sums`, `splits` and `steps` of `grow_tree`."""
    sums = np.empty((DEPTH, _GROUP * table.starts[-1]), np.complex64)
    return sums, np.empty((_LEAVES, 2), np.int64), np.empty(2 * _LEAVES, np.float32)
