"""A campaign's lift, split between the levels of a segment.

    estimate_k ~ N(θ_k, ·)     θ_k ~ N(μ, (τ·size_k)²)     τ ~ half-Cauchy     Σ share_k·θ_k = lift

One level may stand out with a wider prior, or the others' agreement would shrink it away. Given τ and that
level everything is Gaussian, so their posterior is a set of weights on a grid. Each draw of the campaign's
lift is split in turn, so the levels add up in every draw and carry the campaign's uncertainty.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, softmax

from rnnm_dagster.calibration.frames import Floats
from rnnm_dagster.calibration.scales import CLEARLY

# Other campaigns' holdouts cannot show how bias varies inside this one. This share of it is allowed for.
_UNEVEN_BIAS = 1 / 3
# Levels that hold this share of the exposed stand for the whole campaign's matched lift.
_NEARLY_ALL = 0.9
_MAX_CORRELATION = 0.9
# How far a lone level may stand out from the rest, in typical standard errors.
_STANDS_OUT = 4
_GRID = 64


@dataclass(frozen=True)
class Whole:
    """One campaign and outcome.

    draws: of its published lift. att, se, treated_mean: of its matched lift.
    correlation: between the errors of its matched lift and of its experiment.
    relative: its bias is in proportion to the baseline, and not the same for every customer.
    """

    draws: Floats
    att: float
    se: float
    treated_mean: float
    correlation: float = 0.0
    relative: bool = True


class Split(NamedTuple):
    """draws: (draws, levels). heterogeneity_p: of Cochran's Q; NaN with under two measured levels."""

    draws: Floats
    heterogeneity_p: float


class _Estimates(NamedTuple):
    """Free of bias, at the mean of the campaign's lift. They move by `slope` for each unit that it does."""

    value: Floats
    slope: Floats
    variance: Floats  # infinite for a level that was not measured


def split_lift(levels: pd.DataFrame, whole: Whole, rng: np.random.Generator) -> Split:
    """levels: share (they sum to 1), treated_mean, att, se, holdout_att and holdout_se; NaN if unknown."""
    share, moves = levels["share"].to_numpy(float), whole.draws - whole.draws.mean()
    matched, size = _corrected(levels, whole)
    value, slope, variance = _with_experiment(matched, levels, whole.correlation)
    seen = np.isfinite(variance)
    scale = float(np.sqrt(np.mean(whole.draws**2)))
    noise = np.sqrt(np.median(variance[seen])) if seen.any() else scale
    scale = np.hypot(scale, noise) / 2
    if seen.sum() < 2:
        # Nothing shows how far the levels differ, and a Cauchy's tails would make that boundless.
        prior, p_value = (rng.normal(0, 2 * scale, (len(moves), 1)) * size) ** 2, np.nan
    else:
        measured = _Estimates(value[seen], slope[seen] * moves.std(), variance[seen])
        spreads = np.geomspace(scale / 100, 30 * scale + 10 * np.ptp(value[seen]), _GRID)
        # A row in which no level stands out, then one for each that may. Together those are as likely as it.
        extra = np.vstack([np.zeros(len(share)), np.eye(len(share))[seen]]) * (_STANDS_OUT * noise) ** 2
        chances = np.outer(spreads / (scale**2 + spreads**2), np.r_[seen.sum(), np.ones(seen.sum())])
        between = (spreads[:, None, None] ** 2 + extra).reshape(-1, len(share)) * size**2
        misfit, log_volume = _misfit(measured, between[:, seen])
        prior = rng.choice(
            between, len(moves), p=softmax(np.log(chances.ravel()) - (misfit + log_volume) / 2)
        )
        p_value = float(chdtrc(seen.sum() - 1, _misfit(measured, np.zeros((1, seen.sum())))[0][0]))

    estimates = value + moves[:, None] * slope
    precision = 1 / (prior + variance)
    total = precision.sum(axis=1, keepdims=True) if seen.any() else np.inf
    centre = (precision * estimates).sum(axis=1, keepdims=True) / total
    centre += rng.standard_normal(centre.shape) / np.sqrt(total)
    pull = 1 - prior * precision
    draws = pull * centre + (1 - pull) * estimates + np.sqrt(pull * prior) * rng.standard_normal(prior.shape)
    # Conditioning on the sum: each level takes up the remainder by its covariance with that sum.
    covariance = pull * prior * share + pull * (pull @ share)[:, None] / total
    gain = covariance / (covariance @ share)[:, None] if seen.any() else np.ones(len(share))
    return Split(draws + gain * (whole.draws - draws @ share)[:, None], p_value)


