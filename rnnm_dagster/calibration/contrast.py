"""The difference between an experiment's arms, over their gap in exposure (the Wald estimator)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from rnnm_dagster.calibration.experiment import Groups, Mask
from rnnm_dagster.calibration.frames import Floats
from rnnm_dagster.terms import Z95

# The tail is as many of the largest residuals as put this many into the smaller arm.
_TAIL = 20
_EXTRA_EVENTS = 4
# An arm's own variance is distrusted while it rests on about 10 customers, and trusted from 40.
_RESTS_ON = (10, 40)


@dataclass(frozen=True)
class Contrast:
    """att = Σ weights × (outcome − adjustment). `contributions` are each customer's part in its error."""

    att: float
    se: float
    weights: Floats
    adjustment: Floats
    contributions: Floats


def contrast(
    groups: Groups, values: Floats, exposed: Mask | Floats, baseline: Floats | None = None
) -> Contrast:
    """`baseline` is a cross-fitted prediction of the outcome, which narrows the error."""
    weights = groups.weights / (groups.weights @ exposed)
    adjustment = _adjustment(groups, values, baseline)
    att = weights @ (values - adjustment)
    # Taking the effect out of the exposed carries the gap's own error into each customer's contribution.
    residuals = _centred(groups, values - adjustment - att * exposed)
    contributions = weights * residuals
    summed = groups.by_cluster(contributions)
    se = np.sqrt(summed @ summed + _unseen_variance(groups, weights, residuals))
    if groups.cluster is not None:
        # Everything downstream takes the error as normal, so Student's wider interval goes into it.
        se *= stdtrit(min(groups.units()) - 1, 0.975) / Z95
    return Contrast(float(att), float(se), weights, adjustment, contributions)


def _adjustment(groups: Groups, values: Floats, baseline: Floats | None) -> Floats:
    """The multiple of the baseline that predicts the outcome best, so that a poor one does no harm."""
    if baseline is None:
        return np.zeros(len(values))
    means = groups.by_stratum(baseline * groups.both) / groups.sizes.sum(axis=0)
    centred = (baseline - groups.for_each(means)) * groups.both
    spread = centred @ centred
    # A baseline that differs only by its folds' rounding predicts nothing.
    if spread <= 1e-12 * groups.both.sum() * values[groups.both].var():
        return np.zeros(len(values))
    return np.clip(centred @ values / spread, 0, 2) * baseline


def _centred(groups: Groups, untreated: Floats) -> Floats:
    """Less the held-out mean of the stratum, and scaled up for the means that were estimated."""
    held = groups.sizes[1]
    means = groups.by_stratum(untreated * groups.second) / held
    # A lone control would be its own mean, and seem to add no error.
    means = np.where(held > 1, means, untreated[groups.second].mean())
    first, second = groups.units()
    counts = np.maximum(held, 2) if groups.cluster is None else np.full(len(held), second)
    inflation = np.where(groups.first, first / (first - 1), groups.for_each(counts / (counts - 1)))
    return (untreated - groups.for_each(means)) * np.sqrt(inflation) * groups.both


def _unseen_variance(groups: Groups, weights: Floats, residuals: Floats) -> float:
    """What to add for the large values that an arm is too small to show.

    With rare conversions or skewed revenue, an arm that happens to lack them has both a low mean and a low
    variance. So its tail is given four more customers than it has, as in Agresti and Coull's interval, each
    of the size that the tails of both arms show.
    """
    squares = residuals**2
    compared = squares[groups.both]
    if not compared.any():
        return 0.0
    kurtosis = np.mean((compared / compared.mean()) ** 2)
    share = min(_TAIL / groups.sizes.sum(axis=1).min(), 0.25)
    # The margin keeps together the customers who share one outcome, whose residuals differ between the arms.
    edge = max(np.quantile(compared, 1 - share), compared.mean())
    tail = squares > min(edge, compared.max() * (1 - 1e-9))
    size, unseen = squares[tail].mean(), 0.0
    for arm in (groups.first, groups.second):
        own = weights**2 * arm
        typical = own @ own / own.sum()
        floor = (own[tail].sum() + _EXTRA_EVENTS * typical * (1 - tail[arm].mean())) * size
        distrust = np.interp(own.sum() / typical / kurtosis, _RESTS_ON, (1, 0))
        unseen += distrust * max(0.0, floor - own[tail] @ squares[tail])
    return float(unseen)
