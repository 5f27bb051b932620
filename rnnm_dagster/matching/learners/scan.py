"""A quick scan of the residuals for a pattern of any shape in two or three features at a time."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from ..simd import add_at
from ..threads import kernel, pieces, thread_map
from ..tuning import SCAN_FALSE_ALARMS, SCAN_ROWS, SCAN_WORK, SCANNED_IN_PAIRS, SCANNED_IN_THREES
from .features import BINS, Features

# By the features at a time, the cells along each. A grid is used if its cells average `_ROWS_PER_CELL`.
_GRIDS = {2: (3, 6, 14), 3: (4, 7)}
_GRID_COUNT = sum(map(len, _GRIDS.values()))
_ROWS_PER_CELL = 15
_MOST_FEATURES = 80


@kernel
def _chi_squares(
    cells: NDArray, coarse: NDArray, sides: NDArray, groups: NDArray, residual: NDArray, floor: float
) -> NDArray:
    """(grids, groups, 2): the χ² of the cells' mean residuals, and its degrees of freedom.

    cells: (features, rows), on a grid that is finer than all. coarse: (grids, features, fine cells), where
    each fine cell lies in the grid with that many `sides`.
    """
    found, fine, width = np.zeros((len(sides), len(groups), 2)), coarse.shape[2], groups.shape[1]
    sums, merged = np.empty((fine**width, 4), np.float32), np.empty((sides[-1] ** width, 4), np.float32)
    cell = np.empty(len(residual), np.uint16)
    for number in range(len(groups)):
        sums.fill(0)
        cell.fill(0)
        for feature in groups[number]:
            own = cells[feature]
            for row in range(len(cell)):
                cell[row] = cell[row] * np.uint16(fine) + own[row]
        for row in range(len(cell)):
            value = residual[row]
            add_at(sums, 4 * np.int64(cell[row]), (np.float32(1), value, value * value, value))
        for grid in range(len(sides)):
            merged.fill(0)
            for at in range(len(sums)):
                if sums[at, 0]:
                    rest, into = np.uint32(at), 0
                    for feature in groups[number][::-1]:
                        into = into * sides[grid] + coarse[grid, feature, rest % np.uint32(fine)]
                        rest = np.uint32(rest // np.uint32(fine))
                    add_at(merged, 4 * into, (sums[at, 0], sums[at, 1], sums[at, 2], sums[at, 3]))
            for at in range(sides[grid] ** width):
                if merged[at, 0]:
                    found[grid, number, 0] += merged[at, 1] ** 2 / max(merged[at, 2], floor * merged[at, 0])
                    found[grid, number, 1] += 1
    return found


def _ranks(codes: NDArray[np.uint8]) -> NDArray[np.float64]:
    """The middle of each bin, as a share of the rows."""
    counts = np.bincount(codes, minlength=BINS)
    return (np.cumsum(counts) - counts / 2) / len(codes)


def _scores(codes: NDArray, ranks: NDArray, sides: NDArray, groups: NDArray, residual: NDArray) -> NDArray:
    """(grids, groups): each χ², on a grid of about equal counts, as a standard normal score."""
    tables = np.minimum(np.multiply.outer(sides, ranks), sides[:, None, None] - 1).astype(np.uint8)
    # A bin's fine cell is the number of the grids' edges below it.
    fine = np.pad(np.diff(tables).any(axis=0).cumsum(axis=1, dtype=np.uint8), ((0, 0), (1, 0)))
    coarse = np.zeros((len(sides), len(fine), fine.max() + 1), np.uint8)
    coarse[:, np.arange(len(fine))[:, None], fine] = tables
    cells = np.array([table.take(own) for table, own in zip(fine, codes, strict=True)])
    # A cell in which nobody bought has small residuals of one sign, which are no pattern.
    floor, parts = 0.5 * float(residual.var()), pieces(0, len(groups), max(16, 2**20 // len(residual)))
    found = thread_map(lambda part: _chi_squares(cells, coarse, sides, groups[part], residual, floor), parts)
    chi_square, freedom = np.moveaxis(np.concatenate(list(found), axis=1), 2, 0)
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
    for width, all_sides in _GRIDS.items():
        count = min(len(chosen), SCANNED_IN_THREES) if width == 3 else len(chosen)
        groups = np.array(list(combinations(range(count), width)), np.intp)
        sides = np.array([side for side in all_sides if side**width * _ROWS_PER_CELL <= len(residual)])
        if len(groups) and len(sides) and residual.any():
            scores = _scores(codes[:count], ranks[:count], sides, groups, residual)
            clear |= bool(scores.max() > -ndtri(SCAN_FALSE_ALARMS / _GRID_COUNT / len(groups)))
            # Beyond what the best of a feature's own groups would reach by chance.
            excess = np.sum(np.maximum(scores + ndtri(min(0.1, count / groups.size)), 0) ** 2, axis=0)
            involved += np.bincount(chosen[groups].ravel(), excess.repeat(width), len(order)) / count ** (
                width - 2
            )
    return clear * involved
