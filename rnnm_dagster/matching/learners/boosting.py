"""Boosted trees on what the additive model missed, for as long as they help out of fold.

All folds share one binned table and stop together, which most often happens after a few trees. That, and
results that do not depend on the thread count, is why this is not a library call.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ..exponential import exp
from ..threads import inlined, kernel, thread_map
from ..tuning import (
    CATCHING_UP,
    CLEAR_Z,
    FAST_RATE,
    MAX_BATCHES,
    MAX_COLUMNS,
    MIN_COLUMNS,
    RATE_PER_Z,
    SLOW_RATE,
    TREE_ROWS,
    TREES_PER_BATCH,
    WORSE,
)
from .additive import Additive, Target
from .features import Features, to_bins
from .learner import Fit, Task, gain
from .terms import Terms
from .trees import GROUP, add_tree, grow_tree

_MAX_PRODUCTS = 8
_ADDITIVE_COLUMN = 1


@inlined
def _gradients(
    training: NDArray, offsets: NDArray, stride: int, values: NDArray, binary: bool, index: NDArray
) -> tuple[NDArray[np.uint32], NDArray[np.float32]]:
    """Pick a row from each `stride` of the training rows, and give its gradient and hessian."""
    rows, both = np.empty(len(offsets), np.uint32), np.empty((2, len(offsets)), np.float32)
    for pick in range(len(rows)):
        row = rows[pick] = training[np.uint64(min(pick * stride + offsets[pick], len(training) - 1))]
        both[0, pick], both[1, pick] = values[row], index[row]
    for pick in range(len(rows)):
        mean, hessian = both[1, pick], np.float32(1)
        if binary:
            mean = np.float32(1) / (np.float32(1) + exp(-mean))
            hessian = max(mean - mean * mean, np.float32(1e-6))
        both[0, pick], both[1, pick] = both[0, pick] - mean, hessian
    return rows, both


@kernel
def _add_trees(
    codes: NDArray,
    bins: NDArray,
    training: NDArray,
    offsets: NDArray,
    stride: int,
    columns: NDArray,
    values: NDArray,
    binary: bool,
    rate: float,
    index: NDArray,
    as_untreated: NDArray,
    untreated: NDArray,
) -> None:
    """A whole batch in one call, since threads that return to Python often spend their time on the GIL."""
    for tree in range(len(offsets)):
        rows, both = _gradients(training, offsets[tree], stride, values, binary, index)
        splits, steps = grow_tree(codes, bins, rows, columns[tree], both)
        add_tree(codes, splits, steps, rate, index)
        add_tree(as_untreated, splits, steps, rate, untreated)


class _Fold:
    """One fold's trees, kept as what they predict."""

    def __init__(
        self, codes: NDArray, bins: NDArray, own: NDArray, index: NDArray, untreated: NDArray, seed: list[int]
    ) -> None:
        self.codes, self.bins, self.index, self.own = codes, bins, index, np.flatnonzero(own)
        self.training = np.flatnonzero(~own[: len(index)]).astype(np.uint32)
        self.testing = self.own[self.own < len(index)]
        self.untreated, self.as_untreated = (
            untreated[self.own].astype(np.float32),
            codes.take(self.own, axis=1),
        )
        self.as_untreated[0] = 0
        self.generator = np.random.default_rng(seed)

    def _columns(self) -> NDArray[np.intp]:
        """(trees, columns), in whole groups. The treatment always takes part, and fills the last group."""
        width = len(self.codes)
        used = GROUP * -(-min(width, max(MIN_COLUMNS, width // 2)) // GROUP)
        shuffled = np.argsort(self.generator.random((TREES_PER_BATCH, width)) * (np.arange(width) > 0))
        columns = np.zeros((TREES_PER_BATCH, used), np.intp)
        columns[:, :width] = np.sort(shuffled[:, :used])
        return columns

    def advance(self, target: Target, rate: float) -> None:
        """Add a batch of trees."""
        count = len(self.training)
        stride = max(2, min(8, count // TREE_ROWS))
        offsets = self.generator.integers(stride, size=(TREES_PER_BATCH, -(-count // stride)), dtype=np.uint8)
        sample = (self.codes, self.bins, self.training, offsets, stride, self._columns())
        _add_trees(*sample, target.values, target.binary, rate, self.index, self.as_untreated, self.untreated)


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


def _outpaced(task: Task, before: NDArray, after: NDArray) -> bool:
    """Whether a batch that went from `before` to `after` is too slow to catch up with the kernel."""
    if task.smoothed is None:
        return False
    target = task.target
    earlier, now, kernel_error = (
        np.sum((target.values - means) ** 2)
        for means in (target.mean(before), target.mean(after), task.smoothed.observed)
    )
    return bool(now - kernel_error > CATCHING_UP * max(earlier - now, 0))


def _ensemble(task: Task, codes: NDArray, start: Fit, indices: NDArray) -> Fit:
    """Add trees to `start`, and to its `indices` (folds, rows) in place."""
    features, target = task.features, task.target
    fold_of, bins = features.fold, codes.max(axis=1).astype(np.int64) + 1
    folds = [
        _Fold(codes, bins, fold_of == number, index, start.untreated, [task.seed, 1, number])
        for number, index in enumerate(indices)
    ]
    fastest = min(FAST_RATE, SLOW_RATE * (features.size / TREE_ROWS) ** 0.5)
    kept, count, least, rate = start, 0, target.losses(start.observed), SLOW_RATE
    for trees in TREES_PER_BATCH * np.arange(1, MAX_BATCHES + 1):
        list(thread_map(partial(_Fold.advance, target=target, rate=rate), folds, 16 * codes.size))
        observed, untreated = np.empty(features.size), np.empty(len(fold_of))
        for fold in folds:
            observed[fold.testing], untreated[fold.own] = fold.index[fold.testing], fold.untreated
        losses = target.losses(observed)
        gained = gain(least, losses)
        rate = max(min(RATE_PER_Z * gained, fastest), SLOW_RATE)
        outpaced = _outpaced(task, kept.observed, observed)
        if gained > 0.5:
            kept, count, least = Fit(observed, untreated, _in_sample(target, indices)), int(trees), losses
        if outpaced or gained < WORSE or not count or trees > count + TREES_PER_BATCH:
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
    features, target = task.features, task.target
    table, indices = (
        _table(features, target, task.additive, task.hints),
        task.additive.in_every_fold(features),
    )
    additive = fit._replace(in_sample=_in_sample(target, indices))
    mended = _ensemble(task, table, additive, indices)
    if gain(target.losses(additive.observed), target.losses(mended.observed)) < CLEAR_Z:
        if target.by_arm:
            return mended
        # In sample, trees that barely help would mostly memorise the smaller arm.
        return mended._replace(in_sample=additive.in_sample + mended.observed - additive.observed)
    table[_ADDITIVE_COLUMN], indices[:] = 0, target.level
    level = np.full(len(features.slots), target.level)
    flat = Fit(level[: features.size], level, level[: len(additive.in_sample)])
    return _blend(target, mended, _ensemble(task, table, flat, indices))
