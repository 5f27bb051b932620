"""Each diagnostic passes on a sound campaign, and fails on the fault that it is for."""

import numpy as np
import pytest


def failed(result):
    return {name for name, check in result.checks.items() if not check.passed}


def test_a_sound_campaign_passes(campaign, run):
    frame = campaign(3000, effect=3)
    found = run(
        frame.assign(before=frame["a"] + np.random.default_rng(1).standard_normal(3000)), placebo="before"
    )
    assert len(found.checks) == 8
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
    assert '"before"' in run(frame, covariates=["b"], placebo="before").withheld


@pytest.mark.parametrize("values", [[0, 1], [0, 1, 2, 5]])
def test_a_covariate_that_only_the_treated_have(campaign, run, values):
    frame = campaign()
    frame.insert(0, "opened", frame["t"] * np.random.default_rng(0).choice(values, len(frame)))
    assert '"opened" never varies among controls' in run(frame).withheld


def test_a_covariate_that_nearly_copies_the_outcome(campaign, run):
    frame = campaign()
    frame.insert(0, "net", 0.8 * frame["y"] + 0.05 * frame["2"])
    assert '"net" is nearly a copy' in run(frame).withheld


def test_too_few_customers_or_clusters(campaign, run):
    assert "effective_sample" in failed(run(campaign(600, intercept=-4.5)))
    assert "only 4 clusters" in run(campaign().assign(city=np.arange(1500) % 4), cluster="city").withheld


def test_the_robustness_value_is_cinelli_and_hazletts(campaign, run):
    found = run(campaign(4000, effect=0.2))
    f = found.att / found.se / np.sqrt(4000)
    assert found.checks["hidden_confounding"].figure == pytest.approx((np.sqrt(f**4 + 4 * f**2) - f**2) / 2)
    assert failed(found) == {"hidden_confounding"}
    assert found.withheld is None


def test_too_few_projections_are_unstable(campaign, run):
    frame = campaign(20_000, width=6)
    assert "stability" in failed(run(frame, method="rnnm", k=2, projections=3))


def test_an_estimate_prints_and_plots_with_names_as_text(campaign, run):
    found = run(campaign().rename(columns={"a": "<b>$a$"}), method="naive")
    assert "FAILED  balance" in repr(found)
    assert "&lt;b&gt;$a$" in found._repr_html_()
    assert found.to_frame().loc[0, "att"] == found.att
    assert len(found.plot().axes) >= 2
