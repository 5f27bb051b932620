"""Priors as wide as the bias that the randomised estimates show.

Under wide priors, correcting for a bias that is not there adds all the noise of the experiments, and a term
that they cannot see, such as a win-back's under a global control group, is guessed from that noise.
"""

import numpy as np
from scipy.special import softmax

from rnnm_dagster.calibration.model import BiasModel

# How much hidden bias a team has is log-normal: within a factor of ten of a quarter of the default priors.
_LOG_SD = 1.2
_NODES = np.linspace(-3.5, 4, 21)
# What the terms leave unexplained goes into the intervals, so the spread's prior stays wider than theirs.
_SPREAD = 2.5
_FEWEST_HOLDOUTS = 3


def with_learned_priors(model: BiasModel) -> BiasModel:
    """All priors times one factor: its posterior root mean square, which before any data is 1."""
    sizes = np.exp(_LOG_SD * _NODES - _LOG_SD**2)
    fits = [model.scaled(size, _SPREAD * size).log_marginal_likelihood() for size in sizes]
    size = float(np.sqrt(softmax(fits - 0.5 * _NODES**2) @ sizes**2))
    # How little the tested campaigns are biased says nothing of a channel that none of them used.
    seen = np.ptp(model.design[abs(model.evidence.gaps).sum(axis=0) > 0], axis=0) > 0
    factors = np.where(np.r_[True, seen[1:]], size, max(size, 1))
    # With fewer, the mean cannot be told from the spread.
    if model.evidence.trains.sum() >= _FEWEST_HOLDOUTS:
        factors[0] = min(size, _near_zero(model))
    return model.scaled(factors, _SPREAD * size)


def _near_zero(model: BiasModel) -> float:
    """A factor that makes the mean's prior about as wide as its noise, if it is well measured and small."""
    # The mean as measured at a low spread, which makes it look clear and so narrows the least.
    node, prior = int(np.searchsorted(np.cumsum(model.weights), 0.2)), model.term_sd[0] ** 2
    terms = model.terms()
    learned = np.clip(1 - terms.variances[node, 0] / prior, 1e-6, 1 - 1e-12)
    estimate, noise = terms.means[node, 0] / learned, prior * (1 - learned) / learned
    # A reading near zero says little if a bias of an ordinary size would be lost in its noise.
    vague = noise * (4 / prior + 1 / (0.25 * model.spread_sd) ** 2)
    return float(np.sqrt(noise * (0.2 + 0.25 * (estimate**2 / noise) ** 2 + vague) / prior))
