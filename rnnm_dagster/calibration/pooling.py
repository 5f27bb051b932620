"""The prior that pools the campaigns' effects, so that the luckiest of many noisy ones is not crowned."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from rnnm_dagster.calibration.frames import Floats
from rnnm_dagster.calibration.model import BiasModel

# Student's degrees of freedom: few enough to leave alone a campaign that really is twenty times stronger.
TAILS = 3
_OUTLYING, _STRIDE = 9, 4


@dataclass(frozen=True)
class Pooling:
    """τ ~ StudentT(x·α, ω), with α ~ N(0, effect_sd²) and log ω ~ N(log spread, log_spread_sd²)."""

    effect_sd: Floats
    spread: float
    log_spread_sd: float
    flat: bool = False


def pooled(model: BiasModel, apart: NDArray[np.bool_], size: float) -> Pooling:
    """apart: the mean and the levels, whose effects may be of any size. size: a baseline."""
    wide = max(size, 2 * float(np.quantile(np.abs(model.evidence.obs), 0.9)))
    return Pooling(np.where(apart, wide, model.term_sd), 0.1 * size, 1.0)


def unpooled(model: BiasModel) -> Pooling:
    """Effects that vary far beyond anything in the data, which is a flat prior on each."""
    reach = np.abs(model.evidence.obs).max() + np.abs(model.loadings).sum(axis=1).max() + model.spread_sd
    return Pooling(model.term_sd, 1000 * float(reach), 0.01, flat=True)


def centring(model: BiasModel, pooling: Pooling) -> Floats:
    """1 where a campaign's own data settle its effect, and 0 where the pool does. It affects only speed."""
    evidence = model.evidence
    if pooling.flat:
        return np.ones(len(evidence.obs))
    design = np.c_[model.design * pooling.effect_sd, evidence.trains * pooling.effect_sd[0]]
    weighted = design.T / (evidence.obs_var + pooling.spread**2)
    fit = np.linalg.solve(weighted @ design + np.eye(design.shape[1]), weighted @ evidence.obs)
    squares, centred = (evidence.obs - design @ fit) ** 2, np.zeros(len(design))
    spreads = np.exp(pooling.log_spread_sd * np.linspace(-3, 3, 25))[:, None, None] * pooling.spread
    for group in (evidence.trains, ~evidence.trains):
        # The posterior of the two spreads on a coarse grid, were the effects normal and the fit exact.
        noise = evidence.obs_var[group] + model.spreads[::_STRIDE, None] ** 2
        total = noise + spreads**2
        log_weights = -0.5 * (np.log(total) + np.minimum(squares[group] / total, _OUTLYING)).sum(axis=2)
        log_weights -= 0.5 * np.linspace(-3, 3, 25)[:, None] ** 2
        weights = softmax(log_weights + np.log(model.weights[::_STRIDE] + 1e-300))[..., None]
        own = np.where(evidence.trains[group], np.fmin(noise, evidence.holdout_var[group]), noise)
        between = spreads**2 + np.maximum(squares[group] - _OUTLYING * total, 0)
        centred[group] = (weights * between / (between + own)).sum(axis=(0, 1)) ** 2
    return centred
