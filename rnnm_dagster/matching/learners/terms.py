"""The terms of an additive model, and the search for terms that it lacks."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, erfc

from ..threads import kernel, pieces, thread_map
from ..tuning import (
    CURVES_PER_FEATURE,
    FALSE_ALARMS,
    LIKELY_FACTORS,
    MAX_CURVED,
    MAX_LINES,
    MAX_PRODUCTS,
    PRODUCT_WORK,
)
from .features import BINS, Features


@dataclass(frozen=True)
class Terms:
    """Straight lines, then curves (a value for each bin of a feature), then products of two features."""

    lines: NDArray[np.intp]
    curved: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))
    curves: NDArray[np.float32] = field(default_factory=lambda: np.empty((0, BINS), np.float32))
    products: NDArray[np.intp] = field(default_factory=lambda: np.empty((0, 2), np.intp))

    def __len__(self) -> int:
        return len(self.lines) + len(self.curved) + len(self.products)

    @property
    def kinds(self) -> NDArray[np.intp]:
        return np.repeat(np.arange(3), [len(self.lines), len(self.curved), len(self.products)])

    def absent(self, features: Features) -> "Terms":
        """Lines for the features that have none here."""
        return Terms(np.setdiff1d(np.arange(len(features.codes)), self.lines))

    def strength(self, features: Features, of_terms: NDArray) -> NDArray:
        """Add up a figure for each term into one for each feature."""
        pairs = of_terms[len(self) - len(self.products) :]
        owners = np.concatenate([self.lines, self.curved, *self.products.T])
        return np.bincount(owners, np.r_[of_terms, pairs], len(features.codes))

    def evaluate(self, features: Features, piece: slice, spare: int = 0) -> NDArray[np.float32]:
        """The terms' values (terms + spare, rows), with the spare ones left unset."""
        out = np.empty((len(self) + spare, piece.stop - piece.start), np.float32)
        source = (features.codes, features.numbers, features.centres)
        _evaluate(*source, piece.start, self.lines, self.curved, self.curves, self.products, out)
        return out


@kernel
def _line(codes: NDArray, numbers: NDArray, centres: NDArray, feature: int, start: int, out: NDArray) -> None:
    number = feature - (len(codes) - len(numbers))
    if number < 0:
        flag, centre = codes[feature, start : start + len(out)], centres[feature]
        for row in range(len(out)):
            out[row] = np.float32(flag[row]) - centre
    else:
        values = numbers[number, start : start + len(out)]
        for row in range(len(out)):
            out[row] = values[row]


@kernel
def _evaluate(
    codes: NDArray,
    numbers: NDArray,
    centres: NDArray,
    start: int,
    lines: NDArray,
    curved: NDArray,
    curves: NDArray,
    products: NDArray,
    out: NDArray,
) -> None:
    count = out.shape[1]
    for term in range(len(lines)):
        _line(codes, numbers, centres, lines[term], start, out[term])
    for term in range(len(curved)):
        bins, values = codes[curved[term], start : start + count], out[len(lines) + term]
        for row in range(count):
            values[row] = curves[term, bins[row]]
    factor = np.empty(count, np.float32)
    for term in range(len(products)):
        values = out[len(lines) + len(curved) + term]
        _line(codes, numbers, centres, products[term, 0], start, values)
        _line(codes, numbers, centres, products[term, 1], start, factor)
        for row in range(count):
            values[row] *= factor[row]


@kernel
def _bin_sums(bins: NDArray, values: NDArray, residual: NDArray) -> NDArray:
    """For each feature and bin: rows, and the sums of the feature, the residual and its square."""
    sums = np.zeros((len(bins), BINS, 4))
    for feature in range(len(bins)):
        for row in range(len(residual)):
            code = bins[feature, row]
            sums[feature, code, 0] += 1.0
            sums[feature, code, 1] += values[feature, row]
            sums[feature, code, 2] += residual[row]
            sums[feature, code, 3] += residual[row] ** 2
    return sums


def _clearest(chances: NDArray, most: int) -> NDArray[np.intp]:
    """The candidates that stand out from noise, clearest first."""
    order = np.argsort(chances, kind="stable")[:most]
    return order[chances[order] < FALSE_ALARMS / max(1, len(chances))]


def _chance(squared_sum: NDArray, variance: NDArray) -> NDArray:
    return erfc(
        np.sqrt(np.divide(squared_sum, 2 * variance, out=np.zeros_like(variance), where=variance > 0))
    )


