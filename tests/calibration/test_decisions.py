"""Money."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rnnm_dagster import correct_bias
from rnnm_dagster.errors import InputError

HOLDOUT = ["holdout_att", "holdout_se", "holdout_cov"]
ECONOMICS = pd.DataFrame(
    {
        "campaign": list("abcd"),
        "cost": 900.0,
        "conversion": "bought",
        "value_per_conversion": 20,
        "margin": 0.5,
    }
)


@pytest.fixture(scope="module")
def mixed():
    """A clear experiment, a vague one, an uncalibrated campaign and a withheld one."""
    frame = pd.DataFrame(
        {
            "campaign": list("abcd"),
            "obs_att": [0.02, 0.005, 0.05, 0.05],
            "obs_se": [0.002, 0.004, 0.002, 0.002],
            "randomised": [True, True, False, False],
            "withheld": [None, None, None, "No overlap."],
        }
    )
    return correct_bias(frame.assign(outcome="bought", treated_mean=0.1, n_treated=10_000))


def test_money_by_hand(mixed):
    money = mixed.money(ECONOMICS)
    a, b = (money.campaigns.iloc[row] for row in (0, 1))
    figures = ["incremental_conversions", "incremental_revenue", "profit", "iroas", "cost_per_conversion"]
    assert list(a[figures]) == pytest.approx([200, 4000, 1100, 4000 / 900, 4.5], rel=0.01)
    assert a["cost_per_conversion_high"] == pytest.approx(900 / (200 - 1.96 * 20), rel=0.02)
    assert money.increments["relative_lift"][0] == pytest.approx(0.25, rel=0.01)
    assert b["p_break_even"] == pytest.approx(stats.norm.sf(90, 50, 40), abs=0.015)
    assert (a["verdict"], b["verdict"]) == ("paid off", "too close to call")
    assert b["cost_per_conversion_low"] > 0
    assert np.isnan(b["cost_per_conversion_high"])
    assert mixed.money(ECONOMICS.assign(cost=5000)).campaigns["verdict"][0] == "lost money"


@pytest.mark.parametrize(
    ("errors", "verdict"),
    [
        (2.1, "paid off"),
        (1.8, "likely paid off"),
        (1.4, "likely paid off"),
        (1.1, "too close to call"),
        (-1.1, "too close to call"),
        (-1.4, "likely lost money"),
        (-1.8, "likely lost money"),
        (-2.1, "lost money"),
    ],
)
def test_a_firm_verdict_needs_an_interval_that_excludes_zero(mixed, errors, verdict):
    """The margin on the revenue is 2,000 with a standard error of 200."""
    a = mixed.money(ECONOMICS.assign(cost=2000 - 200 * errors)).campaigns.iloc[0]
    assert a["verdict"] == verdict
    assert (a["profit_low"] * a["profit_high"] > 0) == (verdict in ("paid off", "lost money"))


def test_with_no_margin_there_is_a_break_even_margin_and_no_profit(mixed):
    money = mixed.money(ECONOMICS.drop(columns="margin"))
    assert money.campaigns.filter(regex="profit|p_break_even|verdict").isna().all(axis=None)
    needed = money.campaigns.filter(like="break_even_margin").to_numpy()
    assert needed[0] == pytest.approx(900 / (4000 + 1.96 * 400 * np.array([0, 1, -1])), rel=0.02)
    assert needed[1] == pytest.approx([0.9, 900 / (1000 + 1.96 * 800), np.nan], rel=0.06, nan_ok=True)
    assert np.isnan(needed[2:]).all()
    totals = money.totals.set_index("measure")["total"]
    assert "profit" not in totals
    assert list(totals[["cost", "iroas", "break_even_margin"]]) == pytest.approx([1800, 2.78, 0.36], rel=0.02)
    at_that_margin = mixed.money(ECONOMICS.assign(margin=needed[0, 0])).campaigns
    assert at_that_margin["profit"][0] == pytest.approx(0, abs=1)


def test_total_profit_counts_only_campaigns_with_a_margin(mixed):
    totals = mixed.money(ECONOMICS.assign(margin=[0.5, None, 0.5, 0.5])).totals.set_index("measure")
    assert list(totals.loc["profit", ["total", "n_campaigns"]]) == pytest.approx([1100, 1], rel=0.01)
    assert totals.loc["iroas", "n_campaigns"] == 2


def test_uncalibrated_and_withheld_get_no_verdict_and_stay_out_of_totals(mixed):
    money = mixed.money(ECONOMICS)
    assert money.campaigns.loc[2:, ["profit", "p_break_even", "verdict"]].isna().all(axis=None)
    assert money.increments.loc[3, ["incremental", "relative_lift"]].isna().all()
    totals = money.totals.set_index("measure")
    assert list(totals.loc["incremental_conversions", ["total", "n_left_out"]]) == pytest.approx(
        [250, 2], abs=3
    )
    assert totals.loc["cost", "total"] == 1800


def test_totals_say_when_audiences_overlap(mixed):
    notes = [mixed.money(ECONOMICS, overlap=share).totals["note"][0] for share in (0.4, None, 0)]
    assert "40%" in notes[0]
    assert "unknown" in notes[1]
    assert pd.isna(notes[2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"campaign": list("abcz")}, '"z".*unknown'),
        ({"cost": -1}, "negative"),
        ({"revenue": "x"}, "outcomes"),
    ],
)
def test_bad_economics_get_a_clear_message(mixed, change, message):
    with pytest.raises(InputError, match=message):
        mixed.money(ECONOMICS.assign(**change))


def test_totals_carry_the_bias_that_campaigns_share(correction, campaigns):
    money = correction.money(campaigns[["campaign"]].assign(conversion="converted", revenue="cents"))
    own, total = money.campaigns, money.totals.set_index("measure").loc["incremental_conversions"]
    lift = correction.lift[:14]
    widths = own["incremental_conversions_high"] - own["incremental_conversions_low"]
    assert np.allclose(widths, (lift["lift_high"] - lift["lift_low"]) * campaigns["n_treated"], rtol=0.08)
    assert np.allclose(own["incremental_revenue"] / 100, own["incremental_conversions"], atol=0.03 * widths)
    width = total["total_high"] - total["total_low"]
    assert width > 1.15 * np.sqrt((widths**2).sum())
    planned = correction.plan().query("outcome == 'converted'")["total_sd_before"].iloc[0]
    assert width / 3.92 == pytest.approx(planned, rel=0.1)
