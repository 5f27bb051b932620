"""One regression tree on a table of bins."""

import numpy as np
from numpy.typing import NDArray

from ..threads import kernel

_DEPTH = 4
_MIN_LEAF_ROWS = 10


@kernel
def grow_tree(
    table: NDArray, bins: NDArray, rows: NDArray, columns: NDArray, pull: NDArray, mass: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Node i splits into 2i and 2i + 1. Returns each node's column and cut, and each leaf's Newton step.

    `bins` is each column's number of bins. `pull` and `mass` are the gradient and curvature of the `rows`.
    """
    leaves = 1 << _DEPTH
    column_of, cut_of = np.zeros(leaves, np.uint64), np.full(leaves, 255, np.uint64)
    node = np.ones(len(rows), np.uint64)
    floor = _MIN_LEAF_ROWS * mass.mean()
    starts = np.zeros(len(columns) + 1, np.uint32)
    starts[1:] = np.cumsum(bins[columns])
    # Pull and mass are the two parts of a complex number, so that one addition serves both.
    sums = np.zeros((leaves, starts[-1]), np.complex64)
    for depth in range(_DEPTH):
        for place in range(len(rows)):
            # A left child's sums are its parent's less its sibling's.
            if node[place] & np.uint64(1):
                at, row, both = node[place], rows[place], np.complex64(complex(pull[place], mass[place]))
                for column in range(len(columns)):
                    sums[at, starts[column] + table[row, columns[column]]] += both
        for parent in range(1 << depth, 2 << depth):
            if parent % 2 == 0:
                np.subtract(sums[parent // 2], sums[parent + 1], sums[parent])
            whole = complex(sums[parent, : starts[1]].sum())
            best = whole.real**2 / (whole.imag + floor)
            for column in range(len(columns)):
                left = 0j
                for cell in range(starts[column], starts[column + 1]):
                    left += sums[parent, cell]
                    right = whole - left
                    if right.imag < floor:
                        break
                    below, above = left.imag + floor, right.imag + floor
                    gain = left.real**2 * above + right.real**2 * below
                    if gain > best * below * above and left.imag >= floor:
                        best = gain / (below * above)
                        column_of[parent], cut_of[parent] = columns[column], cell - starts[column]
        for place in range(len(rows)):
            at = node[place]
            node[place] = at + at + np.uint64(table[rows[place], column_of[at]] > cut_of[at])
    leaf_pull, leaf_mass = np.zeros(2 * leaves), np.full(2 * leaves, floor)
    for place in range(len(rows)):
        leaf_pull[node[place]] += pull[place]
        leaf_mass[node[place]] += mass[place]
    return column_of, cut_of, leaf_pull / leaf_mass


@kernel
def add_tree(table: NDArray, column_of: NDArray, cut_of: NDArray, steps: NDArray, index: NDArray) -> None:
    """Add to each row's `index` the step of its leaf."""
    for row in range(len(index)):
        at = np.uint64(1)
        for _ in range(_DEPTH):
            at = at + at + np.uint64(table[row, column_of[at]] > cut_of[at])
        index[row] += steps[at]
