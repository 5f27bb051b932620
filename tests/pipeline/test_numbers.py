"""What is published is what the Python API gives, and what can be worked out by hand."""

import arviz as az
import numpy as np
import pandas as pd
import pytest

from rnnm_dagster import correct_bias, estimate
from rnnm_dagster.calibration import audiences as audience
from rnnm_dagster.calibration.posterior import to_arviz
from rnnm_dagster.errors import InputError
from rnnm_dagster.pipeline import audit
from rnnm_dagster.warehouse.tables.catalogue import PUBLISHED

KEY = ["campaign", "outcome"]


@pytest.fixture(scope="module")
def tables(calibrated_original):
    return calibrated_original.results()


def test_matching_agrees_with_the_api(calibrated_original, tables):
    for campaign, outcome in (("untested", "converted"), ("held", "revenue")):
        frame = calibrated_original.frame(campaign)
        frame = frame[~frame["holdout"].astype(bool)] if "holdout" in frame else frame
        placebo = "converted_before" if campaign == "untested" else None
        expected = estimate(
            frame, placebo=placebo, treatment="exposed", outcome=outcome, covariates=["pre_*"], projections=3
        )
        row = tables["median_att"].set_index(KEY).loc[campaign, outcome]
        for name in ("att", "se", "ci_low", "ci_high", "naive_att", "n_treated", "n_control"):
            assert row[name] == pytest.approx(getattr(expected, name), rel=1e-9)
        projections = tables["projection_att"].query("campaign == @campaign and outcome == @outcome")["att"]
        assert list(projections) == pytest.approx(list(expected.projection_atts), rel=1e-9)
        assert row["att"] == pytest.approx(np.median(projections))


def test_correction_agrees_with_the_api(tables):
    frame = tables["median_att"].rename(columns={"att": "obs_att", "se": "obs_se"})
    frame = frame.merge(tables["holdout_lift"], on=KEY, how="left")
    frame["randomised"] = frame["campaign"] == "trial"
    frame["breadth"] = np.where(frame["campaign"] == "held", 0.2, 0.4)
    expected = correct_bias(frame, attributes=["breadth"]).lift
    columns = [*KEY, "lift", "lift_sd", "lift_low", "lift_high", "evidence"]
    pd.testing.assert_frame_equal(tables["corrected_lift"][columns], expected[columns], check_dtype=False)


def test_each_kind_of_evidence(tables, calibrated_original):
    evidence = tables["corrected_lift"].set_index(KEY)["evidence"]
    assert evidence["untested", "converted"] == evidence["summarised", "revenue"] == "calibrated"
    assert (
        set(evidence[["ghosted", "held", "trial"]]) == {evidence["summarised", "converted"]} == {"experiment"}
    )
    holdouts = tables["holdout_lift"].query("outcome == 'converted'").set_index("campaign")
    designs = {"ghosted": "ghost", "held": "itt", "summarised": "lift_test", "trial": "randomised"}
    assert holdouts["design"].to_dict() == designs
    assert holdouts.loc["summarised", "holdout_att"] == pytest.approx(0.04 / 0.4)
    assert holdouts.loc["ghosted", "holdout_cov"] > 0
    means = calibrated_original.frame("trial").groupby("exposed")["converted"].mean()
    assert holdouts.loc["trial", "holdout_att"] == pytest.approx(means.iloc[1] - means.iloc[0], abs=0.015)
    assert "trial" not in set(tables["discrepancy"]["campaign"])


def test_every_table_is_filled_and_keyed_as_declared(tables):
    assert set(tables) == {table.name for table in PUBLISHED}
    # This home has no logs, its campaigns' errors are independent, and this is its first refresh.
    unused = {"logs", "log_campaigns", "lift_curve", "later_sends", "programme_lift", "error_correlations"}
    unused.add("money_changes")
    for table in PUBLISHED:
        rows = tables[table.name]
        assert list(rows) == table.names
        assert rows.empty == (table.name in unused), table.name
        assert not rows.duplicated(list(table.key)).any(), table.name


def test_draws_load_back_into_arviz(tables):
    summary = az.summary(to_arviz(tables["bias_posterior"], "converted"), round_to="none")
    stored = tables["bias_parameters"].query("outcome == 'converted'").set_index("parameter")
    assert summary.loc["spread", "mean"] == pytest.approx(stored.loc["spread", "mean"])
    assert summary["r_hat"].max() < 1.01


def test_without_a_holdout_nothing_is_corrected_or_totalled(plain_original):
    tables = plain_original.results()
    assert set(tables["corrected_lift"]["evidence"]) == {"uncalibrated"}
    assert list(tables["corrected_lift"]["lift"]) == list(tables["median_att"]["att"])
    assert tables["campaign_money"]["verdict"].isna().all()
    assert tables["portfolio_totals"].empty and tables["bias_posterior"].empty


def test_an_unsupported_estimate_is_withheld(empty):
    frame = empty.write("aimed", 1)
    rng = np.random.default_rng(0)
    frame["pre_score"] = 10 * frame["exposed"].astype(float) + rng.normal(size=len(frame))
    frame.to_parquet(empty.path("aimed"))
    empty.configure(settings={"method": "euclidean"})
    assert empty.refresh().success
    tables = empty.results()
    assert set(tables["corrected_lift"]["evidence"]) == {"withheld"}
    assert tables["corrected_lift"]["lift"].isna().all() and tables["corrected_lift"]["reason"].notna().all()
    assert tables["median_att"]["att"].notna().all()
    assert list(tables["projection_att"]["projection"]) == [0, 0]


