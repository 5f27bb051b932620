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
    labels: the optional category or text columns `id` and `cluster`, and in logs each row's `moment`.
    exact, segments: category columns with no missing values.
    randomised: the treatment itself was assigned at random.
    control_arm: who was assigned to no exposure in a randomised campaign, where some were exposed anyway.
    left_out: rows of the source that belong to other arms.
    exposure: in logs, each row's share of the effect, of which a control who is sent it later has some.
    known_before: covariates that cannot have been measured after the campaign.
    holdout_of_audience: every member would have been exposed, and the controls were never in the draw.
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
    exposure: NDArray[np.float64] | None = None
    known_before: tuple[str, ...] = ()
    holdout_of_audience: bool = False

    @property
    def dose(self) -> NDArray:
        return self.treated if self.exposure is None else self.exposure

    def __len__(self) -> int:
        return len(self.treated)


@dataclass(frozen=True)
class FollowUp:
    """More of what the logs say of each row of `Customers`. The frames have a column for each day, as text.

    outcomes: from the moment up to that day, or NaN where the logs stop short. exposure: by then.
    later: row, campaign and share, for each other campaign's send inside a row's window.
    """

    window_days: int
    outcomes: dict[str, pd.DataFrame]
    exposure: pd.DataFrame
    later: pd.DataFrame
