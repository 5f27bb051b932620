"""The design as the learners read it: a feature at a time, in bins, with each fold's rows together."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from ..sample import Sample
from ..simd import SIMD_WIDTH, at_most, first_bit, load, splat
from ..threads import kernel, pieces, thread_map

BINS = 64
_QUANTILE_ROWS = 20_000
_ROWS_PER_BIN = 20
_KNOTS = 200
# Edges evenly spaced in normal scores, so that the tails of a skewed covariate get bins too.
_EDGE_QUANTILES = ndtr(np.linspace(-3, 3, BINS - 1))


@dataclass(frozen=True)
class Features:
    """Rows are in blocks: by arm (control, treated, holdout) and within it by fold."""

    codes: NDArray[np.uint8]  # (features, rows): a flag's value or a number's bin
    numbers: NDArray[np.float32]  # (numbers, rows), with wild values pulled in; these are the last features
    centres: NDArray[np.float32]  # the mean of each flag, and zero for each number
    slots: NDArray[np.intp]  # each row's slot in the sample
    bounds: NDArray[np.intp]  # block (arm, fold) starts at bounds[arm * folds + fold]
    folds: int

    @property
    def flags(self) -> int:
        return len(self.codes) - len(self.numbers)

    @property
    def variances(self) -> NDArray[np.float32]:
        return np.where(np.arange(len(self.codes)) < self.flags, self.centres * (1 - self.centres), 1)

    @property
    def n_control(self) -> int:
        return int(self.bounds[self.folds])

    @property
    def size(self) -> int:
        """The rows that are learned from: all but the holdout."""
        return int(self.bounds[2 * self.folds])

    @property
    def fold(self) -> NDArray[np.intp]:
        return np.repeat(np.arange(3 * self.folds) % self.folds, np.diff(self.bounds))

    def only(self, kept: NDArray[np.bool_]) -> "Features":
        numbers = self.numbers[kept[self.flags :]]
        return replace(self, codes=self.codes[kept], numbers=numbers, centres=self.centres[kept])

    def by_slot(self, values: NDArray) -> NDArray:
        """In the sample's order, from values for all rows or for those that are learned from."""
        placed = np.empty_like(values)
        placed[self.slots[: len(values)]] = values
        return placed

    def block(self, arm: int, fold: int) -> tuple[int, int]:
        return int(self.bounds[arm * self.folds + fold]), int(self.bounds[arm * self.folds + fold + 1])


