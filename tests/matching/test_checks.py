"""Each diagnostic passes on a sound campaign, and fails on the fault that it is for."""

import numpy as np
import pandas as pd
import pytest

from rnnm_dagster.inputs.loading import customers_from_frame
from rnnm_dagster.matching.confounding import benchmark_biases
from rnnm_dagster.matching.sample import prepare


def failed(result):
    return {name for name, check in result.checks.items() if not check.passed}


def test_a_sound_campaign_passes(campaign, run):
    frame = campaign(3000, effect=3)
    found = run(
        frame.assign(before=frame["a"] + np.random.default_rng(1).standard_normal(3000)), placebo="before"
    )
    assert len(found.checks) == 9
    assert not failed(found)


def test_balance_is_the_standardised_difference(campaign, run):
    frame = campaign()
    found = run(frame, method="euclidean")
    a, t = frame["a"] / frame["a"].std(), frame["t"]
    after = a[t].mean() - np.average(a[~t], weights=found.weights[~t])
    row = found.balance.set_index("feature").loc["a"]
    assert (row["before"], row["after"]) == pytest.approx((a[t].mean() - a[~t].mean(), after), abs=1e-5)
    assert found.overlap[["treated", "control"]].sum().tolist() == [t.sum(), (~t).sum()]
    assert "balance" in failed(run(frame, method="naive"))


@pytest.mark.parametrize("threshold", [0.0, 1.2])
def test_a_group_that_was_always_targeted_fails_overlap(campaign, run, threshold):
    frame = campaign(6000)
    found = run(frame.assign(t=frame["t"] | (frame["a"] > threshold)))
    assert "overlap" in failed(found)
    assert "extrapolated" in found.withheld


def test_a_placebo_shows_a_confounder_that_was_left_out(campaign, run):
    frame = campaign(3000)
    frame["before"] = frame["a"] + np.random.default_rng(1).standard_normal(3000)
    assert "placebo" in failed(run(frame, covariates=["b"], placebo="before"))
    assert "placebo" not in failed(run(frame, covariates=["a", "b"], placebo="before"))


def test_the_lift_matches_on_a_placebo_that_the_targeting_read(campaign, run):
    frame = campaign(3000)
    found = run(frame, covariates=["b"], placebo="a")
    assert found.att == run(frame, covariates=["a", "b"]).att == pytest.approx(1, abs=0.12)
    assert found.withheld is None


def test_dropped_customers_fail_no_check_and_are_named(campaign, run):
    frame = campaign(3000, effect=3)
    frame.insert(0, "region", np.where(frame.index < 400, "island", "north"))
    frame.loc[:399, "t"] = True
    found = run(frame, exact=["region"])
    assert not failed(found)
    assert found.ci_low < 3 < found.ci_high
    assert '400 whose region is "island"' in found.describes
    assert not failed(run(frame, caliper=0.3))


@pytest.mark.parametrize("controls", [0, 1, 6])
@pytest.mark.parametrize("intercept", [-3.3, -4.6])
def test_five_recipients_in_a_rare_level_withhold_nothing(campaign, run, controls, intercept):
    frame = campaign(3000, intercept=intercept)
    rare = [*frame.index[frame["t"]][:5], *frame.index[~frame["t"]][:controls]]
    frame.insert(0, "plan", np.where(frame.index.isin(rare), "staff", np.where(frame["2"] > 0, "x", "y")))
    assert [run(frame, seed=seed, projections=3).withheld for seed in range(4)] == [None] * 4


def test_too_few_customers_or_clusters(campaign, run):
    assert "effective_sample" in failed(run(campaign(600, intercept=-4.5)))
    assert "only 4 clusters" in run(campaign().assign(city=np.arange(1500) % 4), cluster="city").withheld


def test_the_robustness_value_is_cinelli_and_hazletts(campaign, run):
    found = run(campaign(4000, effect=0.2))
    f = found.att / found.se / np.sqrt(4000)
    assert found.checks["hidden_confounding"].figure == pytest.approx((np.sqrt(f**4 + 4 * f**2) - f**2) / 2)
    assert failed(found) == {"hidden_confounding"}
    assert found.withheld is None


def equally_strong(effect):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((10_000, 11))).add_prefix("x")
    warmth = 0.3 * frame.sum(axis=1)
    t = rng.logistic(size=len(frame)) < warmth
    return frame.assign(t=t, y=warmth + effect * t + rng.standard_normal(len(frame))).drop(columns="x0")


def test_an_effect_that_one_more_confounder_would_explain_is_flagged(run):
    spurious, real = (run(equally_strong(effect), projections=3) for effect in (0, 0.5))
    assert spurious.ci_low > 0
    assert failed(spurious) == {"hidden_confounding"}
    assert not failed(real)


def test_the_bound_is_that_of_two_plain_regressions(campaign):
    frame = campaign(5000).astype(float).assign(one=1.0)

    def left(target, columns):
        return np.linalg.lstsq(frame[["one", *columns]], frame[target])[1][0]

    with_t = 1 - left("t", "ab") / left("t", "b")
    with_y = 1 - left("y", "abt") / left("y", "bt")
    r2_dz, r2_zx = with_t / (1 - with_t), with_t**2 / (1 - with_t) ** 2
    r2_yz = min(1, (1 + r2_zx**0.5) ** 2 / (1 - r2_zx) * with_y / (1 - with_y))
    expected = np.sqrt(r2_yz * r2_dz / (1 - r2_dz) * left("y", "abt") / left("t", "ab"))
    sample = prepare(customers_from_frame(frame, treatment="t", outcomes=["y"], covariates=["a", "b"]))
    assert benchmark_biases(sample, 0, np.arange(5000))["a"] == pytest.approx(expected, rel=0.01)


def test_too_few_projections_are_unstable(campaign, run):
    frame = campaign(20_000, width=6)
    assert "stability" in failed(run(frame, method="rnnm", k=2, projections=3))


def test_an_estimate_prints_and_plots_with_names_as_text(campaign, run):
    found = run(campaign().rename(columns={"a": "<b>$a$"}), method="naive")
    assert "FAILED  balance" in repr(found)
    assert "&lt;b&gt;$a$" in found._repr_html_()
    assert found.to_frame().loc[0, "att"] == found.att
    assert len(found.plot().axes) >= 2
