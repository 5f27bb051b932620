"""One feature that sums up all those that were too weak to get a line of their own.

Each is lost in noise, but hundreds that lean the same way are a strong confounder.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..threads import pieces, thread_map
from .features import Features, to_bins
from .terms import Terms

_ROWS_PER_PIECE = 1024


def with_remainder(features: Features, terms: Terms, residual: NDArray) -> Features:
    """Add the sum of the absent features, each weighted by its slope on the other folds' residuals."""
    absent, residual = terms.absent(features), (residual - residual.mean()).astype(np.float32)

    def rows_of(fold: int, arms: int) -> list[slice]:
        return [piece for arm in range(arms) for piece in pieces(*features.block(arm, fold), _ROWS_PER_PIECE)]

    def moments(fold: int) -> NDArray:
        parts = (absent.evaluate(features, piece) @ residual[piece] for piece in rows_of(fold, 2))
        return sum(parts, np.zeros(len(absent)))

    by_fold = np.array(list(thread_map(moments, range(features.folds), features.codes.size)))
    slopes = ((by_fold.sum(axis=0) - by_fold) / features.variances[absent.lines]).astype(np.float32)
    remainder = np.empty((1, len(features.slots)), np.float32)

    def predict(fold: int) -> None:
        for piece in rows_of(fold, 3):
            remainder[0, piece] = slopes[fold] @ absent.evaluate(features, piece)

    list(thread_map(predict, range(features.folds), features.codes.size))
    remainder /= remainder[:, : features.size].std() or 1
    return replace(
        features,
        codes=np.vstack([features.codes, to_bins(remainder, features.size)]),
        numbers=np.vstack([features.numbers, remainder]),
        centres=np.append(features.centres, np.float32(0)),
    )
