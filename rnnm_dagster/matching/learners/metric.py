"""Gaussian bumps around some of the rows, and the directions and lengths in which they fit an outcome best.

A ratio of skewed columns is a direction in their normal scores, and a pocket is a bump in a few of them.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import OptimizeResult, minimize

from ..exponential import exp
from ..threads import kernel, pieces, thread_map
from ..tuning import FIRST_STEP, METRIC_SETTLED, METRIC_STEPS, METRIC_TRIAL

ROWS_PER_PIECE = 2000
# An adaptive lasso, with its corner rounded off, keeps idle features out of the metric.
_CORNER, _MOST_PENALTY = 0.05, 30
# The ridge's logarithm is searched in these units, so that it moves about as fast as the metric does.
_RIDGE_STEP, _LOG_RIDGE_LIMITS = 3.0, (-6, 8)


@kernel
def _exponentiate(values: NDArray) -> None:
    for place in range(len(values)):
        values[place] = exp(values[place])


def basis(points: NDArray, centres: NDArray, lines: NDArray) -> NDArray[np.float32]:
    """(centres + lines, rows): exp(−squared distance) from each centre, then the lines. Inputs are by row."""
    out = np.empty((len(centres) + lines.shape[1], len(points)), np.float32)
    left = np.column_stack([2 * centres, -np.einsum("ij,ij->i", centres, centres), np.ones(len(centres))])
    right = np.ones((points.shape[1] + 2, len(points)), np.float32)
    right[:-2] = points.T
    right[-1] = -np.einsum("ij,ij->j", right[:-2], right[:-2])
    np.matmul(left.astype(np.float32), right, out=out[: len(centres)])
    _exponentiate(out[: len(centres)].reshape(-1))
    out[len(centres) :] = lines.T
    return out


@kernel
def _weigh(weights: NDArray, bumps: NDArray) -> NDArray:
    """Multiply `weights` (centres, rows) by the bumps in place, and sum them over the centres."""
    by_row = np.zeros(weights.shape[1], np.float32)
    for centre in range(len(weights)):
        for row in range(len(by_row)):
            weights[centre, row] *= bumps[centre, row]
            by_row[row] += weights[centre, row]
    return by_row


@dataclass(frozen=True)
class Bumps:
    """Ridge regression on bumps around the first `count` rows, and on `lines`, whose last is the target."""

    inputs: NDArray[np.float32]
    lines: NDArray[np.float32]
    count: int
    shares: NDArray  # of the pattern that is expected in each input, largest first
    _last: dict = field(default_factory=dict)  # the latest metric's products, which serve any ridge

    def _products(self, metric: NDArray) -> tuple[tuple[NDArray, ...], NDArray]:
        """The terms in pieces, and their cross-products."""
        rows, points = len(self.inputs), self.inputs @ metric.astype(np.float32)

        def products(piece: slice) -> tuple[NDArray, NDArray]:
            block = basis(points[piece], points[: self.count], self.lines[piece])
            return block, block @ block.T

        blocks, grams = zip(
            *thread_map(products, pieces(0, rows, ROWS_PER_PIECE), rows * self.count), strict=True
        )
        return blocks, np.sum(grams, axis=0, dtype=float)

    def loss(self, parameters: NDArray, with_gradient: bool = True) -> tuple[float, NDArray]:
        """Less the log marginal likelihood, plus the lasso penalty, of the metric and then the ridge."""
        (rows, width), count = self.inputs.shape, self.count
        metric = parameters[:-1].reshape(width, width)
        log_ridge = np.clip(_RIDGE_STEP * parameters[-1], *_LOG_RIDGE_LIMITS)
        ridge, parts = np.exp(log_ridge), pieces(0, rows, ROWS_PER_PIECE)
        if (key := metric.tobytes()) not in self._last:
            self._last.clear()
            self._last[key] = self._products(metric)
        blocks, gram = self._last[key]
        terms = len(gram) - 1
        # The second part outweighs what single precision did to the products.
        factor = cho_factor(gram[:-1, :-1] + (ridge + 1e-7 * np.trace(gram)) * np.eye(terms))
        slopes = cho_solve(factor, gram[-1, :-1])
        squares = max(gram[-1, -1] - slopes @ gram[-1, :-1], 1e-6 * gram[-1, -1])
        sizes, penalty = (
            np.hypot(metric, _CORNER),
            np.minimum(self.shares[0] / self.shares, _MOST_PENALTY)[:, None],
        )
        value = rows / 2 * np.log(squares) + np.log(np.diag(factor[0])).sum() - terms / 2 * log_ridge
        value += np.sum(penalty * sizes)
        if not with_gradient:
            return value, np.empty(0)

        inverse, errors = cho_solve(factor, np.eye(terms)), np.r_[-slopes, 1]
        # Times a block, this is the loss's derivative in each of its bumps.
        pull = np.pad(inverse[:count], ((0, 0), (0, 1))) - rows / squares * np.outer(slopes[:count], errors)
        pull, first = pull.astype(np.float32), self.inputs[:count]
        with_ones = np.hstack([self.inputs, np.ones((rows, 1), np.float32)])

        def in_metric(number: int) -> NDArray:
            """Σ weight × (input - centre's)(input - centre's)ᵀ, over each pair of a row and a centre."""
            inputs, weights = self.inputs[parts[number]], pull @ blocks[number]
            by_row, by_centre = _weigh(weights, blocks[number]), weights @ with_ones[parts[number]]
            mixed = first.T @ (by_centre[:, :-1] - by_centre[:, -1:] / 2 * first)
            return inputs.T * by_row @ inputs - mixed - mixed.T

        scatter = np.sum(list(thread_map(in_metric, range(len(parts)), rows * count)), axis=0, dtype=float)
        slope = penalty * metric / sizes - 2 * scatter @ metric
        in_ridge = (ridge * (rows / squares * slopes @ slopes + np.trace(inverse)) - terms) / 2
        return value, np.r_[slope.ravel(), _RIDGE_STEP * in_ridge]


def learn_metric(bumps: Bumps) -> NDArray[np.float32] | None:
    """The matrix that turns inputs into points, or None if bumps fit no better than the lines alone."""
    # The likelihood has several peaks: broad bumps in many features or narrow ones in a few, strong or faint.
    shares, order = bumps.shares, np.arange(len(bumps.shares))
    lengths = [0.7 * np.sqrt(shares), *(np.where(order < few, 3.6 / few, 0.03) for few in (2, 3, 4))]
    starts = (np.r_[np.diag(each).ravel(), ridge] for each in lengths for ridge in (0, 1))
    start = min(starts, key=lambda parameters: bumps.loss(parameters, with_gradient=False)[0])
    without, losses = bumps.loss(np.r_[0 * start[:-1], 1], with_gradient=False)[0], []

    def stop(intermediate_result: OptimizeResult) -> None:
        losses.append(intermediate_result.fun)
        if len(losses) >= METRIC_TRIAL and (losses[-1] > without or losses[-3] - losses[-1] < METRIC_SETTLED):
            raise StopIteration

    def in_steps(scaled: NDArray) -> tuple[float, NDArray]:
        value, slope = bumps.loss(FIRST_STEP * scaled)
        return value, FIRST_STEP * slope

    effort = {"maxfun": METRIC_STEPS, "maxiter": METRIC_STEPS}
    best = minimize(in_steps, start / FIRST_STEP, jac=True, method="L-BFGS-B", options=effort, callback=stop)
    best.x *= FIRST_STEP
    return best.x[:-1].reshape(len(shares), -1).astype(np.float32) if best.fun < without else None