def _corrected(levels: pd.DataFrame, whole: Whole) -> tuple[_Estimates, Floats]:
    """The matched lifts less their parts of the campaign's bias, and how far each level's lift may stray."""
    share, att, se, mean = (levels[name].to_numpy(float) for name in ("share", "att", "se", "treated_mean"))
    seen = np.isfinite(att + mean) & (se > 0)
    overall, covered = whole.att, share[seen].sum()
    baselines = np.maximum(mean - np.where(seen, att, whole.draws.mean()), 0)
    baseline = whole.treated_mean - overall
    if covered >= _NEARLY_ALL:
        overall, baseline = (share[seen] @ each[seen] / covered for each in (att, baselines))
    bias = overall - whole.draws
    clear = baseline > CLEARLY * whole.se
    ratio = np.nan_to_num(baselines / baseline, nan=1.0) if clear else np.ones(len(share))
    part, inflation = np.ones(len(share)), 1.0
    if clear and whole.relative:
        # The baseline that scales the bias is itself estimated, so its error counts again.
        part, inflation = ratio, max(1.0, 1 + bias.mean() / baseline)
    # What sampling noise alone would put between the two is no sign of a bias.
    squared_bias = bias.mean() ** 2 + max(bias.var() - whole.se**2, 0)
    variance = (se * inflation) ** 2 + (_UNEVEN_BIAS * part) ** 2 * squared_bias
    corrected = np.where(seen, att - bias.mean() * part, 0)
    return _Estimates(corrected, part, np.where(seen, variance, np.inf)), np.maximum(ratio, 1)


def _with_experiment(matched: _Estimates, levels: pd.DataFrame, correlation: float) -> _Estimates:
    """The most precise blend of two estimates that share the exposed customers' noise."""
    att, se, matched_se = (levels[name].to_numpy(float) for name in ("holdout_att", "holdout_se", "se"))
    tested, seen = np.isfinite(att) & (se > 0), np.isfinite(matched.variance)
    first, second = np.where(seen, matched.variance, 1), np.where(tested, se**2, 1)
    shared = np.clip(correlation, -_MAX_CORRELATION, _MAX_CORRELATION) * matched_se * se
    shared = np.where(seen & tested, shared, 0)
    weight = np.where(seen & tested, np.clip((second - shared) / (first + second - 2 * shared), 0, 1), seen)
    variance = weight**2 * first + (1 - weight) ** 2 * second + 2 * weight * (1 - weight) * shared
    value = weight * matched.value + (1 - weight) * np.where(tested, att, 0)
    return _Estimates(value, weight * matched.slope, np.where(seen | tested, variance, np.inf))


def _misfit(estimates: _Estimates, between: Floats) -> tuple[Floats, Floats]:
    """For each row of variances `between` the levels: Q about a common lift, and the log determinant.

    The error of the campaign's lift, which reaches each level by its slope, is integrated out with that lift.
    """
    value, slope, variance = estimates
    precision = 1 / (variance + between)
    total = precision.sum(axis=1)
    value, slope = (each - (precision @ each / total)[:, None] for each in (value, slope))
    common = 1 + (precision * slope**2).sum(axis=1)
    misfit = (precision * value**2).sum(axis=1) - (precision * value * slope).sum(axis=1) ** 2 / common
    return np.maximum(misfit, 0), np.log(total * common) - np.log(precision).sum(axis=1)
