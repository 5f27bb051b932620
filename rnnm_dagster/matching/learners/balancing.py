"""A propensity fitted to the sample itself, so that matching on it balances that sample.

Cross-fitting and shrinkage make a propensity that predicts well, but it leaves each weak confounder a little
unbalanced, and the outcome model has shrunk the same ones. With hundreds of them the remainder is a bias of
half a standard error. This fit sees no outcome, so that it is in sample does the standard errors no harm.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from ..threads import pieces, thread_map
from .additive import Additive, cross_products
from .features import Features
from .terms import Terms

# As a share of the information about each coefficient, so a gap that stands alone is closed by two thirds.
_RIDGE = 0.5


def balancing_index(features: Features, model: Additive, logits: NDArray) -> NDArray:
    """The logits with the folds' additive parts averaged, then one ridge Newton step on every line."""
    index = logits + model.in_every_fold(features).mean(axis=0) - model.observed
    chance, lines = expit(index), Terms(model.terms.lines)
    weights = np.maximum(chance * (1 - chance), 1e-6)
    errors = (np.arange(features.size) >= features.n_control) - chance
    products = cross_products(features, lines, errors / weights, weights).sum(axis=(0, 1))
    information, count = products[:-1, :-1], len(lines)
    flags = features.centres[lines.lines]
    variances = np.where(lines.lines < features.flags, flags * (1 - flags), 1)
    # Where rows are few beside the lines, a small penalty would separate the arms.
    penalty = information[count, count] * variances * (_RIDGE + 0.25 * count / information[count, count])
    step = np.linalg.solve(information + np.diag(np.append(penalty, 0)), products[:-1, -1]).astype(np.float32)
    parts = thread_map(
        lambda piece: step[:-1] @ lines.evaluate(features, piece), pieces(0, features.size, 4096)
    )
    return index + np.concatenate(list(parts)) + step[-1]
