"""Kernel ridge regression in a learned metric, for outcomes with a pattern that is not additive.

Trees cut along one column at a time, so they need a great many rows for a ratio or a round pocket.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh_tridiagonal
from scipy.linalg.lapack import dsytrd

from ..threads import pieces, thread_map
from ..tuning import (
    KERNEL_CENTRES,
    KERNEL_FEATURES,
    KERNEL_ROWS,
    METRIC_CENTRES,
    METRIC_ROWS,
)
from .features import Features, normal_scores, standardised
from .learner import Fit, Smoothed, Task, stacked
from .metric import ROWS_PER_PIECE, Bumps, basis, learn_metric

_ROWS_PER_CENTRE = 5
# Of `_lines`, those that are zero for an untreated customer.
_EFFECT_LINES = 2


def _lines(task: Task, inputs: NDArray) -> NDArray[np.float32]:
    """What is fitted beside the bumps, and last the target. The larger a column, the less it is shrunk."""
    features, target = task.features, task.target
    treated, lines = slice(features.n_control, features.size), np.zeros((len(inputs), 5), np.float32)
    effects = target.mean(task.additive.observed[treated]) - target.mean(task.additive.untreated[treated])
    lines[treated, 0] = 9
    lines[treated, 1] = 0.5 * standardised(effects) * (effects.std() > 1e-6)
    additive, compared = target.mean(task.additive.untreated), slice(features.size)
    lines[:, 2], lines[:, 3] = 3, 3 * (additive - additive[compared].mean()) / (additive[compared].std() or 1)
    lines[: features.size, 4] = target.values - target.values.mean()
    return np.hstack([lines[:, :-1], 0.3 * inputs, lines[:, -1:]])


def _best_ridge(gram: NDArray, rows: int) -> float:
    """By generalised cross-validation, from the cross-products of the terms and the target."""
    # Made tridiagonal from the target on, so that its products with the terms all lie on their first axis.
    _, diagonal, beside, _, _ = dsytrd(gram[::-1, ::-1], lower=True, lwork=32 * len(gram))
    sizes, axes = eigh_tridiagonal(diagonal[1:], beside[1:])
    sizes, ridges = np.maximum(sizes, 0), sizes[-1] * np.logspace(-8, -2, 19)[:, None]
    explained = np.sum((beside[0] * axes[0]) ** 2 * (sizes + 2 * ridges) / (sizes + ridges) ** 2, axis=1)
    spent = np.sum(sizes / (sizes + ridges), axis=1) / rows
    return float(ridges[np.argmin(np.maximum(gram[-1, -1] - explained, 0) / (1 - spent) ** 2), 0])


def _cross_fit(features: Features, points: NDArray, lines: NDArray, order: NDArray) -> NDArray:
    """(2, rows): out of fold, in each row's own arm and as if untreated."""
    centres = points[order[: min(KERNEL_CENTRES, len(order) // _ROWS_PER_CENTRE)]]
    fold_of, both = features.fold, np.empty((2, len(points)))

    def products(fold: int) -> NDArray:
        rows, total = order[fold_of[order] == fold], np.zeros((len(centres) + lines.shape[1],) * 2)
        for piece in pieces(0, len(rows), ROWS_PER_PIECE):
            block = basis(points[rows[piece]], centres, lines[rows[piece]])
            total += block @ block.T
        return total

    grams = np.array(list(thread_map(products, range(features.folds))))
    total = grams.sum(axis=0)
    ridge = _best_ridge(total, len(order))

    def predict(fold: int) -> None:
        gram = total - grams[fold]
        slopes = np.linalg.solve(gram[:-1, :-1] + ridge * np.eye(len(gram) - 1), gram[-1, :-1])
        for arm in range(3):
            for piece in pieces(*features.block(arm, fold), ROWS_PER_PIECE):
                both[:, piece] = slopes.astype(np.float32) @ basis(points[piece], centres, lines[piece, :-1])
                both[1, piece] -= lines[piece, :_EFFECT_LINES] @ slopes[len(centres) :][:_EFFECT_LINES]

    list(thread_map(predict, range(features.folds)))
    return both


def fit_kernel(task: Task) -> Smoothed | None:
    """None if it finds nothing, and for the propensity, where it removes no more bias than trees do."""
    features, target, strength = task.features, task.target, task.additive.strength
    if not (target.by_arm and strength.any()):
        return None
    # A feature counts by the patterns that it is in, and a little by what it does alone.
    shares = (
        task.pattern / (task.pattern.sum() or 1) + 0.1 * np.sqrt(strength) / np.sqrt(strength).sum() + 1e-9
    )
    kept = np.argsort(-shares, kind="stable")[:KERNEL_FEATURES]
    inputs = normal_scores(features, kept)
    lines = _lines(task, inputs)
    order = np.random.default_rng([task.seed, 2]).permutation(features.size)[:KERNEL_ROWS]
    some = order[:METRIC_ROWS]
    bumps = Bumps(
        inputs[some],
        lines[some],
        min(METRIC_CENTRES, len(some) // _ROWS_PER_CENTRE),
        shares[kept] / shares[kept].sum(),
    )
    if (metric := learn_metric(bumps)) is None:
        return None
    points = inputs @ metric
    observed, untreated = _cross_fit(features, points, lines, order) + target.values.mean()
    return Smoothed(observed[: features.size], untreated, points)


def smooth(task: Task, fit: Fit) -> Fit:
    """Blend in the kernel's fit, if a scan or the trees show a pattern for it to learn."""
    found = fit_kernel(task) if fit.irregular and not task.pattern.any() else task.smoothed
    if found is None:
        return fit
    return stacked(task.target, fit, found.observed, found.untreated, "kernel")._replace(points=found.points)
