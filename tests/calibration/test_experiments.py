"""Experiments as teams really run them: leaky, stratified, skewed, shared, and exported too late."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from rnnm_dagster.calibration import audiences
from rnnm_dagster.calibration.holdout import holdout_lift
from rnnm_dagster.calibration.holdout_checks import holdout_checks
from rnnm_dagster.customers import Customers
from rnnm_dagster.inputs.loading import customers_from_frame

N = 6000


def customers_of(columns, **keys):
    keys = {"covariates": ["x*"], "treatment": "t", "outcomes": ["y"]} | keys
    return customers_from_frame(pd.DataFrame(columns), **keys)


def measure(customers, **keys):
    return holdout_lift(customers, holdout_checks(customers), **keys).iloc[0]


def assert_covers(row, truth):
    assert pd.isna(row["holdout_fault"]), row["holdout_fault"]
    assert row["holdout_att"] == pytest.approx(truth, abs=3 * row["holdout_se"])


def assert_honest(rows, truth):
    att, se = np.array([row[["holdout_att", "holdout_se"]] for row in rows], float).T
    assert att.mean() == pytest.approx(truth, abs=3.5 * att.std() / len(att) ** 0.5)
    assert se.mean() == pytest.approx(att.std(), rel=0.2)


@pytest.mark.parametrize("reach", [1.0, 0.6])
def test_a_leak_gives_the_wald_estimate(reach):
    rng = np.random.default_rng(0)
    x, held = rng.normal(size=N), rng.random(N) < 0.2
    t = np.where(held, x > 1.2, rng.random(N) < reach)
    y = 3 * x + 2 * t + rng.normal(size=N)
    row = measure(customers_of({"x": x, "h": held, "t": t, "y": y}, holdout="h"))
    assert row["holdout_att"] == pytest.approx(np.cov(y, held)[0, 1] / np.cov(t, held)[0, 1])
    assert_covers(row, 2)


def test_a_holdout_that_was_mailed_like_everyone_is_set_aside():
    rng = np.random.default_rng(0)
    columns = {"x": rng.normal(size=N), "h": rng.random(N) < 0.2, "t": rng.random(N) < 0.5}
    row = measure(customers_of(columns | {"y": rng.normal(size=N)}, holdout="h"))
    assert "too small" in row["holdout_fault"]


def test_the_undelivered_are_not_controls():
    rng = np.random.default_rng(0)
    active, held = rng.normal(size=N), rng.random(N) < 0.2
    t = ~held & (active > -0.5)
    columns = {"h": held, "t": t, "y": 3 * active + 2 * t + rng.normal(size=N)}
    row = measure(customers_of(columns, holdout="h", randomised=True, covariates=[]))
    assert row["design"] == "itt"
    assert_covers(row, 2)


def test_a_baseline_narrows_a_randomised_campaign():
    rng = np.random.default_rng(0)
    x, t = rng.lognormal(size=N), rng.random(N) < 0.8
    customers = customers_of({"x": x, "t": t, "y": 10 * x + 2 * t + rng.normal(size=N)}, randomised=True)
    row = measure(customers, baselines={"y": 10 * x})
    assert_covers(row, 2)
    assert row["holdout_se"] == pytest.approx(np.sqrt(1 / t.sum() + 1 / (~t).sum()), rel=0.1)


def tiers(seed, rates, n=1200):
    """A tier's rate of exposure, its level and its effect all rise together."""
    rng = np.random.default_rng(seed)
    tier = rng.integers(len(rates), size=n)
    t = rng.random(n) < np.array(rates)[tier]
    outcomes = pd.DataFrame({"y": 5 * np.array(rates)[tier] * (1 + t) + rng.normal(size=n)})
    labels = pd.DataFrame({"tier": pd.Categorical(tier)})
    return Customers(labels, outcomes, t, exact=labels, randomised=True)


