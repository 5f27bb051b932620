"""One regression tree on a table of bins, (columns, rows). Node i splits into 2i and 2i + 1.

The tree's own rows and columns are first packed, eight columns to a word. A node's histogram holds the sums
of gradient and hessian side by side, so that one addition serves both, and a word's eight cells for one bin
make one vector.
"""

import numpy as np
from numpy.typing import NDArray

from ..simd import (
    SIMD_WIDTH,
    add,
    add_at,
    at_most,
    first_bit,
    load,
    multiply,
    splat,
    store,
    subtract,
    swap_pairs,
)
from ..threads import inlined, kernel
from ..tuning import DEPTH, MIN_LEAF_ROWS

GROUP = SIMD_WIDTH // 2  # columns in a word
_LEAVES = 1 << DEPTH
_GRADIENT_LANES = int("01" * GROUP, 2)
_ALL_LEFT = 255
_ROWS_PER_BLOCK = 4096


@kernel
def _best_cut(sums: NDArray, starts: NDArray, whole: complex, floor: float) -> tuple[int, int, complex]:
    """The packed column and the bin to split at, and the sums to the left as gradient + i × hessian."""
    lanes = np.empty(3 * SIMD_WIDTH, np.float32)
    for pair in range(GROUP):
        lanes[2 * pair], lanes[2 * pair + 1] = whole.real, whole.imag
    total, ridge = load(lanes, 0), splat(sums, floor)
    best, column, cut, found = whole.real**2 / (whole.imag + floor), 0, _ALL_LEFT, whole
    to_beat = splat(sums, best)
    for group in range(len(starts) - 1):
        left = splat(sums, 0.0)
        for place in range(starts[group], starts[group + 1]):
            left = add(left, load(sums, place * SIMD_WIDTH))
            right = subtract(total, left)
            below, above = swap_pairs(add(left, ridge)), swap_pairs(add(right, ridge))
            gain = add(multiply(multiply(left, left), above), multiply(multiply(right, right), below))
            divisor = multiply(below, above)
            better = ~at_most(gain, multiply(to_beat, divisor)) & _GRADIENT_LANES
            if not better:
                continue
            better &= (at_most(ridge, left) & at_most(ridge, right)) >> 1
            store(lanes, 0, gain)
            store(lanes, SIMD_WIDTH, divisor)
            store(lanes, 2 * SIMD_WIDTH, left)
            while better:
                lane = first_bit(better)
                better &= better - 1
                if lanes[lane] > best * lanes[SIMD_WIDTH + lane]:
                    best = lanes[lane] / lanes[SIMD_WIDTH + lane]
                    column, cut = group * GROUP + lane // 2, place - starts[group]
                    found = complex(lanes[2 * SIMD_WIDTH + lane], lanes[2 * SIMD_WIDTH + lane + 1])
            to_beat = splat(sums, best)
    return column, cut, found


@inlined
def _code(word: np.uint64, column: int) -> int:
    return int(np.int64(word >> np.uint64(8 * column) & np.uint64(255)))


@inlined
def _pack(codes: NDArray, rows: NDArray, columns: NDArray, words: NDArray) -> None:
    for group in range(len(words)):
        own = columns[group * GROUP :]
        chosen = own[0], own[1], own[2], own[3], own[4], own[5], own[6], own[7]
        for place in range(len(rows)):
            word = np.uint64(0)
            for column in range(GROUP):
                word |= np.uint64(codes[np.uint64(chosen[column]), rows[place]]) << np.uint64(8 * column)
            words[group, place] = word


@kernel
def _histogram(words: NDArray, starts: NDArray, rows: NDArray, both: NDArray, sums: NDArray) -> None:
    for cell in range(len(sums)):
        sums[cell] = 0
    for group in range(len(words)):
        first = starts[group] * SIMD_WIDTH
        for row in rows:
            word, pair = words[group, row], (both[0, row], both[1, row])
            for column in range(GROUP):
                add_at(sums, first + _code(word, column) * SIMD_WIDTH + 2 * column, pair)


@inlined
def _partition(words: NDArray, column: int, cut: int, rows: NDArray, spare: NDArray) -> int:
    """Put the rows that go left first, each side in its order, and count them. It has no branch."""
    left = right = np.uint64(0)
    for row in rows:
        rows[left] = spare[right] = row
        goes_right = np.uint64(_code(words[row], column) > cut)
        left, right = left + np.uint64(1) - goes_right, right + goes_right
    for place in range(right):
        rows[left + place] = spare[place]
    return int(np.int64(left))


@inlined
def grow_tree(
    codes: NDArray, bins: NDArray, picked: NDArray, columns: NDArray, both: NDArray
) -> tuple[NDArray, NDArray]:
    """Each node's column and cut, and each leaf's Newton step.

    bins: of each column. picked: the rows to learn from. both: (2, picked), their gradients and hessians.
    columns: those to use, a multiple of `GROUP` in number.
    """
    splits, steps = np.empty((_LEAVES, 2), np.int64), np.empty(2 * _LEAVES, np.float32)
    packed = np.empty((len(columns) // GROUP, len(picked)), np.uint64)
    _pack(codes, picked, columns, packed)
    starts, most = np.empty(len(packed) + 1, np.int64), 0
    starts[0] = 0
    for place in range(len(columns)):
        most = max(most if place % GROUP else 0, bins[columns[place]])
        starts[place // GROUP + 1] = starts[place // GROUP] + most
    sums = np.empty((DEPTH, starts[-1] * SIMD_WIDTH), np.float32)
    rows, spare, whole = np.empty(len(picked), np.uint32), np.empty(len(picked), np.uint32), 0j
    for row in range(len(rows)):
        rows[row] = row
    _histogram(packed, starts, rows, both, sums[0])
    for code in range(starts[1]):
        whole += complex(sums[0, code * SIMD_WIDTH], sums[0, code * SIMD_WIDTH + 1])
    floor = MIN_LEAF_ROWS * whole.imag / len(rows)
    # Depth first, the smaller child before the larger, whose histogram is its parent's less its sibling's.
    waiting, totals = np.empty((DEPTH + 1, 4), np.int64), np.empty(2 * _LEAVES, np.complex128)
    node, low, high, slot, totals[1], count = 1, 0, len(rows), 0, whole, 0
    while True:
        column, cut, left = _best_cut(sums[slot], starts, totals[node], floor)
        splits[node, 0], splits[node, 1] = columns[column], cut
        totals[2 * node], totals[2 * node + 1] = left, totals[node] - left
        if 2 * node < _LEAVES:
            middle = low + _partition(packed[column // GROUP], column % GROUP, cut, rows[low:high], spare)
            if middle - low < high - middle:
                larger, node, high = (2 * node + 1, middle, high, slot), 2 * node, middle
            else:
                larger, node, low = (2 * node, low, middle, slot), 2 * node + 1, middle
            waiting[count, 0], waiting[count, 1], waiting[count, 2], waiting[count, 3] = larger
            parent, child, slot, count = sums[slot], sums[slot + 1], slot + 1, count + 1
            _histogram(packed, starts, rows[low:high], both, child)
            for cell in range(len(parent)):
                parent[cell] -= child[cell]
        elif count:
            count -= 1
            node, low, high, slot = waiting[count, 0], waiting[count, 1], waiting[count, 2], waiting[count, 3]
        else:
            break
    for leaf in range(_LEAVES, 2 * _LEAVES):
        steps[leaf] = totals[leaf].real / (totals[leaf].imag + floor)
    return splits, steps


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
