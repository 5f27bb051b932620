"""Turning an index into a calibrated logit."""

import numpy as np
from numpy.typing import NDArray

from ..threads import kernel


@kernel
def _logistic_sums(index: NDArray, values: NDArray, shift: float, slope: float) -> NDArray:
    """The log-likelihood, its gradient in the shift and the slope, and the three entries of its curvature."""
    likelihood = gradient = gradient_x = hessian = hessian_x = hessian_xx = 0.0
    for row in range(len(index)):
        x, logit = index[row], shift + slope * index[row]
        small = np.exp(-abs(logit))
        chance = (1 if logit > 0 else small) / (1 + small)
        likelihood += values[row] * logit - max(logit, 0) - np.log(1 + small)
        error, weight = values[row] - chance, chance * (1 - chance)
        gradient, gradient_x = gradient + error, gradient_x + error * x
        hessian, hessian_x, hessian_xx = hessian + weight, hessian_x + weight * x, hessian_xx + weight * x * x
    return np.array([likelihood, gradient, gradient_x, hessian, hessian_x, hessian_xx])


def recalibrate(index: NDArray, values: NDArray, split: int) -> NDArray:
    """The best shift for the rows before `split`, shift for the rest, and slope.

    A Newton step finds a good direction long before it finds the right length, and with a rare class it
    overshoots. A weak prior on no change keeps an index that predicts nothing as it is.
    """
    prior, unchanged = np.array([0.05, 0.05, 2.0]), np.array([0.0, 0.0, 1.0])
    accepted, step, most = unchanged, np.zeros(3), -np.inf
    for _ in range(30):
        candidate = accepted + step
        likelihood, gradient = -prior @ (candidate - unchanged) ** 2 / 2, prior * (unchanged - candidate)
        curvature = np.diag(prior)
        for arm, rows in enumerate((slice(split), slice(split, None))):
            sums = _logistic_sums(index[rows], values[rows], candidate[arm], candidate[2])
            likelihood += sums[0]
            gradient[[arm, 2]] += sums[1:3]
            curvature[np.ix_([arm, 2], [arm, 2])] += sums[[[3, 4], [4, 5]]]
        if likelihood < most or candidate[2] < 0.01:
            step = step / 2
            continue
        accepted, most, step = candidate, likelihood, np.linalg.solve(curvature, gradient)
        if step @ gradient < 0.5:
            break
    return accepted
