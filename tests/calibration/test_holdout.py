"""Holdout lift and checks from customer rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rnnm_dagster.calibration.holdout import holdout_lift, holdout_mismatch
from rnnm_dagster.calibration.holdout_checks import holdout_checks
from rnnm_dagster.customers import Customers

EFFECT = 0.5


def campaign(seed, n=2000, *, ghost=False, clusters=None):
    """Exposure follows a hidden intent. With clusters, whole clusters are withheld and share a shock."""
    rng = np.random.default_rng(seed)
    group = rng.integers(clusters, size=n) if clusters else np.arange(n)
    holdout = (rng.permutation(clusters or n) < 0.25 * (clusters or n))[group]
    x, intent = rng.standard_normal(n)[group], rng.standard_normal(n)
    reached = intent + 0.5 * x > 0.3
    y = 2 * x + intent + EFFECT * (reached & ~holdout) + rng.standard_normal(n)
    covariates = pd.DataFrame(
        {
            "x": x,
            "skewed": np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(0, 3, n)),
            "rare": (rng.random(n) < 0.002)[group],
            "region": pd.Categorical(rng.integers(5, size=n)[group]),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=n), "D"),
        }
    )
    return Customers(
        covariates,
        pd.DataFrame({"y": y}),
        reached & ~holdout,
        holdout,
        reached & holdout if ghost else None,
        pd.DataFrame({"cluster": group} if clusters else {}),
    )


def measure(customers, **options):
    return holdout_lift(customers, [], **options).iloc[0]


def failed(customers, **options):
    return {check.name for check in holdout_checks(customers, **options) if not check.passed}


def test_without_a_baseline_a_randomised_campaign_gets_welchs_test():
    customers = replace(campaign(0), holdout=None, randomised=True)
    y = customers.outcomes["y"]
    test = stats.ttest_ind(y[customers.treated], y[~customers.treated], equal_var=False)
    row = measure(customers)
    assert row["holdout_att"] == pytest.approx(y[customers.treated].mean() - y[~customers.treated].mean())
    assert row["holdout_att"] / row["holdout_se"] == pytest.approx(test.statistic)


def test_intent_to_treat_is_divided_by_the_exposure_rate():
    customers = campaign(0)
    y, held = customers.outcomes["y"], customers.holdout
    expected = (y[~held].mean() - y[held].mean()) / customers.treated[~held].mean()
    assert measure(customers)["holdout_att"] == pytest.approx(expected)


@pytest.mark.parametrize(("ghost", "clusters"), [(False, None), (True, None), (False, 80)])
def test_errors_and_covariance_match_repeated_campaigns(ghost, clusters):
    rows = []
    for seed in range(400):
        customers = campaign(seed, 1000, ghost=ghost, clusters=clusters)
        y, treated = customers.outcomes["y"].to_numpy(), customers.treated
        control = ~treated & ~customers.holdout
        signed = treated * (y - y[treated].mean()) / treated.sum()
        signed -= control * (y - y[control].mean()) / control.sum()
        row = measure(customers, contributions={"y": signed})
        rows.append(
            [y[treated].mean() - y[control].mean(), *row[["holdout_att", "holdout_se", "holdout_cov"]]]
        )
    obs, att, se, covariance = np.array(rows).T
    assert att.mean() == pytest.approx(EFFECT, abs=3 * att.std() / 20)
    assert se.mean() == pytest.approx(att.std(), rel=0.15)
    assert (np.abs(att - EFFECT) < 1.96 * se).mean() > 0.92
    assert covariance.mean() == pytest.approx(np.cov(obs, att)[0, 1], abs=3 * obs.std() * att.std() / 20)


def test_a_baseline_narrows_the_error_and_a_useless_one_does_no_harm():
    customers = campaign(0)
    plain = measure(customers)["holdout_se"]
    good, noise = 2 * customers.covariates["x"].to_numpy(), np.random.default_rng(9).normal(0, 50, 2000)
    assert measure(customers, baselines={"y": good})["holdout_se"] < 0.7 * plain
    assert measure(customers, baselines={"y": noise})["holdout_se"] < 1.01 * plain


@pytest.mark.parametrize("expected_events", [1.5, 4, 15])
@pytest.mark.parametrize("order_spread", [0, 1])
def test_few_conversions_do_not_give_a_falsely_small_error(expected_events, order_spread):
    rng = np.random.default_rng(0)
    treated = np.arange(4200) >= 200
    covered = []
    for _ in range(300):
        y = (rng.random(4200) < expected_events / 200) * rng.lognormal(0, order_spread, 4200)
        row = measure(Customers(pd.DataFrame(), pd.DataFrame({"y": y}), treated, randomised=True))
        covered.append(abs(row["holdout_att"]) < 1.96 * row["holdout_se"])
    assert np.mean(covered) > 0.93


@pytest.mark.parametrize("clusters", [None, 40])
def test_sound_holdouts_pass(clusters):
    for seed in range(100):
        assert not failed(campaign(seed, ghost=True, clusters=clusters), planned_share=0.25)


def test_each_fault_is_caught_and_rules_the_holdout_out():
    customers = campaign(0, 8000, ghost=True)
    x = customers.covariates["x"].to_numpy()
    assert failed(customers, planned_share=0.3) == {"sample_ratio"}
    leaky = replace(customers, treated=customers.treated | (customers.ghost & (np.arange(8000) % 10 > 0)))
    assert failed(leaky) == {"exposed_members"}
    shifted = customers.covariates.assign(x=x + 0.25 * customers.holdout)
    assert "imbalance" in failed(replace(customers, covariates=shifted))
    assert failed(replace(customers, ghost=customers.ghost & (np.arange(8000) % 2 == 0))) == {"ghost_ratio"}
    at_random = customers.holdout & (np.random.default_rng(1).random(8000) < 0.39)
    assert failed(replace(customers, ghost=at_random)) == {"ghost_imbalance", "post_campaign"}
    assert "imbalance" in failed(replace(customers, holdout=None, ghost=None, randomised=True))
    assert "were exposed" in holdout_lift(leaky, holdout_checks(leaky))["holdout_fault"][0]


def test_designs_that_measure_something_else_give_their_reason():
    customers = campaign(0)
    assert pd.isna(measure(customers)["holdout_fault"])
    assert "another offer" in measure(customers, control_is_offer=True)["holdout_fault"]
    assert "other arms" in measure(replace(customers, left_out=50))["holdout_fault"]
    assert pd.isna(measure(replace(customers, left_out=50, holdout=None, randomised=True))["holdout_fault"])
    assert "dropped 12" in holdout_mismatch(88, 100)
    assert holdout_mismatch(100, 100) is None


def test_experiments_that_say_nothing_give_no_number():
    customers = campaign(0)
    constant = replace(customers, outcomes=customers.outcomes * 0)
    lonely = replace(customers, holdout=np.arange(2000) == np.argmax(customers.holdout))
    for row in (measure(constant), measure(lonely)):
        assert np.isnan(row["holdout_se"])
        assert row["holdout_fault"]
    assert holdout_lift(replace(customers, holdout=None), []).empty
