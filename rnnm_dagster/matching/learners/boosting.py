"""Boosted trees on what the additive model missed, for as long as they help out of fold.

All folds share one binned table and stop together, which most often happens after a few trees. That, and
results that do not depend on the thread count, is why this is not a library call.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..threads import kernel, pieces, thread_map
from .additive import Additive, Target
from .features import BINS, Features, to_bins
from .terms import Terms

_DEPTH = 4
_RATE = 0.1
_MAX_COLUMNS = 64
_MAX_PRODUCTS = 8
_TREES_PER_BATCH = 8
_MAX_BATCHES = 30
_MIN_LEAF_ROWS = 10
_MIN_SAMPLE_ROWS = 16_000


@kernel
def _grow_tree(table: NDArray, rows: NDArray, columns: NDArray, pull: NDArray, mass: NDArray) -> tuple:
    """Node i splits into 2i and 2i + 1. Returns each node's column and cut, and each leaf's step."""
    leaves = 1 << _DEPTH
    column_of, cut_of = np.zeros(leaves, np.uint64), np.full(leaves, BINS, np.uint64)
    node = np.ones(len(rows), np.uint64)
    floor = _MIN_LEAF_ROWS * mass.mean()
    sums = np.zeros((leaves, len(columns), BINS, 2), np.float32)
    for depth in range(_DEPTH):
        for place in range(len(rows)):
            # A left child's sums are its parent's less its sibling's.
            if node[place] & np.uint64(1):
                for column in range(len(columns)):
                    code = table[rows[place], columns[column]]
                    sums[node[place], column, code, 0] += pull[place]
                    sums[node[place], column, code, 1] += mass[place]
        for parent in range(1 << depth, 2 << depth):
            if parent % 2 == 0:
                own, above, sibling = (
                    sums[parent].ravel(),
                    sums[parent // 2].ravel(),
                    sums[parent + 1].ravel(),
                )
                for cell in range(len(own)):
                    own[cell] = above[cell] - sibling[cell]
            all_pull, all_mass = sums[parent, 0, :, 0].sum(), sums[parent, 0, :, 1].sum()
            best = all_pull**2 / (all_mass + floor)
            for column in range(len(columns)):
                left_pull = left_mass = 0.0
                for code in range(BINS - 1):
                    left_pull += sums[parent, column, code, 0]
                    left_mass += sums[parent, column, code, 1]
                    if all_mass - left_mass < floor:
                        break
                    gain = left_pull**2 / (left_mass + floor)
                    gain += (all_pull - left_pull) ** 2 / (all_mass - left_mass + floor)
                    if gain > best and left_mass >= floor:
                        best, column_of[parent], cut_of[parent] = gain, columns[column], code
        for place in range(len(rows)):
            at = node[place]
            node[place] = at + at + np.uint64(table[rows[place], column_of[at]] > cut_of[at])
    leaf_pull, leaf_mass = np.zeros(2 * leaves), np.full(2 * leaves, floor)
    for place in range(len(rows)):
        leaf_pull[node[place]] += pull[place]
        leaf_mass[node[place]] += mass[place]
    return column_of, cut_of, _RATE * leaf_pull / leaf_mass


@kernel
def _add_tree(table: NDArray, column_of: NDArray, cut_of: NDArray, steps: NDArray, index: NDArray) -> None:
    for row in range(len(index)):
        at = np.uint64(1)
        for _ in range(_DEPTH):
            at = at + at + np.uint64(table[row, column_of[at]] > cut_of[at])
        index[row] += steps[at]


class _Fold:
    """One fold's trees, kept as what they predict."""

    def __init__(
        self, table: NDArray, own: NDArray, index: NDArray, untreated: NDArray, seed: list[int]
    ) -> None:
        self.table, self.index, self.untreated = table, index, untreated[own]
        self.training = np.flatnonzero(~own[: len(index)]).astype(np.uint32)
        self.testing = np.flatnonzero(own[: len(index)])
        self.as_untreated = table[own]
        self.as_untreated[:, 0] = 0
        self.generator = np.random.default_rng(seed)

    def advance(self, target: Target) -> NDArray:
        """Add a batch of trees, and return the predictions for the fold's own rows."""
        count, width = len(self.training), self.table.shape[1]
        stride = max(2, min(8, count // _MIN_SAMPLE_ROWS))
        for _ in range(_TREES_PER_BATCH):
            picks = np.arange(0, count, stride)
            rows = self.training[
                np.minimum(picks + self.generator.integers(stride, size=len(picks)), count - 1)
            ]
            columns = np.r_[0, 1 + self.generator.permutation(width - 1)[: max(8, width // 2)]]
            mean = target.mean(self.index[rows])
            mass = np.maximum(mean * (1 - mean), 1e-6) if target.binary else np.ones_like(mean)
            pull = (target.values[rows] - mean).astype(np.float32)
            tree = _grow_tree(self.table, rows, columns.astype(np.uint32), pull, mass)
            _add_tree(self.table, *tree, self.index)
            _add_tree(self.as_untreated, *tree, self.untreated)
        return self.index[self.testing]


def _table(
    features: Features, target: Target, model: Additive, hints: Sequence[NDArray]
) -> NDArray[np.uint8]:
    """(rows, columns) of bins: the treatment, what trees build slowly, and the strongest features."""
    products = Terms(np.empty(0, np.intp), products=model.terms.products[:_MAX_PRODUCTS])
    built = [model.untreated, *hints, *products.evaluate(features, slice(0, len(features.slots)))]
    bins = to_bins(np.array(built, np.float32), features.size)
    chosen = np.sort(np.argsort(-model.strength, kind="stable")[: _MAX_COLUMNS - 1 - len(bins)])
    table = np.zeros((len(features.slots), 1 + len(bins) + len(chosen)), np.uint8)
    table[features.n_control : features.size, 0] = target.by_arm
    for piece in pieces(0, len(table), 8192):
        table[piece, 1:] = np.vstack([bins[:, piece], features.codes[chosen, piece]]).T
    return table


def boost(
    features: Features, target: Target, model: Additive, hints: Sequence[NDArray], seed: int
) -> tuple[NDArray, NDArray, int]:
    """The model's `observed` and `untreated` with the trees added, and the number of trees.

    `hints` are more columns to split on. With the propensity as one, the trees mend the outcome model where
    its errors would turn into bias (Hahn, Murray and Carvalho 2020).
    """
    table = _table(features, target, model, hints)
    fold_of = features.fold
    folds = [
        _Fold(table, fold_of == number, index, model.untreated, [seed, 1, number])
        for number, index in enumerate(model.in_every_fold(features))
    ]

    kept, untreated, trees = model.observed, model.untreated.copy(), 0
    least = target.losses(kept)
    for batch in range(1, _MAX_BATCHES + 1):
        observed = np.empty(features.size)
        for fold, index in zip(folds, thread_map(lambda fold: fold.advance(target), folds), strict=True):
            observed[fold.testing] = index
        losses = target.losses(observed)
        gains = least - losses
        if gains.mean() > 0.5 * gains.std() / np.sqrt(len(gains)):
            kept, least, trees = observed, losses, batch * _TREES_PER_BATCH
            for number, fold in enumerate(folds):
                untreated[fold_of == number] = fold.untreated
        elif not trees or batch * _TREES_PER_BATCH > trees + _TREES_PER_BATCH:
            break
    return kept, untreated, trees