def test_audit_weights_and_pairs_are_by_customer_id(calibrated_original):
    home, frame = calibrated_original.home, calibrated_original.frame("held")
    frame.index = frame["customer_id"].astype(str)
    weights = audit.weights(home, "held").query("outcome == 'converted'")
    own = frame.loc[weights["id"].astype(str)]
    assert list(weights["arm"] == "holdout") == list(own["holdout"].astype(bool))
    totals = weights.groupby("arm", observed=True)["weight"].sum()
    assert totals["control"] == pytest.approx(frame["exposed"].sum(), rel=1e-4)
    assert totals["holdout"] == 0
    pairs = audit.pairs(home, "held", "revenue", projection=2)
    assert frame.loc[pairs["treated_id"].astype(str), "exposed"].all()
    assert not frame.loc[pairs["control_id"].astype(str), ["exposed", "holdout"]].to_numpy().any()
    with pytest.raises(InputError, match="no projection 3"):
        audit.pairs(home, "held", projection=3)
    with pytest.raises(InputError, match='no published results for "hold"'):
        audit.weights(home, "hold")


@pytest.mark.parametrize("campaign", ["held", "ghosted", "trial"])
def test_the_audit_gives_the_published_figures_again(calibrated_original, tables, campaign):
    for outcome, rows in audit.weights(calibrated_original.home, campaign).groupby("outcome"):
        treated, control = (
            np.average(arm["value"] - arm["adjustment"], weights=arm["weight"])
            for arm in (rows[rows["arm"] == name] for name in ("treated", "control"))
        )
        assert treated - control == pytest.approx(
            tables["median_att"].set_index(KEY).loc[(campaign, outcome), "att"]
        )
        tested = rows["holdout_weight"] @ (rows["value"] - rows["holdout_adjustment"])
        assert tested == pytest.approx(
            tables["holdout_lift"].set_index(KEY).loc[(campaign, outcome), "holdout_att"]
        )


def test_a_holdout_shared_by_campaigns_is_nobodys_unless_the_user_says_so(empty):
    rng = np.random.default_rng(0)
    x, held = rng.normal(size=4000), rng.random(4000) < 0.2
    sent = (rng.normal(size=(3, 4000)) < 0.3 * x) & ~held
    shared = {
        "customer_id": range(4000),
        "pre_x": x,
        "held": held,
        "revenue": 5 * x + sent.sum(axis=0) + rng.normal(size=4000),
    }
    empty.path("a").parent.mkdir()
    for name, exposed in zip("abc", sent, strict=True):
        pd.DataFrame(shared | {"exposed": exposed}).to_parquet(empty.path(name))
    defaults = {"outcomes": "revenue", "conversion": None, "holdout": "held", "method": "euclidean"}
    empty.configure(defaults=defaults, entries=[{"name": "c", "id": None, "holdout_scope": "global"}])
    assert empty.refresh().success
    lifts = empty.results()["corrected_lift"].set_index("campaign")
    assert set(lifts["evidence"]) == {"uncalibrated"} and list(lifts["lift"]) == pytest.approx(
        [1] * 3, abs=0.2
    )
    assert '"b"' in lifts.loc["a", "reason"] and "holdout_scope: global" in lifts.loc["c", "reason"]
    # The method has no outcome model of its own, and the holdout is adjusted all the same.
    assert empty.results()["holdout_lift"]["holdout_se"].max() < 0.15
    empty.configure(defaults=defaults | {"holdout_scope": "campaign"}, retired=["c"])
    assert empty.refresh().success
    assert set(empty.results()["corrected_lift"]["evidence"]) == {"experiment"}


def test_a_covariate_exported_after_the_campaign_withholds_the_lift(empty):
    frame = empty.write("late", 1, customers=4000, holdout_share=0.3)
    visits = np.random.default_rng(0).poisson(2 + 2.0 * frame["exposed"])
    frame.assign(pre_visits=visits).to_parquet(empty.path("late"))
    empty.configure(defaults={"holdout": "holdout"})
    assert empty.refresh().success
    lifts = empty.results()["corrected_lift"]
    assert set(lifts["evidence"]) == {"withheld"} and lifts["reason"].str.contains('"pre_visits"').all()


def test_audience_overlap_is_exact_when_small_and_close_when_sampled(monkeypatch):
    ranges = {"a": range(40_000), "b": range(30_000, 50_000), "c": range(90_000, 100_000)}
    # The same ids as numbers in one campaign and as text in another.
    ids = {name: pd.Series(list(map(str, span)) if name == "b" else span) for name, span in ranges.items()}
    audiences = [(name, audience.hash_ids(values)) for name, values in ids.items()]
    exact = audience.overlap(audiences, 70_000)
    assert list(exact["shared"]) == [0.25, 0.5, 0]
    assert exact["portfolio_shared"][0] == pytest.approx(1 / 6)
    monkeypatch.setattr(audience, "EXACT_UP_TO", 14_000)
    sampled = audience.overlap(audiences, 70_000)
    assert list(sampled["shared"]) != list(exact["shared"])
    assert list(sampled["shared"]) == pytest.approx([0.25, 0.5, 0], abs=0.03)
