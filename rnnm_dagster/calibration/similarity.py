"""Which campaigns are unlike all that were tested, so that their correction is an extrapolation."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from rnnm_dagster.calibration.frames import Floats
from rnnm_dagster.calibration.portfolio import OutcomeModel
from rnnm_dagster.calibration.scales import CLEARLY

BASELINE_FACTOR = 3.0
WARMTH = 0.7
# How seldom a campaign of the same kind as the tested is to be taken for another kind.
_BY_CHANCE = 0.002
_FAR_SDS = 4


def unlike_tested(outcome: OutcomeModel) -> NDArray[np.object_]:
    """For each modelled campaign, how it differs in plain words, or None."""
    model = outcome.evidence
    # A global control group tests every campaign that it was kept from.
    tested = np.asarray(abs(model.gaps).sum(axis=0) > 0).ravel()

    def outside(values: Floats, margin: Floats | float) -> NDArray[np.bool_]:
        return (values < values[tested].min() - margin) | (values > values[tested].max() + margin)

    findings = {}
    for name, values in outcome.attributes.items():
        # A number with two values among several campaigns is a label.
        if values.dtype == np.float64 and not values.nunique() == 2 < len(values) - 1:
            far = outside(values.to_numpy(), values.std(ddof=0)) & _beyond_chance(values.to_numpy(), tested)
            findings[f'Its "{name}" is far outside the tested range.'] = far
        else:
            findings[f'No tested campaign has its "{name}".'] = ~values.isin(values[tested]).to_numpy()
    removed = outcome.removed.to_numpy()
    findings["Its audience is far warmer or colder than any that was tested."] = outside(removed, WARMTH)
    usual = max(np.ptp(model.obs[tested]), np.abs(model.obs[tested]).mean())
    findings["Its matched lift is far outside the tested range."] = outside(
        model.obs, usual + CLEARLY * np.sqrt(model.obs_var)
    ) & _beyond_chance(model.obs, tested)
    baseline = (outcome.rows["treated_mean"] - outcome.rows["obs_att"]).to_numpy()
    if (baseline[tested] > 0).all():
        size = np.log(np.maximum(baseline, np.finfo(float).tiny))
        far = outside(size, np.log(BASELINE_FACTOR)) & _beyond_chance(size, tested)
        findings["Its baseline is far outside the tested range."] = far
    texts = np.array(list(findings))
    return np.array([" ".join(texts[found]) or None for found in np.transpose([*findings.values()])], object)


def _beyond_chance(values: Floats, tested: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """A few holdouts span a narrow range by chance alone, so being outside it says little.

    This is Student's prediction interval from the tested. Where they are too few to show their spread, that
    of all campaigns stands in, measured so that the far ones do not widen it.
    """
    known = values[tested]
    reach = _FAR_SDS * 1.4826 * np.median(np.abs(values - np.median(values)))
    if len(known) > 1:
        reach = min(reach, stdtrit(len(known) - 1, 1 - _BY_CHANCE / 2) * known.std(ddof=1))
    return np.abs(values - known.mean()) > reach * np.sqrt(1 + 1 / len(known))
