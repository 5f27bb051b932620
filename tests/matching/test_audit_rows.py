"""The audit's rows give the estimate, by arithmetic that a spreadsheet can do."""

import numpy as np
import pytest

from rnnm_dagster.inputs.loading import customers_from_frame
from rnnm_dagster.matching import stages
from rnnm_dagster.matching.options import METHODS, Options
from rnnm_dagster.matching.sample import prepare

SETTINGS = [
    *({"method": method} for method in METHODS),
    {"projections": 5},
    {"caliper": 0.2},
    {"method": "rnnm", "bias_adjust": True, "k": 3, "caliper": 0.2},
    {"method": "euclidean", "bias_adjust": True},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_weights_and_adjustments_reproduce_the_estimate(campaign, settings):
    frame = campaign(600).assign(z=lambda f: f["y"] > 1, held=lambda f: ~f["t"] & (f.index < 60))
    customers = customers_from_frame(
        frame, treatment="t", outcomes=["z", "y"], covariates=["a", "b", "2"], holdout="held"
    )
    sample, options = prepare(customers), Options(**{"projections": 4} | settings)
    scores = stages.fit_scores(sample, options)
    matches = stages.match(sample, scores, options, range(stages.projection_count(options)))
    for name, found in stages.summarise(sample, scores, options, matches).items():
        rows = stages.audit_rows(sample, scores, options, name, found.projection_atts)
        left = frame[name] - rows["adjustment"]
        treated, control = (
            np.average(left[arm], weights=rows["weight"][arm]) for arm in (frame["t"], ~frame["t"])
        )
        assert treated - control == pytest.approx(found.att, abs=1e-10)
        assert not rows["weight"][frame["held"]].any()
