"""The two groups of customers that a campaign's experiment compares."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnnm_dagster.customers import Customers


@dataclass(frozen=True)
class Arms:
    """eligible and held were split at random. offered and withheld are compared: the same two groups, or with
    ghost ads the exposed among the first and those who would have been among the second.
    """

    design: str
    eligible: NDArray[np.bool_]
    held: NDArray[np.bool_]
    offered: NDArray[np.bool_]
    withheld: NDArray[np.bool_]
    cluster: NDArray[np.intp] | None

    def by_cluster(self, values: np.ndarray) -> np.ndarray:
        """Sums over each independent unit: a cluster, or else a customer."""
        return values if self.cluster is None else np.bincount(self.cluster, weights=values)

    def units(self) -> list[int]:
        """The number of independent units in the offered and in the withheld arm."""
        return [int(np.count_nonzero(self.by_cluster(arm * 1.0))) for arm in (self.offered, self.withheld)]


def arms_of(customers: Customers) -> Arms | None:
    """The campaign's experiment, or None if it has none."""
    treated, holdout, ghost = customers.treated, customers.holdout, customers.ghost
    cluster = None
    if "cluster" in customers.labels:
        cluster = pd.factorize(customers.labels["cluster"], use_na_sentinel=False)[0]
    if customers.randomised:
        return Arms("randomised", treated, ~treated, treated, ~treated, cluster)
    if holdout is None or not holdout.any():
        return None
    if ghost is not None and (ghost & holdout).any():
        return Arms("ghost", ~holdout, holdout, treated & ~holdout, ghost & holdout, cluster)
    return Arms("itt", ~holdout, holdout, ~holdout, holdout, cluster)