def _quantiles(values: NDArray, levels: NDArray) -> NDArray:
    """Of each row of values (k, n), from an even sample of the columns."""
    ordered = np.sort(values[:, :: max(1, values.shape[1] // _QUANTILE_ROWS)], axis=1)
    return ordered[:, np.rint(levels * (ordered.shape[1] - 1)).astype(int)]


def tame(values: NDArray, size: int) -> NDArray:
    """Pull in values (k, n) that lie far beyond the tails of the first `size`, so that none steers a fit."""
    tail = min(0.25, max(0.001, 3 / size))
    low, middle, high = _quantiles(values[:, :size], np.array([tail, 0.5, 1 - tail])).T[:, :, None]
    reach = 2 * np.maximum(high - middle, middle - low)
    reach[reach == 0] = np.inf
    return np.clip(values, low - reach, high + reach, out=values)


@kernel
def _place(values: NDArray, edges: NDArray, lasts: NDArray, codes: NDArray) -> None:
    """Count the `edges` below each value: in blocks of sixteen by their `lasts`, then in one block."""
    blocks = load(lasts, 0)
    for row in range(len(values)):
        value = splat(values, values[row])
        first = first_bit(at_most(value, blocks) | 1 << SIMD_WIDTH - 1) * SIMD_WIDTH
        codes[row] = first + first_bit(at_most(value, load(edges, first)) | 1 << SIMD_WIDTH - 1)


def _count_below(values: NDArray[np.float32], cuts: NDArray) -> NDArray[np.uint8]:
    """`np.searchsorted`, several times faster, for up to 255 cuts."""
    edges, codes = np.full(SIMD_WIDTH**2, np.inf, np.float32), np.empty(len(values), np.uint8)
    edges[: len(cuts)] = cuts
    _place(values, edges, edges[SIMD_WIDTH - 1 :: SIMD_WIDTH].copy(), codes)
    return codes


def to_bins(values: NDArray[np.float32], size: int, fine: bool = False) -> NDArray[np.uint8]:
    """Bin each row of values (k, n) by the quantiles of its first `size`.

    `fine` gives up to 256 bins of about equal counts. A targeting rule has a sharp threshold, and whoever
    shares a bin with it stays confounded.
    """
    count = min(256, max(BINS, size // _ROWS_PER_BIN))
    quantiles = _quantiles(values[:, :size], np.arange(1, count) / count if fine else _EDGE_QUANTILES)
    cuts = map(np.unique, quantiles) if fine else quantiles
    return np.array([_count_below(row, own) for row, own in zip(values, cuts, strict=True)], np.uint8)


def standardised(values: NDArray) -> NDArray:
    """All zero if the values are all the same."""
    if not np.ptp(values):
        return np.zeros(len(values))
    return (values - values.mean(dtype=float)) / values.std(dtype=float)


def normal_scores(features: Features, chosen: NDArray) -> NDArray[np.float32]:
    """(rows, chosen): a number by its rank, which takes out its skew, and a flag in about the same spread."""

    def scores(feature: int) -> NDArray:
        if feature < features.flags:
            return 2.0 * (features.codes[feature] - features.centres[feature])
        values = features.numbers[feature - features.flags]
        ordered = np.sort(values[: features.size : max(1, features.size // _QUANTILE_ROWS)])
        knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, _KNOTS).round().astype(int)])
        ranks = (ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) / 2 / len(ordered)
        at_knots = ndtri(ranks).clip(-3.2, 3.2)
        slopes, below = np.r_[np.diff(at_knots) / np.diff(knots), 0], _count_below(values, knots[1:])
        found = at_knots.take(below) + slopes.take(below) * np.maximum(values - knots.take(below), 0)
        return found / (found[: features.size].std() or 1)

    return np.column_stack(list(thread_map(scores, chosen, features.size))).astype(np.float32)


def _deal(sample: Sample, folds: int, seed: int) -> NDArray[np.intp]:
    """A fold for each slot: even within each arm, or whole clusters where there are enough of them."""
    generator = np.random.default_rng([seed, 0])
    arms = [sample.n_control, sample.n_treated, len(sample.design) - sample.size]
    fold = np.concatenate([generator.permutation(count) % folds for count in arms])
    if sample.clusters is None:
        return fold
    by_cluster = (generator.permutation(sample.clusters.max() + 1) % folds)[sample.clusters]
    parts = (by_cluster[: sample.n_control], by_cluster[sample.n_control : sample.size])
    return by_cluster if all(len(np.unique(part)) > 1 for part in parts) else fold


def arrange(sample: Sample, folds: int, seed: int) -> Features:
    """Deal the customers into folds, and lay the features out for learning."""
    design, size = sample.design, sample.size
    arm = np.searchsorted([sample.n_control, size], np.arange(len(design)), side="right")
    block = (arm * folds + _deal(sample, folds, seed)).astype(np.uint8)
    slots = np.argsort(block, kind="stable")
    flags = len(design.shares)
    codes = np.empty((design.width, len(design)), np.uint8)
    numbers = np.empty((design.width - flags, len(design)), np.float32)

    def transpose(piece: slice) -> None:
        part = design.take(slots[piece])
        packed = np.ascontiguousarray(part.flags.T)
        for bit in range(8):
            rows = codes[bit:flags:8, piece]
            np.bitwise_and(packed[: len(rows)] >> bit, 1, out=rows)
        numbers[:, piece] = part.numbers.T

    def bin_numbers(piece: slice) -> None:
        codes[flags:][piece] = to_bins(tame(numbers[piece], size), size)

    list(thread_map(transpose, pieces(0, len(design), 4096), codes.size))
    list(thread_map(bin_numbers, pieces(0, len(numbers), max(1, 2**20 // size)), codes.size))
    centres = np.r_[design.shares, np.zeros(len(numbers))].astype(np.float32)
    bounds = np.r_[0, np.cumsum(np.bincount(block, minlength=3 * folds))]
    return Features(codes, numbers, centres, slots, bounds, folds)
