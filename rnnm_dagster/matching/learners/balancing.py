"""A propensity fitted to the sample itself, so that matching on it balances that sample.

Cross-fitting and shrinkage make a propensity that predicts well, but it leaves each weak confounder a little
unbalanced, and the outcome model has shrunk the same ones. With hundreds of them the remainder is a bias of
half a standard error. This fit sees no outcome, so that it is in sample does the standard errors no harm.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit

from ..design import Design
from ..tuning import REBALANCING_RIDGE


def rebalance(design: Design, logits: NDArray, n_control: int) -> NDArray[np.float64]:
    """The logits after one ridge Newton step on every feature, however many there are."""
    chance = expit(logits.astype(float))
    weights = np.maximum(chance * (1 - chance), 1e-6)
    errors = (np.arange(len(design)) >= n_control) - chance
    # Where rows are few beside the features, a small penalty would separate the arms.
    penalty = REBALANCING_RIDGE * weights.sum() + design.width / 4

    def change(slopes: NDArray) -> NDArray:
        index = design.project(slopes.astype(np.float32)[:, None])[:, 0]
        return index - weights @ index / weights.sum()

    def curvature(slopes: NDArray) -> NDArray:
        return design.totals(weights * change(slopes)) + penalty * slopes

    shift = errors.sum() / weights.sum()
    operator = LinearOperator((design.width, design.width), curvature, dtype=float)
    slopes, _ = cg(operator, design.totals(errors - shift * weights), rtol=0.01, maxiter=20)
    return logits + shift + change(slopes)
