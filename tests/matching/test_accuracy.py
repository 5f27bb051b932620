"""Known effects. The long versions of these are in benchmarks/."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.designs import designs, rules
from benchmarks.intricate import DEVELOPMENT
from rnnm_dagster import estimate, pseudo_treated
from rnnm_dagster.simulation.campaign import simulate_wide_campaign


def test_guided_mends_the_sign_that_rnnm_gets_wrong():
    made = simulate_wide_campaign(customers=20_000, seed=11)
    columns = {
        "treatment": "exposed",
        "outcome": "converted",
        "covariates": made.covariates,
        "projections": 9,
    }
    guided, published = (estimate(made.frame, **columns, method=method) for method in ("guided", "rnnm"))
    assert abs(guided.att - made.att["converted"]) < 2.5 * guided.se
    assert guided.naive_att < published.att < 0 < guided.ci_low
    assert guided.withheld is None
    assert "effect of targeting" in published.withheld


def test_without_overlap_the_estimate_is_close_but_withheld():
    draws = [designs(None)["paper"](seed) for seed in range(12)]
    found = [estimate(draw.frame, **draw.columns, projections=5) for draw in draws]
    assert np.mean([(result.att - 1) ** 2 for result in found]) < 0.064  # the published method's
    assert all(result.withheld for result in found)


@pytest.mark.parametrize("method", ["guided", "aipw", "rnnm", "euclidean", "propensity"])
def test_standard_errors_are_not_smaller_than_the_errors(campaign, run, method):
    adjust = {"bias_adjust": True} if method in ("rnnm", "euclidean") else {}
    found = [run(campaign(500, seed), method=method, projections=3, **adjust) for seed in range(60)]
    assert np.mean([result.ci_low < 1 < result.ci_high for result in found]) >= 0.88
    if method == "guided":
        assert np.std([(result.att - 1) / result.se for result in found]) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(("width", "sound"), [(600, True), (1500, False)])
def test_many_weak_confounders_are_not_dropped(run, width, sound):
    rng = np.random.default_rng(0)
    flags = rng.random((12_000, width)) < 0.3
    warmth = (flags - 0.3) @ rng.standard_normal(width) / np.sqrt(0.21 * width)
    t = rng.logistic(size=12_000) < warmth
    arms = pd.DataFrame({"t": t, "y": warmth + t + rng.standard_normal(12_000)})
    found = run(pd.concat([pd.DataFrame(flags).add_prefix("x"), arms], axis=1), projections=3)
    assert found.naive_att > 1.7
    assert found.att == pytest.approx(1, abs=0.06 if sound else 0.2)
    assert found.withheld is None if sound else "Many small gaps" in found.withheld


def test_targeting_by_rules_leaves_little_bias(run):
    rng = np.random.default_rng(0)
    x, noise = rng.standard_normal((15_000, 15)), rng.standard_normal(15_000)
    odds, untreated, effect = rules(x)
    t = rng.logistic(size=15_000) < odds
    found = run(pd.DataFrame(x).add_prefix("x").assign(t=t, y=untreated + effect * t + noise), projections=3)
    luck = noise[t].mean() - np.average(noise[~t], weights=found.weights[~t])
    assert found.naive_att > 1.3
    assert found.att - luck == pytest.approx(effect[0], abs=0.05)


@pytest.mark.parametrize(("design", "most"), [("pockets", 0.035), ("ratios", 0.05), ("hot_spots", 0.025)])
def test_a_pattern_that_trees_miss_leaves_little_bias(run, design, most):
    """Trees alone leave 0.09, 0.2 and 0.06."""
    draws = [(designs(None) | DEVELOPMENT)[design](seed) for seed in range(50, 54)]
    found = [run(draw.frame, projections=2) for draw in draws]
    assert abs(np.mean([result.att - draw.truth for result, draw in zip(found, draws, strict=True)])) < most


def test_a_missed_pattern_widens_the_interval_in_its_own_unit_and_says_so(run, campaign):
    frame = designs(None)["hot_spots"](0).frame
    found, in_cents = (run(frame.assign(y=frame["y"] * unit), projections=1) for unit in (1, 100))
    widening = found.se / np.linalg.norm(found.contributions)
    assert 1.1 < widening < 2
    assert not found.checks["missed_pattern"].passed
    assert found.checks["missed_pattern"].figure == pytest.approx(1 - widening**-2, abs=0.03)
    assert found.withheld is None
    assert (in_cents.att, in_cents.se) == pytest.approx((100 * found.att, 100 * found.se))
    assert run(campaign(3000)).checks["missed_pattern"].figure == 0


def test_a_product_of_two_features_that_do_nothing_alone_is_found(run):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((5000, 100))
    product = x[:, 57] * x[:, 91]
    t = rng.logistic(size=5000) < 0.7 * product
    found = run(pd.DataFrame(x).add_prefix("x").assign(t=t, y=product + t + rng.standard_normal(5000)))
    assert found.naive_att > 1.4
    assert found.att == pytest.approx(1, abs=0.1)


def test_an_arm_without_conversions_is_not_taken_for_certain(run, campaign):
    frame = campaign(5000, intercept=-4)
    frame["y"] = (np.random.default_rng(0).random(5000) < 0.02) & ~frame["t"]
    found = run(frame)
    assert found.att < -0.01
    assert found.ci_high > -0.005  # about a hundred treated customers show no conversion one time in ten


@pytest.mark.parametrize("method", ["guided", "euclidean", "naive"])
def test_clusters_widen_the_interval_to_the_spread_of_store_means(campaign, run, method):
    rng = np.random.default_rng(0)
    store, shock = np.arange(3000) % 60, rng.normal(0, 3, 60)
    frame = campaign(3000).assign(t=store < 30, y=shock[store] + rng.standard_normal(3000), store=store)
    expected = np.sqrt((shock[:30].var(ddof=1) + shock[30:].var(ddof=1)) / 30)
    assert run(frame, method=method, cluster="store").se == pytest.approx(expected, rel=0.15)
    assert run(frame, method=method).se < expected / 3


def test_segments_find_their_own_effects(campaign, run):
    frame = campaign(4000, effect=0)
    frame["tier"] = np.where(frame["2"] > 0, "gold", "plain")
    frame.loc[:9, "tier"] = "staff"
    frame.loc[10:12, "tier"] = ["ann@example.com", "bob@example.com", "cy@example.com"]
    frame["y"] += 2.0 * (frame["t"] & (frame["tier"] == "gold"))
    segments = run(frame, segments=["tier"]).segments.set_index("level")
    np.testing.assert_allclose(segments.loc[["gold", "plain"], "att"], [2, 0], atol=0.2)
    assert set(segments.index) == {"gold", "plain", "staff", "(rare)"}
    assert np.isnan(segments.loc["staff", "att"])
    assert "Fewer than" in segments.loc["staff", "reason"]


def test_weights_and_contributions_are_by_input_row(campaign, run):
    frame = campaign()
    found = run(frame, method="mahalanobis")
    signs = np.where(frame["t"], 1, -1)
    assert signs * found.weights @ frame["y"] / found.n_treated == pytest.approx(found.att)
    assert np.linalg.norm(found.contributions) == pytest.approx(found.se)
    guided = run(frame)
    assert np.linalg.norm(guided.contributions) == pytest.approx(guided.se, rel=0.02)


def test_the_pseudo_treated_design_has_real_targeting_and_no_effect(campaign):
    columns = {"treatment": "t", "outcome": "y", "covariates": ["a", "b", "2"]}
    methods = {"naive": {"method": "naive"}, "guided": {"projections": 3}}
    table = pseudo_treated(campaign(20_000, effect=50), **columns, draws=10, methods=methods).set_index(
        "method"
    )
    assert 0.5 < table.loc["naive", "bias"] < 3
    assert table.loc["guided", "mse"] < 0.03
