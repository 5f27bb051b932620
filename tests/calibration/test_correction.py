"""Evidence grades, scales, accuracy and messages."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.calibration import SCENARIOS, coverage, rmse, study
from rnnm_dagster import correct_bias
from rnnm_dagster.calibration.discrepancy import discrepancy_table
from rnnm_dagster.calibration.lift import LIFT, corrected_lift
from rnnm_dagster.calibration.portfolio import prepare_portfolio
from rnnm_dagster.errors import InputError

HOLDOUT = ["holdout_att", "holdout_se", "holdout_cov"]


def exact(frame, **options):
    return corrected_lift(prepare_portfolio(frame, **options), None)


def changed(frame, row, **values):
    frame = frame.copy()
    for column, value in values.items():
        frame[column] = frame[column].astype(object) if column in frame else None
        frame.loc[row, column] = value
    return frame


def test_correction_cuts_the_error_to_a_third():
    rows = study(SCENARIOS["8 holdouts"], 30, fit="unpooled")
    untested, tested = rows[rows["evidence"] == "calibrated"], rows[rows["evidence"] == "experiment"]
    assert rmse(untested, "lift") < rmse(untested, "obs_att") / 3
    assert coverage(untested) >= 0.92
    assert rmse(tested, "lift") < rmse(tested, "holdout_att")


@pytest.mark.parametrize("name", SCENARIOS)
def test_intervals_cover_under_stress(name):
    # Campaigns of one portfolio miss together, so 12 portfolios can show only a gross fault.
    assert coverage(study(SCENARIOS[name], 12, fit="unpooled")) >= 0.85


def test_the_noise_of_the_baseline_counts_with_the_bias():
    # The true baseline is twice the matched one, so the lift is treated_mean − 2·B and its error is 2·obs_se.
    tested = pd.DataFrame({"campaign": range(40), "obs_se": 1e-4, "holdout_att": 0.0, "holdout_se": 1e-4})
    frame = pd.concat([tested, pd.DataFrame({"campaign": [40], "obs_se": 0.01})])
    last = exact(frame.assign(obs_att=0.1, treated_mean=0.2)).iloc[-1]
    assert (last["lift"], last["lift_sd"]) == pytest.approx((0, 0.02), abs=1e-5)


def test_without_holdouts_the_lift_is_uncalibrated_and_unmoved(campaigns):
    lift = correct_bias(campaigns.drop(columns=HOLDOUT)).lift
    assert set(lift["evidence"]) == {"uncalibrated"}
    assert np.array_equal(lift[["lift", "lift_sd"]], campaigns[["obs_att", "obs_se"]])
    baseline = campaigns["treated_mean"] - campaigns["obs_att"]
    assert np.allclose(baseline * (1 + lift["bias_to_erase"]), campaigns["treated_mean"])


@pytest.mark.parametrize(
    ("values", "evidence", "own"),
    [
        ({"randomised": True}, "experiment", "holdout_att"),
        ({"randomised": True, "holdout_att": None, "holdout_se": None}, "experiment", "obs_att"),
        ({"holdout_mismatch": "Because."}, "experiment", "holdout_att"),
        ({"withheld": "Because.", "obs_att": None, "obs_se": None}, "experiment", "holdout_att"),
        ({"holdout_fault": "Because."}, "calibrated", None),
        ({"holdout_fault": "Because.", "withheld": "No overlap."}, "withheld", None),
        ({"holdout_fault": "Because.", "randomised": True}, "withheld", None),
    ],
)
def test_a_holdout_that_may_not_train_teaches_the_others_nothing(campaigns, values, evidence, own):
    frame = changed(campaigns, 0, **{"holdout_att": -0.5} | values)
    lift = exact(frame)
    assert np.allclose(lift[LIFT][1:], exact(campaigns[1:])[LIFT], rtol=1e-5)
    assert lift["evidence"][0] == evidence
    assert np.isnan(lift["lift"][0]) == (evidence == "withheld")
    if own:
        assert lift["lift"][0] == frame[own][0]
    if "Because." in values.values():
        assert "Because." in lift["reason"][0]
    if "randomised" not in values:
        row = discrepancy_table(prepare_portfolio(frame)).iloc[0]
        assert not row["trains"]
        assert "Because." in row["reason"]


@pytest.mark.parametrize("scale", ["relative", "additive", "log"])
def test_units_and_row_order_change_nothing(campaigns, scale):
    cents = campaigns.assign(holdout_cov=campaigns["holdout_cov"] * 1e4, breadth=campaigns["breadth"] * 7 + 3)
    cents[["obs_att", "obs_se", "treated_mean", "holdout_att", "holdout_se"]] *= 100
    options = {"scale": scale, "attributes": ["breadth", "channel"]}
    expected = 100 * exact(campaigns, **options)[LIFT].to_numpy()
    assert exact(cents[::-1], **options)[LIFT].to_numpy()[::-1] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("scale", "lift"), [("relative", 0.42), ("log", 0.42), ("additive", 0.48)])
def test_each_scale_carries_the_bias_in_its_own_way(scale, lift):
    tested = pd.DataFrame({"campaign": range(9), "obs_att": 0.03, "treated_mean": 0.13, "holdout_att": 0.01})
    strong = pd.DataFrame({"campaign": [9], "obs_att": 0.5, "treated_mean": 0.9})
    frame = pd.concat([tested.assign(holdout_se=1e-4), strong]).assign(obs_se=1e-4)
    assert exact(frame, scale=scale)["lift"].iloc[-1] == pytest.approx(lift, abs=1e-4)


def test_a_scale_that_the_data_do_not_support_gives_way(campaigns):
    def scale(frame, wanted="relative"):
        return prepare_portfolio(frame, scale=wanted).outcomes[0].scale

    assert scale(changed(campaigns, 9, treated_mean=-1.0)).name == "relative"
    assert "not clearly positive" in scale(campaigns.assign(treated_mean=campaigns["obs_att"])).note
    assert scale(changed(campaigns, 9, treated_mean=campaigns["obs_att"][9])).name == "relative"
    assert scale(changed(campaigns, 0, holdout_att=campaigns["treated_mean"][0]), "log").name == "relative"


def test_a_campaign_unlike_the_tested_is_flagged_and_less_sure(campaigns):
    options = {"attributes": ["breadth", "channel"]}
    frame = changed(changed(campaigns, 8, channel="post"), 9, breadth=30.0)
    frame = changed(frame, 10, obs_att=0.2, treated_mean=0.23)
    lift = exact(frame, **options)
    assert '"channel"' in lift["unlike_tested"][8]
    assert '"breadth"' in lift["unlike_tested"][9]
    assert "matched lift" in lift["unlike_tested"][10]
    assert lift["unlike_tested"][[6, 7, 11, 12, 13]].isna().all()
    assert lift["lift_sd"][8] > 1.5 * exact(campaigns, **options)["lift_sd"][8]


@pytest.mark.parametrize(
    ("row", "values", "message"),
    [
        (7, {"obs_se": 0}, '"c007".*obs_se is 0'),
        (7, {"obs_se": -1}, "obs_se is -1"),
        (7, {"obs_se": None}, "obs_se is missing"),
        (7, {"obs_att": None}, "obs_att is missing"),
        (7, {"obs_att": "n/a yet"}, '"n/a yet", not a finite number'),
        (7, {"obs_att": np.inf}, "not a finite number"),
        (1, {"holdout_se": 0}, '"c001".*holdout_se is 0'),
        (1, {"holdout_se": None}, "holdout_se is missing"),
        (1, {"holdout_att": None}, "holdout_att is missing"),
        (1, {"holdout_cov": 0.5}, "not the correlation"),
        (7, {"campaign": "c001"}, '"c001".*duplicate'),
        (7, {"campaign": None}, "row 8: the campaign has no name"),
        (7, {"treated_mean": None}, "treated_mean is missing"),
        (7, {"breadth": None}, '"c007".*attribute "breadth" is missing'),
        (7, {"breadth": "wide"}, "text here and a number elsewhere"),
        (7, {"randomised": "no"}, "True or False"),
    ],
)
def test_bad_values_get_a_clear_message(campaigns, row, values, message):
    with pytest.raises(InputError, match=message):
        correct_bias(changed(campaigns, row, **values), attributes=["breadth"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": "ratio"}, "not a scale"),
        ({"attributes": ["reach"]}, 'no column for the attribute "reach"'),
        ({"priors": {"mean": 1}}, '"mean" is not a prior'),
        ({"priors": {"mean_sd": 0}}, "above zero"),
        ({"priors": {"mean_sd": 1e9}}, "Check its unit"),
        ({"seed": -1}, "seed is -1"),
    ],
)
def test_bad_options_get_a_clear_message(campaigns, options, message):
    with pytest.raises(InputError, match=message):
        correct_bias(campaigns, **options)


def test_a_correction_prints_and_plots(correction, campaigns):
    assert "16 calibrated, 12 experiment" in repr(correction)
    assert len(correction.to_frame()) == 28
    assert correction.plot("cents").axes
    html = correct_bias(changed(campaigns.drop(columns=HOLDOUT), 0, campaign="<i>a</i>"))._repr_html_()
    assert "&lt;i&gt;a" in html
    assert "<i>" not in html
