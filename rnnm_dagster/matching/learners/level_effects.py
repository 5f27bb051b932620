"""What each store or postcode adds to the outcome, where the other learners missed it."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from ..levels import RARE_BELOW
from ..tuning import CLEAR_Z
from .features import Features

_HINT_Z = 2
# With less of the treatment's variance inside the levels, their effects cannot be told from the campaign's.
_LEAST_WITHIN = 0.7


def _likeness(levels: NDArray, values: NDArray) -> float:
    """How alike the centred values of one level's members are, in standard errors."""
    squares = values**2
    sizes, total, second, fourth = (np.bincount(levels, each) for each in (None, values, squares, squares**2))
    sizes = np.maximum(sizes, 1)
    variance = 2 * np.sum((second**2 - fourth) / sizes**2)
    return float(np.sum((total**2 - second) / sizes) / np.sqrt(variance)) if variance > 1e-12 else 0.0


def _of_column(
    features: Features, codes: NDArray, residual: NDArray, surprise: NDArray
) -> tuple[NDArray, float] | None:
    size, count = features.size, int(codes.max()) + 1
    levels = codes[:size].astype(np.intp)
    if _likeness(levels, residual) < CLEAR_Z:
        return None
    sizes = np.bincount(levels)[levels]
    freedom = np.sum(1 - 1 / sizes)

    def within(values: NDArray) -> NDArray:
        return values - np.bincount(levels, values)[levels] / sizes

    varied = within(surprise)
    if varied @ varied <= _LEAST_WITHIN * freedom * surprise.var():
        return None
    # The model credited the campaign with part of the levels' effects. Comparing within levels gives it back.
    bias = float(varied @ residual / (varied @ varied))
    residual = residual - bias * surprise
    noise, small = np.sum(within(residual) ** 2) / freedom, sizes < RARE_BELOW
    # Shrinking predicts better, but leaves bias where targeting follows levels and the propensity missed it.
    confounds = max(_likeness(levels, surprise), _likeness(levels[small], surprise[small])) > _HINT_Z
    prior = 0.0 if confounds else noise / max(residual.var() - noise, 1e-12)

    cells = codes.astype(np.intp) * features.folds + features.fold
    by_fold = (
        np.bincount(cells[:size], each, count * features.folds).reshape(count, -1)
        for each in (None, residual)
    )
    others, total = ((table.sum(axis=1, keepdims=True) - table).ravel()[cells] for table in by_fold)
    return total / np.maximum(others + prior, 1), abs(bias) * float(np.mean(others[:size] == 0))


def level_effects(
    features: Features, columns: Iterable[NDArray], residual: NDArray, surprise: NDArray
) -> tuple[NDArray, float]:
    """For each row, the mean residual of its levels in the other folds; and the bias that is likely left.

    `columns` hold each row's level. `surprise` is the treatment less its chance. Bias is left by customers
    who are alone in their level, and is taken to be as large for each of them as it was for the others.
    """
    effects, left = np.zeros(len(features.slots)), 0.0
    residual, surprise = residual - residual.mean(), surprise - surprise.mean()
    for codes in columns:
        if found := _of_column(features, codes, residual, surprise):
            effects += found[0]
            residual = residual - found[0][: features.size]
            left += found[1]
    return effects, left
