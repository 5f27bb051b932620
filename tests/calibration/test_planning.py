"""The plan of holdouts."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.calibration_portfolio import World, simulate
from rnnm_dagster import correct_bias
from rnnm_dagster.calibration.lift import corrected_lift
from rnnm_dagster.calibration.portfolio import prepare_portfolio
from rnnm_dagster.matching.headroom import largest_holdout

PROMISES = ["narrowing", "cumulative_narrowing", "total_sd_before", "total_sd_after"]
ONE = {
    "obs_att": 0.02,
    "obs_se": 0.01,
    "treated_mean": 0.1,
    "outcome_sd": 0.3,
    "n_treated": 50_000,
    "n_control": 150_000,
}


def planned(*changes):
    rows = [ONE | {"campaign": name} | change for name, change in zip("abcd", changes, strict=False)]
    return correct_bias(pd.DataFrame(rows)).plan()


def test_with_no_holdout_no_narrowing_is_promised():
    plan = planned({}, {"n_treated": 500_000}, {})
    assert list(plan["rank"]) == [1, 2, 3]
    assert plan.loc[0, ["campaign", "purpose"]].tolist() == ["b", "first holdout"]
    assert "makes verdicts possible" in plan["reason"][0]
    assert plan[PROMISES].isna().all(axis=None)
    assert not plan["calibrated"].any()


@pytest.mark.parametrize(("of_audience", "customers", "reach"), [(False, 250_000, 0.25), (True, 100_000, 1)])
def test_the_size_counts_a_rejected_holdout_and_follows_the_design(of_audience, customers, reach):
    rejected = {
        "n_holdout": 50_000,
        "holdout_fault": "It was not random.",
        "holdout_of_audience": of_audience,
    }
    step = planned(rejected).iloc[0]
    held = step["holdout_share"] * customers
    assert step["holdout_size"] == pytest.approx(held, abs=1)
    assert step["holdout_se"] == pytest.approx(0.3 / reach * np.sqrt(1 / held + 1 / (customers - held)))
    assert step["forgone"] == pytest.approx(held * reach * 0.02)
    assert "first fix the cause" in step["reason"]


def test_an_audience_that_is_too_small_is_named_so_and_comes_last():
    plan = planned({"n_treated": 200, "n_control": 400, "obs_se": 0.03}, {})
    assert plan[["campaign", "too_small"]].to_numpy().tolist() == [["b", False], ["a", True]]
    # (2.8 × 0.3 × 3 / 0.02)² / (0.3 × 0.7)
    assert "Its 600 customers are too few" in plan["reason"][1]
    assert "about 76,000" in plan["reason"][1]


def test_a_campaign_near_a_blocking_limit_keeps_most_of_its_customers():
    figures = {"balance": 0.2, "overlap": 0.0, "effective_sample": 169, "events": 2000}
    safe = largest_holdout(figures, 1077, takes_controls=True)
    step = planned({"largest_holdout_share": safe}).iloc[0]
    assert step["holdout_share"] == 0.05
    assert "matching's checks" in step["reason"]
    assert largest_holdout(figures | {"balance": 0.12}, 1077, takes_controls=True) > 0.3
    assert largest_holdout(figures, 1077, takes_controls=False) > 0.3
    assert largest_holdout(figures, 25, takes_controls=False) == 0


def test_a_withheld_campaign_is_offered_even_when_it_is_the_only_one():
    step = planned({"withheld": "No overlap."}).iloc[0]
    assert step["purpose"] == "withheld"
    assert np.isnan(step["forgone"])


def test_an_untested_kind_and_a_withheld_campaign_come_before_narrowing(campaigns):
    campaigns = campaigns.assign(channel="email", withheld=None)
    campaigns.loc[[7, 8], "channel"] = "display"
    campaigns.loc[9, "withheld"] = "No overlap."
    campaigns.loc[9, ["n_treated", "n_control"]] = 2_000_000
    campaigns.loc[9, "obs_se"] = 2e-4
    plan = correct_bias(campaigns, attributes=["channel"]).plan(20)
    assert sorted(plan["campaign"]) == list(campaigns["campaign"][6:])
    assert plan["campaign"][0] in ("c007", "c008")
    assert list(plan["purpose"][:2]) == ["untested kind", "withheld"]
    assert plan["reason"].str.contains('"channel"').sum() == 1
    assert plan["narrowing"][1] == 0
    assert 1 - plan["cumulative_narrowing"].iloc[-1] == pytest.approx((1 - plan["narrowing"]).prod())


def test_the_promise_is_the_average_of_exact_refits_over_what_the_holdout_may_read():
    frame = simulate(World(campaigns=12, holdouts=2, spread=0.02, attribute_effect=0), seed=1)
    priors = {"spread_sd": 0.3}
    correction = correct_bias(frame, scale="relative", priors=priors)
    step = correction.plan().iloc[0]
    row = frame["campaign"] == step["campaign"]

    def width(lift):
        return np.linalg.norm((lift["lift_high"] - lift["lift_low"]) * frame["n_treated"])

    effects = correction.draws.loc[correction.draws["parameter"] == f"effect[{step['campaign']}]", "value"]
    baseline = (frame["treated_mean"] - frame["obs_att"])[row].item()
    readings = np.random.default_rng(0).normal(effects * baseline, step["holdout_se"])
    widths = []
    for reading in np.quantile(readings, (np.arange(20) + 0.5) / 20):
        frame.loc[row, ["holdout_att", "holdout_se"]] = reading, step["holdout_se"]
        widths.append(width(corrected_lift(prepare_portfolio(frame, priors=priors), None)))
    assert step["narrowing"] == pytest.approx(1 - np.mean(widths) / width(correction.lift), rel=0.15)
