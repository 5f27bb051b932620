"""A quick scan of the residuals for a pattern of any shape in two or three features at a time."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from ..threads import kernel, pieces, thread_map
from ..tuning import SCAN_FALSE_ALARMS, SCAN_ROWS, SCAN_WORK, SCANNED_IN_PAIRS, SCANNED_IN_THREES
from .features import BINS, Features

# (features at a time, cells along each). A grid is used if its cells average `_ROWS_PER_CELL`.
_GRIDS = ((2, 3), (2, 6), (2, 14), (3, 4), (3, 7))
_ROWS_PER_CELL = 15
_MOST_FEATURES = 80


@kernel
def _chi_squares(cells: NDArray, side: int, groups: NDArray, residual: NDArray, floor: float) -> NDArray:
    """For each group of features: the χ² of its cells' mean residuals, and its degrees of freedom."""
    found, sums = np.zeros((len(groups), 2)), np.empty((side ** groups.shape[1], 4), np.float32)
    cell = np.empty(len(residual), np.uint16)
    for number in range(len(groups)):
        sums.fill(0)
        cell.fill(0)
        for feature in groups[number]:
            own = cells[feature]
            for row in range(len(cell)):
                cell[row] = cell[row] * np.uint16(side) + own[row]
        for row in range(len(cell)):
            at, value = cell[row], residual[row]
            sums[at, 0] += np.float32(1)
            sums[at, 1] += value
            sums[at, 2] += value * value
        for at in range(len(sums)):
            if sums[at, 0]:
                found[number, 0] += sums[at, 1] ** 2 / max(sums[at, 2], floor * sums[at, 0])
                found[number, 1] += 1
    return found


def _ranks(codes: NDArray[np.uint8]) -> NDArray[np.float64]:
    """The middle of each bin, as a share of the rows."""
    counts = np.bincount(codes, minlength=BINS)
    return (np.cumsum(counts) - counts / 2) / len(codes)


def _scores(codes: NDArray, ranks: NDArray, side: int, groups: NDArray, residual: NDArray) -> NDArray:
    """Each group's χ², on a grid of about equal counts, as a standard normal score."""
    tables = np.minimum(side * ranks, side - 1).astype(np.uint8)
    cells = np.array([table.take(own) for table, own in zip(tables, codes[: groups.max() + 1], strict=False)])
    # A cell in which nobody bought has small residuals of one sign, which are no pattern.
    floor, parts = 0.5 * float(residual.var()), pieces(0, len(groups), max(16, 2**21 // len(residual)))
    found = thread_map(lambda part: _chi_squares(cells, side, groups[part], residual, floor), parts)
    chi_square, freedom = np.concatenate(list(found)).T
    return (np.cbrt(chi_square / freedom) - 1 + 2 / 9 / freedom) / np.sqrt(2 / 9 / freedom)


def scan(features: Features, strength: NDArray, residual: NDArray) -> NDArray[np.float64]:
    """How much each feature takes part in a pattern. All zero unless there clearly is one."""
    rows = slice(0, features.size, -(-features.size // SCAN_ROWS))
    residual, order = (
        (residual - residual.mean())[rows].astype(np.float32),
        np.argsort(-strength, kind="stable"),
    )
    # Flags that do nothing alone are left to the search for products.
    chosen = order[(np.arange(len(order)) < SCANNED_IN_PAIRS) | (order >= features.flags)]
    chosen = chosen[: int(np.clip((2 * SCAN_WORK / len(residual)) ** 0.5, SCANNED_IN_PAIRS, _MOST_FEATURES))]
    codes, involved, clear = features.codes[chosen, rows], np.zeros(len(order)), False
    ranks = np.array([_ranks(own) for own in codes])
    for width, side in _GRIDS:
        among = range(min(len(chosen), SCANNED_IN_THREES) if width == 3 else len(chosen))
        groups = np.array(list(combinations(among, width)), np.intp)
        if len(groups) and side**width * _ROWS_PER_CELL <= len(residual) and residual.any():
            scores = _scores(codes, ranks, side, groups, residual)
            clear |= bool(scores.max() > -ndtri(SCAN_FALSE_ALARMS / len(_GRIDS) / len(groups)))
            # Beyond what the best of a feature's own groups would reach by chance.
            excess = np.maximum(scores + ndtri(min(0.1, len(among) / groups.size)), 0) ** 2
            involved += np.bincount(chosen[groups].ravel(), excess.repeat(width), len(order)) / len(
                among
            ) ** (width - 2)
    return clear * involved