def _add_lines(terms: Terms, features: Features, residual: NDArray) -> Terms:
    absent = terms.absent(features)
    if not len(absent):
        return terms

    def sums(piece: slice) -> NDArray:
        values = absent.evaluate(features, piece)
        return np.array([values @ residual[piece], np.square(values, out=values) @ residual[piece] ** 2])

    total, variance = np.sum(
        list(thread_map(sums, pieces(0, features.size, 1024), features.codes.size)), axis=0, dtype=float
    )
    found = _clearest(_chance(total**2, variance), MAX_LINES - len(terms.lines))
    return replace(terms, lines=np.r_[terms.lines, absent.lines[found]])


def _add_curves(terms: Terms, features: Features, residual: NDArray) -> Terms:
    """Cosines of the bin number, made orthonormal to each other and to the line, for features that bend."""
    if not len(features.numbers):
        return terms
    bins = features.codes[features.flags :]
    groups = pieces(0, len(bins), max(1, 2**20 // features.size))
    sums = np.concatenate(
        list(
            thread_map(
                lambda g: _bin_sums(bins[g], features.numbers[g], residual), groups, features.codes.size
            )
        )
    )
    rows, totals, residuals, squares = np.moveaxis(sums, 2, 0)
    share = rows / features.size
    position = (np.cumsum(rows > 0, axis=1) - 0.5) / np.count_nonzero(rows, axis=1)[:, None]
    waves = [np.cos(np.pi * order * position) for order in (2, 3, 1, *range(4, CURVES_PER_FEATURE + 1))]
    basis = np.stack([np.ones_like(share), totals / np.maximum(rows, 1), *waves], axis=1)
    for term in range(basis.shape[1]):
        earlier, current = basis[:, :term], basis[:, term]
        current -= np.einsum("ft,ftb->fb", np.einsum("ftb,fb->ft", earlier, current * share), earlier)
        norm = np.sqrt(np.sum(share * current**2, axis=1, keepdims=True))
        current *= np.divide(1, norm, out=np.zeros_like(norm), where=norm > 1e-4)
    curves = basis[:, 2:]

    variance = np.einsum("ftb,fb->ft", curves**2, squares)
    evidence = np.einsum("ftb,fb->ft", curves, residuals) ** 2 / np.maximum(variance, 1e-300)
    tests = [chdtrc(count, evidence[:, :count].sum(axis=1)) for count in (1, 3, CURVES_PER_FEATURE)]
    chances = 2 * np.min(tests, axis=0)
    already = np.unique(terms.curved) - features.flags
    chances[already] = 1
    found = _clearest(chances, MAX_CURVED - len(already))
    number, wave = np.nonzero(curves[found].any(axis=2))
    return replace(
        terms,
        curved=np.r_[terms.curved, features.flags + found[number]],
        curves=np.vstack([terms.curves, curves[found][number, wave]], dtype=np.float32),
    )


def _add_products(terms: Terms, features: Features, residual: NDArray, strength: NDArray) -> Terms:
    count = max(LIKELY_FACTORS, min(256, int((2 * PRODUCT_WORK / features.size) ** 0.5)))
    strongest = Terms(np.argsort(-strength, kind="stable")[:count])

    def sums(piece: slice) -> NDArray:
        values = strongest.evaluate(features, piece)
        weighted = values * residual[piece]
        total = weighted @ values.T
        weighted *= values  # times its own transpose, which takes half the work
        return np.array([total, weighted @ weighted.T])

    total, variance = np.sum(
        list(thread_map(sums, pieces(0, features.size, 2048), features.codes.size)), axis=0, dtype=float
    )
    first, second = np.triu_indices(len(strongest), 1)
    pairs = np.sort(np.column_stack([strongest.lines[first], strongest.lines[second]]), axis=1)
    chances = _chance(total[first, second] ** 2, variance[first, second])
    # The likely pairs have nine tenths of the false alarms to themselves, however many others there are.
    likely = second < LIKELY_FACTORS
    if not likely.all():
        chances *= np.where(likely, likely.mean() / 0.9, (1 - likely.mean()) / 0.1)
    chances[np.isin(pairs @ [len(strength), 1], terms.products @ [len(strength), 1])] = 1
    found = _clearest(chances, min(MAX_PRODUCTS // 2, MAX_PRODUCTS - len(terms.products)))
    return replace(terms, products=np.vstack([terms.products, pairs[found]]))


def first_terms(features: Features) -> Terms:
    """A line for every feature, or none where there are so many that each has to earn its place."""
    return Terms(np.arange(len(features.codes) if len(features.codes) <= MAX_LINES else 0))


def grow(terms: Terms, features: Features, residual: NDArray, strength: NDArray | None) -> Terms:
    """Add the terms that the residuals clearly call for. Without the features' `strength`, lines alone."""
    residual = (residual - residual.mean()).astype(np.float32)
    terms = _add_lines(terms, features, residual)
    if strength is None:
        return terms
    return _add_products(_add_curves(terms, features, residual), features, residual, strength)
