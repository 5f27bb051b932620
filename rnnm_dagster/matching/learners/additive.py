"""A cross-fitted sparse additive model, linear or logistic."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from ..threads import pieces, thread_map
from ..tuning import MAX_SEARCHES, SETTLED
from .features import Features
from .recalibration import recalibrate
from .shrinkage import shrink
from .terms import Terms, first_terms, grow

_ROWS_PER_PIECE = 1024
_MAX_FITS = 10


@dataclass(frozen=True)
class Target:
    """What to learn, for the rows that are learned from.

    With `by_arm`, the model has the treatment in it and shares what it can between the arms: each term has a
    common coefficient and a difference, which is shrunk to zero unless the data insist.
    """

    values: NDArray[np.float64]
    binary: bool
    by_arm: bool

    @property
    def level(self) -> float:
        """The index that fits best with no features. A target that is not binary is centred."""
        return float(logit(self.values.mean())) if self.binary else 0.0

    def mean(self, index: NDArray) -> NDArray:
        return expit(index) if self.binary else index

    def losses(self, index: NDArray) -> NDArray:
        if self.binary:
            smoothing = np.log(
                1 + np.exp(-np.abs(index, dtype=np.float32))
            )  # several times faster than in double
            return smoothing + np.maximum(index, 0) - self.values * index
        return (self.values - index) ** 2


@dataclass(frozen=True)
class Additive:
    """Predictions are on the scale of the index: the logit, for a binary target."""

    terms: Terms
    coefficients: NDArray[
        np.float32
    ]  # (folds, arms, terms + 1), fitted without that fold; the intercept last
    strength: NDArray[np.float64]  # of each feature
    observed: NDArray[np.float64]  # out of fold, in each row's own arm
    untreated: NDArray[np.float64]  # out of fold, as if untreated, for the holdout too
    loss: float  # out of fold

    def in_every_fold(self, features: Features) -> NDArray[np.float32]:
        """(folds, rows): what each fold's model predicts for every row in its own arm."""

        def predict(piece: slice) -> NDArray:
            weights = self.coefficients[:, int(piece.start >= features.n_control)]
            return weights[:, :-1] @ self.terms.evaluate(features, piece) + weights[:, -1:]

        arms = pieces(0, features.n_control, 4096) + pieces(features.n_control, features.size, 4096)
        return np.hstack(list(thread_map(predict, arms, features.codes.size)))


def _products(features: Features, terms: Terms, working: NDArray, weights: NDArray | None) -> NDArray:
    """(folds, 2 arms, terms + 2, terms + 2): weighted cross-products of the terms, one and the target."""

    def of_fold(fold: int) -> NDArray:
        total = np.zeros((2, len(terms) + 2, len(terms) + 2))
        for arm in range(2):
            for piece in pieces(*features.block(arm, fold), _ROWS_PER_PIECE):
                block = terms.evaluate(features, piece, spare=2)
                block[-2], block[-1] = 1, working[piece]
                if weights is not None:
                    block *= np.sqrt(weights[piece], dtype=np.float32)
                total[arm] += block @ block.T
        return total

    return np.array(list(thread_map(of_fold, range(features.folds), features.codes.size)))


