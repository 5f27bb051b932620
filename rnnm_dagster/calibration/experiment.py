"""The two groups of customers that a campaign's experiment compares, and the strata they were drawn in."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc

from rnnm_dagster.calibration.frames import Floats
from rnnm_dagster.customers import Customers

Mask = NDArray[np.bool_]

# A stratum with fewer in either arm cannot show its own rate, and is pooled with the others like it.
_OWN_STRATUM = 5
_UNEQUAL_RATES = 0.01


@dataclass(frozen=True)
class Groups:
    """Two groups that differ by chance alone within each stratum. Every stratum has members in both."""

    first: Mask
    second: Mask
    stratum: NDArray[np.intp] | None
    cluster: NDArray[np.intp] | None

    @classmethod
    def within(
        cls, first: Mask, second: Mask, exact: NDArray[np.intp] | None, cluster: NDArray[np.intp] | None
    ) -> "Groups":
        """Leaves out the strata that only one of the groups is in."""
        if exact is None or not (first.any() and second.any()):
            return cls(first, second, None, cluster)
        stratum = _pool_small(exact, first, second)
        shared = np.all([np.bincount(stratum, group) > 0 for group in (first, second)], axis=0)
        kept = shared[stratum]
        return cls(first & kept, second & kept, np.maximum(shared.cumsum() - 1, 0)[stratum], cluster)

    @cached_property
    def both(self) -> Mask:
        return self.first | self.second

    @cached_property
    def sizes(self) -> Floats:
        """(2, strata)"""
        return np.array([self.by_stratum(self.first), self.by_stratum(self.second)])

    @cached_property
    def weights(self) -> Floats:
        """Turn a sum into the first group's mean less the second's, weighted to the first's strata."""
        first, second = self.sizes
        return (self.first - self.second * self.for_each(first / second)) / first.sum()

    def by_stratum(self, values: np.ndarray) -> Floats:
        if self.stratum is not None:
            return np.bincount(self.stratum, values).astype(float)
        return np.array([np.count_nonzero(values) if values.dtype == bool else values.sum()], float)

    def for_each(self, by_stratum: Floats) -> Floats:
        """Each customer's value, in a form that broadcasts."""
        return by_stratum if self.stratum is None else by_stratum[self.stratum]

    def by_cluster(self, values: np.ndarray) -> np.ndarray:
        """Sums over each independent unit: a cluster, or else a customer."""
        return values if self.cluster is None else np.bincount(self.cluster, weights=values)

    def units(self) -> list[int]:
        """The number of independent units in each group."""
        return [int(np.count_nonzero(self.by_cluster(group * 1.0))) for group in (self.first, self.second)]


@dataclass(frozen=True)
class Experiment:
    """`assigned` were split at random, into those who could be exposed and those who were held out.

    `compared` are the same two groups or, with ghost ads, the exposed and those who would have been.
    """

    design: str
    assigned: Groups
    compared: Groups


def experiment_of(customers: Customers) -> Experiment | None:
    """The campaign's experiment, or None if it has none."""
    treated, held, ghost = customers.treated, customers.holdout, customers.ghost
    # Beside a holdout, the other unexposed may be those whom the campaign failed to reach.
    design = "itt"
    if held is None or not held.any():
        if not customers.randomised:
            return None
        design, held = "randomised", ~treated if customers.control_arm is None else customers.control_arm
    exact, cluster = _codes(customers.exact), _codes(customers.labels.filter(["cluster"]))
    if customers.holdout_of_audience:
        audience = Groups.within(treated & ~held, held, exact, cluster)
        return Experiment("audience", audience, audience)
    assigned = Groups.within(~held, held, exact, cluster)
    if ghost is None or not (ghost & held).any():
        return Experiment(design, assigned, assigned)
    reached = Groups.within(treated & ~held, (ghost | treated) & held, exact, cluster)
    return Experiment("ghost", assigned, reached)


def _codes(labels: pd.DataFrame) -> NDArray[np.intp] | None:
    if not labels.shape[1]:
        return None
    return labels.groupby(list(labels), observed=True, sort=False, dropna=False).ngroup().to_numpy()


def _pool_small(stratum: NDArray[np.intp], first: Mask, second: Mask) -> NDArray[np.intp]:
    """The small strata become one, unless they were clearly split at different rates."""
    sizes = np.array([np.bincount(stratum, group) for group in (first, second)])
    small = (sizes.min(axis=0) < _OWN_STRATUM) & sizes.any(axis=0)
    seen = sizes[:, small]
    if seen.any(axis=1).all():
        expected = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / seen.sum()
        if chdtrc(max(small.sum() - 1, 1), ((seen - expected) ** 2 / expected).sum()) < _UNEQUAL_RATES:
            return stratum
    return np.where(small[stratum], small.argmax(), stratum)
