"""Collapsing identical rows, so that ties cost no quadratic time."""

import numpy as np
from numpy.typing import NDArray

from ..threads import kernel

_MIX = np.uint64(0x9E3779B97F4A7C15)


@kernel
def mix_rows(words: NDArray, hashes: NDArray[np.uint64]) -> None:
    """Fold each row of unsigned `words` (n, w) into its hash, in place."""
    for row in range(len(words)):
        value = hashes[row]
        for column in range(words.shape[1]):
            value = (value ^ np.uint64(words[row, column])) * _MIX + np.uint64(1)
            value ^= value >> np.uint64(29)
        hashes[row] = value


@kernel
def _group(words: NDArray[np.uint32], hashes: NDArray[np.uint64]) -> tuple[NDArray, NDArray]:
    size = 16
    while size < 3 * len(words):
        size *= 2
    table = np.full(size, -1, np.int32)
    group = np.empty(len(words), np.int32)
    first = np.empty(len(words), np.int32)
    groups = 0
    for row in range(len(words)):
        slot = np.int64(hashes[row] >> np.uint64(1)) & (size - 1)
        while table[slot] >= 0:
            other = table[slot]
            same = hashes[other] == hashes[row]
            if same:
                for column in range(words.shape[1]):
                    same &= words[other, column] == words[row, column]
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
    words = points.view(np.uint32)
    hashes = np.zeros(len(points), np.uint64)
    mix_rows(words, hashes)
    first, group = _group(words, hashes)
    return (points if len(first) == len(points) else points[first]), group
