"""Boosted trees on what the additive model missed, for as long as they help out of fold.

All folds share one binned table and stop together, which most often happens after a few trees. That, and
results that do not depend on the thread count, is why this is not a library call.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ..threads import thread_map
from ..tuning import (
    CLEAR_Z,
    FAST_RATE,
    MAX_BATCHES,
    MAX_COLUMNS,
    MIN_COLUMNS,
    RATE_PER_Z,
    SLOW_RATE,
    TREE_ROWS,
    TREES_PER_BATCH,
)
from .additive import Additive, Target
from .features import Features, to_bins
from .learner import Fit, Task, gain
from .terms import Terms
from .trees import add_tree, grow_tree

_MAX_PRODUCTS = 8
_ADDITIVE_COLUMN = 1


class _Fold:
    """One fold's trees, kept as what they predict."""

    def __init__(
        self, table: NDArray, own: NDArray, index: NDArray, untreated: NDArray, seed: list[int]
    ) -> None:
        self.table, self.index, self.own = table, index, np.flatnonzero(own)
        self.training = np.flatnonzero(~own[: len(index)]).astype(np.uint32)
        self.testing = self.own[self.own < len(index)]
        self.untreated, self.as_untreated = untreated[self.own], table.take(self.own, axis=1)
        self.as_untreated[0] = 0
        self.generator = np.random.default_rng(seed)

    def advance(self, target: Target, bins: NDArray, rate: float) -> None:
        """Add a batch of trees."""
        count, width = len(self.training), len(self.table)
        stride = max(2, min(8, count // TREE_ROWS))
        for _ in range(TREES_PER_BATCH):
            picks = np.arange(0, count, stride)
            rows = self.training[
                np.minimum(picks + self.generator.integers(stride, size=len(picks)), count - 1)
            ]
            columns = np.r_[0, 1 + self.generator.permutation(width - 1)[: max(MIN_COLUMNS, width // 2)]]
            mean = target.mean(self.index[rows])
            hessian = np.maximum(mean * (1 - mean), 1e-6) if target.binary else np.ones_like(mean)
            gradient = (target.values[rows] - mean).astype(np.float32)
            *splits, steps = grow_tree(self.table, bins, rows, columns.astype(np.uint32), gradient, hessian)
            tree = (*splits, rate * steps)
            add_tree(self.table, *tree, self.index)
            add_tree(self.as_untreated, *tree, self.untreated)


def _table(
    features: Features, target: Target, model: Additive, hints: Sequence[NDArray]
) -> NDArray[np.uint8]:
    """(columns, rows) of bins: the treatment, what trees build slowly, and the strongest features."""
    products = Terms(np.empty(0, np.intp), products=model.terms.products[:_MAX_PRODUCTS])
    built = [model.untreated, *hints, *products.evaluate(features, slice(0, len(features.slots)))]
    chosen = np.sort(np.argsort(-model.strength, kind="stable")[: MAX_COLUMNS - 1 - len(built)])
    flags, numbers = np.split(chosen, [np.searchsorted(chosen, features.flags)])
    continuous = [*built, *(features.numbers[number] for number in numbers - features.flags)]
    treatment = np.zeros(len(features.slots), np.uint8)
    treatment[features.n_control : features.size] = target.by_arm
    binned = thread_map(
        lambda column: to_bins(column.astype(np.float32)[None], features.size, fine=True)[0],
        continuous,
        features.codes.size,
    )
    return np.array([treatment, *binned, *(features.codes[flag] for flag in flags)])


def _in_sample(target: Target, indices: NDArray) -> NDArray:
    return np.empty(0) if target.by_arm else indices.mean(axis=0)


def _ensemble(
    features: Features, target: Target, table: NDArray, start: Fit, indices: NDArray, seed: int
) -> Fit:
    """Add trees to `start`, and to its `indices` (folds, rows) in place."""
    fold_of, bins = features.fold, table.max(axis=1).astype(np.uint32) + 1
    folds = [
        _Fold(table, fold_of == number, index, start.untreated, [seed, 1, number])
        for number, index in enumerate(indices)
    ]
    fastest = min(FAST_RATE, SLOW_RATE * (features.size / TREE_ROWS) ** 0.5)
    kept, count, least, rate = start, 0, target.losses(start.observed), SLOW_RATE
    for trees in TREES_PER_BATCH * np.arange(1, MAX_BATCHES + 1):
        list(
            thread_map(
                partial(_Fold.advance, target=target, bins=bins, rate=rate), folds, features.codes.size
            )
        )
        observed, untreated = np.empty(features.size), np.empty(len(fold_of))
        for fold in folds:
            observed[fold.testing], untreated[fold.own] = fold.index[fold.testing], fold.untreated
        losses = target.losses(observed)
        gained = gain(least, losses)
        rate = max(min(RATE_PER_Z * gained, fastest), SLOW_RATE)
        if gained > 0.5:
            kept, count, least = Fit(observed, untreated, _in_sample(target, indices)), int(trees), losses
        elif not count or trees > count + TREES_PER_BATCH:
            break
    return kept._replace(parts=(*kept.parts, f"{count} trees"))


def _blend(target: Target, first: Fit, second: Fit) -> Fit:
    shares = np.linspace(0, 1, 6)
    losses = [target.losses(first.observed + share * (second.observed - first.observed)) for share in shares]
    share = shares[np.argmin(np.sum(losses, axis=1))]
    observed, untreated, in_sample = (a + share * (b - a) for a, b in zip(first[:3], second[:3], strict=True))
    return Fit(observed, untreated, in_sample, (*first.parts, f"{share:.0%} {second.parts[0]} alone"), True)


def boost(task: Task, fit: Fit) -> Fit:
    """The additive model with trees added or, where they matter, a blend of that and of trees alone.

    A rule such as "recent, frequent and not new" takes a few trees by itself, and hundreds once smooth curves
    have been fitted across its edges.

    With the propensity as a hint, the trees mend the outcome model where its errors would turn into bias
    (Hahn, Murray and Carvalho 2020).
    """
    features, target, seed = task.features, task.target, task.seed
    table, indices = (
        _table(features, target, task.additive, task.hints),
        task.additive.in_every_fold(features),
    )
    additive = fit._replace(in_sample=_in_sample(target, indices))
    mended = _ensemble(features, target, table, additive, indices, seed)
    if gain(target.losses(additive.observed), target.losses(mended.observed)) < CLEAR_Z:
        if target.by_arm:
            return mended
        # In sample, trees that barely help would mostly memorise the smaller arm.
        return mended._replace(in_sample=additive.in_sample + mended.observed - additive.observed)
    table[_ADDITIVE_COLUMN], indices[:] = 0, target.level
    level = np.full(len(features.slots), target.level)
    flat = Fit(level[: features.size], level, level[: len(additive.in_sample)])
    return _blend(target, mended, _ensemble(features, target, table, flat, indices, seed))
