"""Whether there is enough to go on: customers, events and projections."""

import numpy as np
from numpy.typing import NDArray

from ..checks import Check
from .sample import Sample
from .variance import effective_size

FEWEST_CUSTOMERS = 20
LEAST_EXPOSURE_GAP = 0.5
_FEWEST_CLUSTERS = 10
FEWEST_EVENTS = 10
_STABLE = 0.5


def check_effective_sample(sample: Sample, weights: NDArray) -> Check:
    controls, treated = weights[: sample.n_control], weights[sample.n_control :].sum()
    size = effective_size(controls)
    verdict = (
        f"{treated:,.0f} treated customers are compared with {np.count_nonzero(controls):,} controls, "
        f"which count as {size:,.0f} after reuse. The most used one stands for {controls.max():,.1f} of the "
        "treated."
    )
    passed = bool(min(size, treated) >= FEWEST_CUSTOMERS)
    if not passed:
        verdict += f" An interval needs at least {FEWEST_CUSTOMERS} on each side."
    if sample.clusters is not None:
        arms = zip(
            np.split(sample.clusters[: sample.size], [sample.n_control]),
            np.split(weights, [sample.n_control]),
            strict=True,
        )
        clusters = min(np.count_nonzero(np.bincount(*arm)) for arm in arms)
        if clusters < _FEWEST_CLUSTERS:
            passed = False
            verdict += f" One arm is in only {clusters} clusters, and an interval needs {_FEWEST_CLUSTERS}."
    return Check("effective_sample", passed, size, verdict, True)


def check_exposure(gap: float) -> Check:
    verdict = f"Controls who were sent it later in their window had {max(1 - gap, 0):.0%} of its effect"
    passed = gap >= LEAST_EXPOSURE_GAP
    verdict += ", which is allowed for." if passed else ", so they are hardly controls. It needs a holdout."
    return Check("exposure", passed, gap, verdict, True)


def check_events(values: NDArray, weights: NDArray) -> Check:
    """Events are outcomes other than the usual one, such as conversions."""
    used = values[weights > 0]
    events = int(np.count_nonzero(used != np.partition(used, len(used) // 2)[len(used) // 2]))
    if events >= FEWEST_EVENTS:
        return Check(
            "events",
            True,
            events,
            f"The outcome varies enough: {events:,} customers differ from the median.",
            True,
        )
    verdict = f"The outcome is the same for all but {events} of those compared: too few to show an effect."
    if not events:
        verdict = "The outcome is the same for every customer compared, so there is nothing to measure."
    return Check("events", False, events, verdict, True)


def check_stability(effects: NDArray, se: float) -> Check:
    """The median of m draws errs by about 1.25 σ / √m."""
    mc_error = 1.25 * float(effects.std(ddof=1)) / len(effects) ** 0.5 / se if se else 0.0
    verdict = (
        f"Other random projections would move the estimate by about {mc_error:.2f} of its standard error."
    )
    passed = mc_error <= _STABLE
    return Check("stability", passed, mc_error, verdict if passed else f"{verdict} Use more projections.")
