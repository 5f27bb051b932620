"""Standard errors and intervals for a weighted difference between the arms."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from .tuning import ENOUGH_EVENTS, ENOUGH_LARGE, ENOUGH_LARGE_IF_SPARSE, MAX_BANDS, ROWS_PER_BAND, SPARSE_RATE


@dataclass(frozen=True)
class Uncertainty:
    se: float
    margin: float  # half the width of the 95% interval
    contributions: NDArray[np.float64]  # each slot's signed part in the estimate's error


def effective_size(weights: NDArray) -> float:
    """Kish's: how many equally weighted customers would be as precise."""
    return float(weights.sum() ** 2 / (weights @ weights))


def signed_shares(weights: NDArray, n_control: int) -> NDArray[np.float64]:
    """Weights that turn a sum into the treated's mean less the controls'."""
    controls, treated = weights[:n_control], weights[n_control:]
    return np.concatenate([controls / -controls.sum(), treated / treated.sum()])


def _usual_squares(centred: NDArray, level: NDArray | None) -> NDArray:
    """For each customer, the mean squared residual of those in either arm with a like predicted `level`."""
    bands = min(MAX_BANDS, len(centred) // ROWS_PER_BAND)
    if level is None or bands < 2:
        return np.full(len(centred), np.mean(centred**2))
    band = np.searchsorted(np.quantile(level, np.arange(1, bands) / bands, method="lower"), level)
    return (np.bincount(band, centred**2) / np.maximum(np.bincount(band), 1))[band]


def _clustered(variance: float, contributions: NDArray, clusters: NDArray) -> tuple[float, float]:
    """The variance with the covariance inside clusters added, and the degrees of freedom of that."""
    sums = np.bincount(clusters, contributions)
    count = int(np.count_nonzero(np.bincount(clusters, contributions != 0)))
    together, apart = sums @ sums * count / max(count - 1, 1), contributions @ contributions
    return max(variance + together - apart, variance * together / apart), max(count - 1, 1)


def uncertainty(
    residuals: NDArray,
    weights: NDArray,
    n_control: int,
    *,
    level: NDArray | None = None,
    clusters: NDArray | None = None,
    known: float | None = None,
    event_rate: float = 1.0,
    bias_sd: float = 0.0,
) -> Uncertainty:
    """Σ ψ², with ψ a customer's share of its arm's weight times its centred residual.

    With rare conversions or heavy tails, an arm's own sum rests on a few customers, and is smallest just when
    the estimate is furthest off. It is then raised towards what the residuals of both arms would give. A
    `known` variance from a method's own formula replaces the plain sum, and is raised only for a sparse
    outcome. `event_rate` is the share of outcomes that are not zero. `bias_sd` is the likely size of a bias.
    """
    shares, centred = signed_shares(weights, n_control), residuals.copy()
    arms = (slice(n_control), slice(n_control, None))
    sizes = [effective_size(shares[arm]) for arm in arms]
    for arm, size in zip(arms, sizes, strict=True):
        centred[arm] -= shares[arm] @ centred[arm] / shares[arm].sum()
        centred[arm] *= np.sqrt(size / max(size - 1, 0.5))
    contributions = shares * centred
    if not contributions.any():
        return Uncertainty(0.0, 0.0, contributions)

    usual = shares**2 * _usual_squares(centred, level)
    kurtosis = np.mean((centred / centred.std()) ** 4)
    own = np.array([contributions[arm] @ contributions[arm] for arm in arms])
    shortfall = np.maximum([usual[arm].sum() for arm in arms] - own, 0)
    sparse = event_rate < SPARSE_RATE
    each = 1 / kurtosis / ENOUGH_LARGE
    if sparse:
        each = min(event_rate / ENOUGH_EVENTS, 1 / kurtosis / ENOUGH_LARGE_IF_SPARSE)
    effective_events = each * np.array([effective_size(shares[arm] ** 2) for arm in arms])
    raised = shortfall * np.interp(effective_events, [0.25, 1], [1, 0])
    if known is not None and not sparse:
        raised[:] = 0
    variance = (own.sum() if known is None else known) + raised.sum()
    freedom = (own + raised).sum() ** 2 / np.sum((own + raised) ** 2 / np.maximum(np.subtract(sizes, 1), 1))
    if clusters is not None:
        variance, cluster_freedom = _clustered(variance, contributions, clusters)
        freedom = min(freedom, cluster_freedom)
    if known is not None:
        # So that a covariance taken from them fits this standard error.
        contributions *= np.sqrt(min(1.0, known / own.sum()))
    se = float(np.sqrt(variance + bias_sd**2))
    return Uncertainty(se, se * float(stdtrit(freedom, 0.975)), contributions)
