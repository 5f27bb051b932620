"""The bias from a pattern that both scores missed, and its removal.

A doubly robust estimate's bias is the covariance of the two scores' errors. Each customer's signed weight
stands for the one, and their neighbours' mean residual for the other: a second-order influence function
(Robins, Li, Tchetgen and van der Vaart 2008). Adding that mean to the prediction takes the bias off.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..pairing import SCORE_TIE_TOLERANCE, Space, pair_up
from ..threads import thread_map
from ..tuning import LEFT_BY_LEARNERS, LEFT_BY_NEIGHBOURS, MOST_UNSEEN, REMAINDER_NEIGHBOURS
from ..variance import signed_shares
from .features import Features

# Shorter axes of the metric hardly change who is near, and slow the search.
_SHORTEST_AXIS, _MOST_AXES = 0.1, 5
_HIGHEST_LOGIT = 3


class Missed(NamedTuple):
    """Of the bias that the additive model would leave: what was removed, and the likely size of the rest."""

    removed: float = 0.0
    left: float = 0.0


def neighbours_residual(features: Features, points: NDArray, residual: NDArray) -> NDArray[np.float64]:
    """For each row, the mean residual of its nearest rows in the other folds."""
    points = points - points[: features.size].mean(axis=0)
    learned_from = points[: features.size]
    lengths, axes = np.linalg.eigh(learned_from.T.astype(float) @ learned_from)
    long = np.flatnonzero(lengths >= _SHORTEST_AXIS**2 * lengths[-1])[-_MOST_AXES:]
    points, fold_of, near = points @ axes[:, long].astype(np.float32), features.fold, np.empty(len(points))

    def search(fold: int) -> None:
        others, own = np.flatnonzero(fold_of[: features.size] != fold), np.flatnonzero(fold_of == fold)
        space = Space(points[np.r_[others, own]], REMAINDER_NEIGHBOURS, SCORE_TIE_TOLERANCE)
        matched = pair_up(space, len(others), slice(len(others), None), values=[residual[others]])
        near[own] = matched.sums[:, 0] / matched.found

    list(thread_map(search, range(features.folds)))
    return near


def missed_pattern(
    features: Features, spaces: list[NDArray], residual: NDArray, learned: NDArray, propensity: NDArray
) -> tuple[NDArray[np.float64], Missed]:
    """What to add to each row's prediction, and the biases that were removed.

    spaces: in which to look for neighbours, in turn.
    learned: what the trees and the kernel added to the additive model's prediction. propensity: logits.
    """
    n_control, size = features.n_control, features.size
    odds = np.exp(np.minimum(propensity[:n_control], _HIGHEST_LOGIT))
    shares = signed_shares(np.r_[odds, np.ones(size - n_control)], n_control)
    residual, added = residual - residual.mean(), np.zeros(len(learned))
    for points in spaces:
        near = neighbours_residual(features, points, residual - added[:size])
        bias, noise = shares @ near[:size], shares**2 @ near[:size] ** 2
        # In full where the bias is clear, and not at all where it is within its own noise.
        if bias**2 > noise:
            added += (1 - noise / bias**2) * near
    by_learners, by_neighbours = shares @ learned[:size], shares @ added[:size]
    unseen = min(LEFT_BY_LEARNERS * abs(by_learners), MOST_UNSEEN * np.linalg.norm(shares * residual))
    left = np.hypot(unseen, LEFT_BY_NEIGHBOURS * by_neighbours)
    return added, Missed(float(by_learners + by_neighbours), float(left))
