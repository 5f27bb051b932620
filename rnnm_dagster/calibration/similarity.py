"""Which campaigns are unlike all that were tested, so that their correction is an extrapolation."""

import numpy as np
from numpy.typing import NDArray

from rnnm_dagster.calibration.frames import Floats
from rnnm_dagster.calibration.portfolio import OutcomeModel
from rnnm_dagster.calibration.scales import CLEARLY

BASELINE_FACTOR = 3.0
WARMTH = 0.7


def unlike_tested(outcome: OutcomeModel) -> NDArray[np.object_]:
    """For each modelled campaign, how it differs in plain words, or None."""
    model = outcome.evidence
    # A global control group tests every campaign that it was kept from.
    tested = np.asarray(abs(model.gaps).sum(axis=0) > 0).ravel()

    def outside(values: Floats, margin: Floats | float) -> NDArray[np.bool_]:
        return (values < values[tested].min() - margin) | (values > values[tested].max() + margin)

    findings = {}
    for name, values in outcome.attributes.items():
        if values.dtype == np.float64:
            far = outside(values.to_numpy(), values.std(ddof=0))
            findings[f'Its "{name}" is far outside the tested range.'] = far
        else:
            findings[f'No tested campaign has its "{name}".'] = ~values.isin(values[tested]).to_numpy()
    removed = outcome.removed.to_numpy()
    findings["Its audience is far warmer or colder than any that was tested."] = outside(removed, WARMTH)
    usual = max(np.ptp(model.obs[tested]), np.abs(model.obs[tested]).mean())
    findings["Its matched lift is far outside the tested range."] = outside(
        model.obs, usual + CLEARLY * np.sqrt(model.obs_var)
    )
    baseline = (outcome.rows["treated_mean"] - outcome.rows["obs_att"]).to_numpy()
    if (baseline[tested] > 0).all():
        size = np.log(np.maximum(baseline, np.finfo(float).tiny))
        findings["Its baseline is far outside the tested range."] = outside(size, np.log(BASELINE_FACTOR))
    texts = np.array(list(findings))
    return np.array([" ".join(texts[found]) or None for found in np.transpose([*findings.values()])], object)
