"""What a holdout of each size would measure, were a campaign to run again as it did."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnnm_dagster.calibration.frames import Floats, refuse

SHARES = np.array([0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3])
DETECTABLE = 2.8  # standard errors, for 80% power at the 5% level
WORTH_FINDING = 0.1  # of the baseline


@dataclass(frozen=True)
class Sizes:
    """The arrays are (campaigns,), but for `se`, which is (shares, campaigns) and NaN where unknown.

    drawn_from: the customers among whom the holdout is drawn. covariance: with the matched estimate.
    sought: the lift that a test must be able to find. largest: the position of the largest safe share.
    """

    exposed: Floats
    drawn_from: Floats
    se: Floats
    covariance: Floats
    sought: Floats
    largest: NDArray[np.intp]

    @property
    def telling(self) -> NDArray[np.bool_]:
        """(shares, campaigns)"""
        return DETECTABLE * self.se <= self.sought

    @property
    def too_small(self) -> NDArray[np.bool_]:
        return DETECTABLE * self.at_largest(self.se) > self.sought

    def at_largest(self, values: Floats) -> Floats:
        return values[self.largest, np.arange(len(self.largest))]

    def smallest(self, campaign: int, enough: NDArray[np.bool_]) -> int:
        """The position of the first safe share that is enough, or else of the largest."""
        safe = enough[: self.largest[campaign] + 1]
        return int(safe.argmax() if safe.any() else self.largest[campaign])

    def needed(self, campaign: int) -> float:
        """The customers with whom the largest safe share would find the lift sought."""
        shortfall = DETECTABLE * self.se[self.largest[campaign], campaign] / self.sought[campaign]
        return float(self.drawn_from[campaign] * shortfall**2)


def holdout_sizes(rows: pd.DataFrame) -> Sizes:
    counted = (rows["n_treated"] > 0) & (rows["n_control"] > 0)
    refuse(rows, rows["modelled"] & ~counted, "n_treated and n_control must be above zero to plan a holdout.")
    treated, controls = rows["n_treated"].where(rows["n_treated"] > 0), rows["n_control"].fillna(0)
    of_audience = rows["holdout_of_audience"] > 0
    compared = treated + controls.mask(of_audience, 0)
    drawn_from = compared + rows["n_holdout"].fillna(0)
    exposed = treated * drawn_from / compared

    lift = rows["obs_att"].where(rows["modelled"], 0)
    baseline = (rows["treated_mean"] - lift).abs()
    # Both are upper bounds: the first ignores the covariates, and the second the reuse of controls.
    plain = rows["outcome_sd"].where(rows["outcome_sd"] > 0)
    implied = rows["obs_se"] / np.sqrt(1 / treated + 1 / controls)
    # Beside a cold audience, most of the noise comes from the unexposed in both arms.
    colder = ((rows["treated_mean"] - rows["naive_att"]) / baseline).mask(of_audience).fillna(1).clip(lower=1)
    sd = np.fmin(plain, (implied * colder).where(rows["modelled"])).fillna(implied.where(implied > 0))
    se = (sd / exposed * np.sqrt(drawn_from)).to_numpy() / np.sqrt(SHARES * (1 - SHARES))[:, None]
    # The exposed are in both estimates. So are the controls of a holdout of everybody, which cancels that.
    covariance = np.fmin(sd**2 / exposed, rows["obs_se"] ** 2).where(of_audience, 0)
    sought = np.fmax(lift.abs(), WORTH_FINDING * baseline)
    safe = rows["largest_holdout_share"].where(rows["modelled"]).fillna(1)
    largest = np.maximum(np.searchsorted(SHARES, safe, side="right") - 1, 0)
    return Sizes(
        exposed.to_numpy(),
        drawn_from.to_numpy(),
        se,
        covariance.to_numpy(),
        sought.where(sought > 0).to_numpy(),
        largest,
    )
