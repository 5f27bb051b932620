"""Draws of money as figures."""

import numpy as np

from rnnm_dagster.calibration.frames import Floats


def ratio(top: Floats, bottom: Floats) -> Floats:
    """Infinite where the divisor is not positive, which keeps the draws in order."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where((bottom <= 0) & ~np.isnan(top), np.inf, top / bottom)


def median_and_interval(values: Floats) -> Floats:
    """(columns, 3): the median and the 95% interval, with NaN for the unbounded."""
    ranks = (np.array([0.5, 0.025, 0.975]) * len(values)).astype(int)
    found = np.sort(values.T, axis=1)[:, ranks]
    return np.where(np.isfinite(found), found, np.nan)
