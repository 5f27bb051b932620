"""The prior that pools the campaigns' effects, so that the luckiest of many noisy ones is not crowned."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rnnm_dagster.calibration.frames import Floats
from rnnm_dagster.calibration.model import BiasModel

# Student's degrees of freedom: few enough to leave alone a campaign that really is twenty times stronger.
TAILS = 3
# In baselines: how far effects differ, and how much they change with one standard deviation of a number.
_SPREAD, _SLOPE = 0.07, 0.04


@dataclass(frozen=True)
class Pooling:
    """τ ~ StudentT(x·α, ω), with α ~ N(0, effect_sd²) and log ω ~ N(log spread, log_spread_sd²)."""

    effect_sd: Floats
    spread: float
    log_spread_sd: float
    flat: bool = False


def pooled(model: BiasModel, apart: NDArray[np.bool_], size: float) -> Pooling:
    """apart: the mean and the levels, whose effects may be of any size. size: a baseline.

    Effects are expected to change little along a number, unless the randomised estimates show that they do.
    """
    wide = max(size, 2 * float(np.quantile(np.abs(model.evidence.obs), 0.9)))
    slopes = np.linalg.lstsq(model.design, model.effects().mean, rcond=None)[0]
    evident = np.abs(slopes) - np.sqrt(model.terms().variance)
    usual = np.minimum(_SLOPE * size / np.maximum(model.design.std(axis=0), 1e-9), model.term_sd)
    return Pooling(np.where(apart, wide, np.maximum(usual, 2 * evident)), _SPREAD * size, 1.0)


def unpooled(model: BiasModel) -> Pooling:
    """Effects that vary far beyond anything in the data, which is a flat prior on each."""
    reach = np.abs(model.evidence.obs).max() + np.abs(model.loadings).sum(axis=1).max() + model.spread_sd
    return Pooling(model.term_sd, 1000 * float(reach), 0.01, flat=True)