def _solve(products: NDArray, terms: Terms, rows: int, by_arm: bool, noise: float) -> tuple[NDArray, NDArray]:
    """Coefficients (2 arms, terms + 1), and how much each term explains."""
    count = len(terms)
    arms = products if by_arm else products.sum(axis=0, keepdims=True)
    total_weight = arms[:, count, count]
    means = arms[:, count] / total_weight[:, None]
    centred = arms - total_weight[:, None, None] * means[:, :, None] * means[:, None, :]
    # Centring the treatment makes a term and its difference between the arms nearly uncorrelated.
    share = total_weight[-1] / total_weight.sum()
    coding = np.array([[1, -share], [1, 1 - share]]) if by_arm else np.ones((1, 1))
    pairs = (coding[:, :, None] * coding[:, None, :]).reshape(len(coding), -1).T
    blocks = (pairs @ centred[:, :count, :count].reshape(len(coding), -1)).reshape(
        *coding.shape, count, count
    )
    gram = blocks.swapaxes(1, 2).reshape((len(coding) * count,) * 2)
    moments = (coding.T @ centred[:, :count, -1]).ravel()
    kinds = np.add.outer(3 * np.arange(len(coding)), terms.kinds).ravel()
    fitted = shrink(gram, moments, centred[:, -1, -1].sum(), float(rows), kinds, noise) if count else moments
    slopes = coding @ fitted.reshape(len(coding), count)
    intercepts = means[:, -1] - np.sum(slopes * means[:, :count], axis=1)
    explained = (fitted**2 * np.diag(gram)).reshape(len(coding), count).sum(axis=0)
    return np.broadcast_to(np.column_stack([slopes, intercepts]), (2, count + 1)), explained


def _fit(features: Features, terms: Terms, target: Target, index: NDArray) -> Additive:
    """Least squares or, for a binary target, one Newton step from `index`."""
    working, weights = target.values, None
    if target.binary:
        chance = expit(index)
        weights = np.maximum(chance * (1 - chance), 0.02 * np.mean(chance * (1 - chance)))
        working = index + (target.values - chance) / weights
    products = _products(features, terms, working, weights)
    total = products.sum(axis=0)
    rows = features.size - features.size // features.folds
    solved = list(
        thread_map(
            lambda own: _solve(total - own, terms, rows, target.by_arm, float(target.binary)),
            products,
            features.codes.size,
        )
    )
    coefficients = np.array([fold for fold, _ in solved], np.float32)

    both = np.empty((2, len(features.slots)))

    def predict(fold: int) -> None:
        for arm in range(3):
            for piece in pieces(*features.block(arm, fold), _ROWS_PER_PIECE):
                both[:, piece] = coefficients[fold, :, :-1] @ terms.evaluate(features, piece)
                both[:, piece] += coefficients[fold, :, -1:]

    list(thread_map(predict, range(features.folds), features.codes.size))
    observed = np.r_[both[0, : features.n_control], both[1, features.n_control : features.size]]
    untreated = both[0]
    if target.binary:
        split = features.n_control if target.by_arm else features.size
        *shifts, slope = recalibrate(observed, target.values, split)
        if not target.by_arm:
            shifts[1] = shifts[0]
        coefficients *= slope
        coefficients[:, :, -1] += shifts
        observed = slope * observed + np.repeat(shifts, [split, features.size - split])
        untreated = slope * untreated + shifts[0]
    strength = terms.strength(features, np.sum([explained for _, explained in solved], axis=0))
    return Additive(terms, coefficients, strength, observed, untreated, float(target.losses(observed).sum()))


def fit_additive(features: Features, target: Target, flexible: bool) -> Additive:
    """Fit, add the terms that the residuals call for, and fit again. Not `flexible`: one quick linear fit."""
    start = np.full(features.size, target.level)
    terms = first_terms(features)
    if not len(terms):
        terms = grow(terms, features, target.values, None)
    best = _fit(features, terms, target, start)
    settled, searches = not target.binary, 0
    for _ in range(_MAX_FITS - 1 if flexible else 0):
        # Until Newton's method settles, the residuals hold the shape of the link, which is no reason for
        # terms.
        if settled:
            terms = grow(best.terms, features, target.values - target.mean(best.observed), best.strength)
            searches += 1
            if len(terms) == len(best.terms):
                break
        model = _fit(features, terms, target, best.observed)
        settled = not target.binary or best.loss - model.loss < SETTLED * best.loss
        if model.loss < best.loss:
            best = model
        elif len(terms) > len(best.terms):
            break
        if settled and searches == MAX_SEARCHES:
            break
    return best
