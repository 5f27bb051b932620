"""What the bias learns from with no setting: the bias that matching removed, and the date."""

from itertools import pairwise

import numpy as np
import pandas as pd

from rnnm_dagster.calibration.scales import Scale

REMOVED = "bias removed by matching"
# Prior standard deviations: hidden bias for each unit of visible bias, and its drift in a quarter.
_SLOPE, _DRIFT = 0.7, 0.05
_FURTHEST = 3.0


def removed_bias(rows: pd.DataFrame, scale: Scale, size: float) -> pd.Series:
    """How far the matched baseline is from that of all controls: ln of their ratio, or else their gap.

    Targeting that the covariates show only in part leaves a hidden bias of the same sign. Zero if unknown.
    """
    baseline = rows["treated_mean"] - rows["obs_att"]
    everybody = rows["control_mean"].fillna(rows["treated_mean"] - rows["naive_att"])
    if scale.name == "additive":
        return ((baseline - everybody) / size).fillna(0)
    ratio = (baseline / everybody).where((baseline > 0) & (everybody > 0), 1)
    return ratio.map(np.log).clip(-_FURTHEST, _FURTHEST)


def learned_terms(removed: pd.Series, dates: pd.Series, size: float) -> tuple[pd.DataFrame, list[float]]:
    """Centred columns, and their priors. The steps make a random walk, so old holdouts count for less."""
    terms, sds = {}, []
    if np.ptp(removed) > 1e-6:
        terms[f"attribute[{REMOVED}]"] = removed
        sds.append(_SLOPE * size)
    if dates.notna().any():
        quarters = dates.fillna(dates.max()).dt.to_period("Q")
        for earlier, quarter in pairwise(sorted(set(quarters))):
            terms[f"drift[{quarter}]"] = (quarters >= quarter).astype(float)
            sds.append(_DRIFT * size * (quarter - earlier).n ** 0.5)
    frame = pd.DataFrame(terms, index=removed.index)
    return frame - frame.mean(), sds
