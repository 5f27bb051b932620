"""One campaign's customers, typed and validated: what reading produces and the statistics consume."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray


@dataclass(frozen=True)
class Customers:
    """Every frame and array has one row per customer, in the order of the source.

    covariates: bool, integer or float (NaN is missing), datetime64 or category columns.
    outcomes, placebo: finite float64 columns. A placebo is an outcome measured before the campaign.
    holdout: withheld at random, and so left out of the observational comparison.
    ghost: holdout members who would have been exposed.
    labels: the optional category or text columns `id` and `cluster`.
    exact, segments: category columns with no missing values.
    randomised: the treatment itself was assigned at random.
    control_arm: who was assigned to no exposure in a randomised campaign, where some were exposed anyway.
    left_out: rows of the source that belong to other arms.
    """

    covariates: pd.DataFrame
    outcomes: pd.DataFrame
    treated: NDArray[np.bool_]
    holdout: NDArray[np.bool_] | None = None
    ghost: NDArray[np.bool_] | None = None
    labels: pd.DataFrame = field(default_factory=pd.DataFrame)
    placebo: pd.DataFrame = field(default_factory=pd.DataFrame)
    exact: pd.DataFrame = field(default_factory=pd.DataFrame)
    segments: pd.DataFrame = field(default_factory=pd.DataFrame)
    randomised: bool = False
    control_arm: NDArray[np.bool_] | None = None
    left_out: int = 0

    def __len__(self) -> int:
        return len(self.treated)
