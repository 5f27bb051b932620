"""Collapsing identical rows, so that ties cost no quadratic time."""

import numpy as np
from numpy.typing import NDArray

from ..threads import kernel

_MIX = np.uint64(0x9E3779B97F4A7C15)


@kernel
def mix_rows(bits: NDArray, hashes: NDArray[np.uint64]) -> None:
    """Fold each row of unsigned `bits` (n, w) into its hash, in place."""
    for row in range(len(bits)):
        value = hashes[row]
        for column in range(bits.shape[1]):
            value = (value ^ np.uint64(bits[row, column])) * _MIX + np.uint64(1)
            value ^= value >> np.uint64(29)
        hashes[row] = value


@kernel
def _group(bits: NDArray[np.uint32], hashes: NDArray[np.uint64]) -> tuple[NDArray, NDArray]:
    size = 16
    while size < 3 * len(bits):
        size *= 2
    table = np.full(size, -1, np.int32)
    group = np.empty(len(bits), np.int32)
    first = np.empty(len(bits), np.int32)
    groups = 0
    for row in range(len(bits)):
        slot = np.int64(hashes[row] >> np.uint64(1)) & (size - 1)
        while table[slot] >= 0:
            other = table[slot]
            same = hashes[other] == hashes[row]
            if same:
                for column in range(bits.shape[1]):
                    same &= bits[other, column] == bits[row, column]
            if same:
                break
            slot = (slot + 1) & (size - 1)
        if table[slot] < 0:
            table[slot] = first[groups] = row
            group[row] = groups
            groups += 1
        else:
            group[row] = group[table[slot]]
    return first[:groups], group


def distinct_rows(points: NDArray) -> tuple[NDArray, NDArray[np.int32]]:
    """The distinct rows of contiguous `points` (n, k), and which of them each row is."""
    bits = points.view(np.uint32)
    hashes = np.zeros(len(points), np.uint64)
    mix_rows(bits, hashes)
    first, group = _group(bits, hashes)
    return (points if len(first) == len(points) else points[first]), group
