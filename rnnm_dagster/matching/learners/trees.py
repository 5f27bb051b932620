"""One regression tree on a table of bins, (columns, rows). Node i splits into 2i and 2i + 1."""

import numpy as np
from numpy.typing import NDArray

from ..threads import kernel
from ..tuning import DEPTH, MIN_LEAF_ROWS

_LEAVES = 1 << DEPTH
_ROWS_PER_BLOCK = 4096


@kernel
def _split(node: NDArray, parent: int, codes: NDArray, cut: int) -> None:
    """Move the parent's rows to its children. All in bytes and with no branch, so that it is vectorised."""
    at, last = np.uint8(parent), np.uint8(cut)
    for row in range(len(codes)):
        node[row] += np.uint8(node[row] == at) * np.uint8(at + (codes[row] > last))


@kernel
def _best_cut(sums: NDArray, starts: NDArray, floor: float) -> tuple[int, int]:
    """The column and bin to split at. A node that is best left whole sends every row to the left."""
    whole = complex(sums[: starts[1]].sum())
    best, found = whole.real**2 / (whole.imag + floor), (0, 255)
    for column in range(len(starts) - 1):
        left, cells = 0j, sums[starts[column] : starts[column + 1]]
        for code in range(len(cells)):
            left += cells[code]
            right = whole - left
            if right.imag < floor:
                break
            below, above = left.imag + floor, right.imag + floor
            gain = left.real**2 * above + right.real**2 * below
            if gain > best * below * above and left.imag >= floor:
                best, found = gain / (below * above), (column, code)
    return found


@kernel
def grow_tree(
    table: NDArray, bins: NDArray, rows: NDArray, columns: NDArray, gradient: NDArray, hessian: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Each node's column and cut, and each leaf's Newton step.

    `bins` is each column's number of bins. `gradient` and `hessian` are of the `rows`' log likelihood.
    """
    count, width = len(rows), len(columns)
    starts = np.zeros(width + 1, np.uint16)
    starts[1:] = np.cumsum(bins[columns])
    codes, cells = np.empty((width, count), np.uint8), np.empty((count, width), np.uint16)
    for column in range(width):
        source, start = table[columns[column]], starts[column]
        for place in range(count):
            code = codes[column, place] = source[rows[place]]
            cells[place, column] = start + code
    # Gradient and hessian are the two parts of a complex number, so that one addition serves both.
    both = (gradient + 1j * hessian).astype(np.complex64)
    sums = np.zeros((_LEAVES, starts[-1]), np.complex64)
    column_of, cut_of = np.zeros(_LEAVES, np.uint32), np.zeros(_LEAVES, np.uint8)
    node, odd, floor = (
        np.ones(count, np.uint8),
        np.empty(count + 1, np.uint32),
        MIN_LEAF_ROWS * hessian.mean(),
    )
    for depth in range(DEPTH):
        # Only right children are summed: a left child's sums are its parent's less its sibling's.
        listed = np.uint64(0)
        for place in range(count):
            odd[listed] = place
            listed += np.uint64(node[place] & 1)
        for place in odd[:listed]:
            at, value = node[place], both[place]
            for column in range(width):
                sums[at, cells[place, column]] += value
        for parent in range(1 << depth, 2 << depth):
            if parent % 2 == 0:
                np.subtract(sums[parent // 2], sums[parent + 1], sums[parent])
            column, cut = _best_cut(sums[parent], starts, floor)
            column_of[parent], cut_of[parent] = columns[column], cut
            _split(node, parent, codes[column], cut)
    leaves = np.full(2 * _LEAVES, 1j * floor)
    for place in range(count):
        leaves[node[place]] += both[place]
    return column_of, cut_of, leaves.real / leaves.imag


@kernel
def add_tree(table: NDArray, column_of: NDArray, cut_of: NDArray, steps: NDArray, index: NDArray) -> None:
    """Add to each row's `index` the step of its leaf."""
    for first in range(0, len(index), _ROWS_PER_BLOCK):
        block = index[first : first + _ROWS_PER_BLOCK]
        node = np.ones(len(block), np.uint8)
        for parent in range(1, _LEAVES):
            _split(node, parent, table[column_of[parent], first : first + len(block)], cut_of[parent])
        for row in range(len(block)):
            block[row] += steps[node[row]]