def test_rates_that_differ_between_strata_give_the_effect_on_the_exposed():
    rates = np.array([0.2, 0.5, 0.9])
    rows = [measure(tiers(seed, rates)) for seed in range(150)]
    assert all(pd.isna(row["holdout_fault"]) for row in rows)
    assert_honest(rows, np.average(5 * rates, weights=rates))


def test_a_stratum_with_no_controls_is_left_out_and_tiny_strata_are_not():
    customers = tiers(0, [0.5, 0.5, 1.0])
    row = measure(customers)
    assert row["n_exposed"] == (customers.treated & (customers.exact["tier"] != 2)).sum()
    assert_covers(row, 2.5)
    tiny = tiers(0, [0.8] * 400)
    assert measure(tiny)["n_exposed"] == tiny.treated.sum()


def test_a_real_imbalance_shows_within_strata():
    customers = tiers(0, [0.2, 0.9], N)
    x = np.random.default_rng(1).normal(size=N) + 0.3 * customers.treated
    assert '"x"' in measure(replace(customers, covariates=pd.DataFrame({"x": x})))["holdout_fault"]


@pytest.mark.parametrize(("controls", "lift"), [(0.05, 0), (0.05, 0.3), (0.95, 0)])
def test_skewed_revenue_in_a_small_arm_is_not_taken_for_a_gain(controls, lift):
    rng, scores = np.random.default_rng(0), []
    for _ in range(200):
        t = rng.random(10_000) > controls
        y = (rng.random(10_000) < 0.15 * (1 + lift * t)) * rng.lognormal(0, 2, 10_000)
        row = holdout_lift(Customers(pd.DataFrame(), pd.DataFrame({"y": y}), t, randomised=True), []).iloc[0]
        scores.append((row["holdout_att"] - 0.15 * lift * np.exp(2)) / row["holdout_se"])
    assert np.mean(np.abs(scores) < 1.96) >= 0.93
    assert max(np.mean(np.array(scores) > 1.28), np.mean(np.array(scores) < -1.28)) <= 0.12


def exported(held_by=0.0, changed_by=0.0):
    rng = np.random.default_rng(0)
    x = rng.normal(size=N)
    held = rng.random(N) < expit(held_by * x - 1.5)
    t = ~held & (rng.random(N) < expit(x))
    columns = {"x": x, "x_visits": rng.poisson(2 + changed_by * t), "h": held, "t": t, "y": x + t}
    return measure(customers_of(columns, holdout="h"))


def test_a_covariate_that_the_campaign_changed_rules_out_matching_too():
    assert '"x_visits"' in exported(changed_by=2)["matched_fault"]
    assert pd.isna(exported()["matched_fault"])


def test_a_holdout_that_no_effect_could_explain_leaves_matching_alone():
    row = exported(held_by=1.5)
    assert '"x"' in row["holdout_fault"]
    assert pd.isna(row["matched_fault"])


def sharing(holdouts, reach=0.4, strata=None):
    """Campaigns to one population, aimed at the same warm customers. Returns those found to share."""
    rng = np.random.default_rng(1)
    warmth, ids = rng.normal(size=N), audiences.hash_ids(pd.Series(range(N)))
    exact = pd.DataFrame() if strata is None else pd.DataFrame({"tier": pd.Categorical(warmth > 0)})
    samples, exposed = {}, []
    for name, held in enumerate(holdouts):
        held = held & (True if strata is None else (warmth < 0) | (rng.random(N) < strata))
        t = ~held & (rng.random(N) < 2 * reach * expit(warmth))
        samples[str(name)] = audiences.sample_arms(Customers(exact, exact, t, held, exact=exact), ids)
        exposed.append((str(name), ids[t]))
    checks = audiences.shared_holdouts(samples, exposed)
    return [name for name, check in checks.items() if not check.passed]


def test_a_holdout_kept_from_other_campaigns_is_found_from_the_ids():
    own = list(np.random.default_rng(0).random((40, N)) < 0.1)
    assert sharing(own) == sharing(own, strata=0.3) == []
    assert sharing([own[0], own[1], own[0]]) == ["0", "2"]
    assert len(sharing([own[0]] * 40, reach=0.01)) == 40
