import numpy as np
import pytest

from rnnm_dagster import estimate
from rnnm_dagster.simulation.campaign import simulate_campaign

COMMAND = ("estimate", "spring.csv", "--treatment", "exposed", "--outcome", "converted")


@pytest.fixture
def spring(tmp_path):
    campaign = simulate_campaign(customers=3000, base_rate=0.3, covariates=5)
    campaign.frame.to_csv(tmp_path / "spring.csv", index=False)
    return campaign


def test_json_agrees_with_python_and_with_the_truth(rnnm, spring):
    result = rnnm(*COMMAND, "--covariates", ",".join(spring.covariates), "--seed", 3, "--json")
    expected = estimate(spring.frame, treatment="exposed", outcome="converted", covariates=["pre_*"], seed=3)
    assert result.code == 0
    for key in ("att", "se", "ci_low", "ci_high"):
        assert result.json[key] == pytest.approx(getattr(expected, key), rel=1e-6)
    assert result.json["att"] == pytest.approx(spring.att["converted"], abs=3 * result.json["se"])
    assert len(result.json["projection_atts"]) == 50
    assert result.json["checks"]["overlap"]["passed"] is True


def test_labels_pick_two_arms_of_three(rnnm, spring, tmp_path):
    frame = spring.frame.assign(arm=np.resize(["mail", "none", "phone"], 3000))
    frame.to_csv(tmp_path / "arms.csv", index=False, sep=";")
    arms = ("--treatment", "arm", "--treated", "mail", "--control", "none", "--randomised")
    result = rnnm("estimate", "arms.csv", *arms, "--outcome", "revenue", "--method", "naive", "--json").json
    means = frame.groupby("arm").revenue.mean()
    assert result["att"] == pytest.approx(means["mail"] - means["none"])
    assert (result["n_treated"], result["left_out"]) == (1000, 1000)


def test_the_table_has_the_figures_and_fits_the_screen(rnnm, spring, tmp_path):
    spring.frame.rename(columns={"pre_spend": "spend, net"}).to_csv(tmp_path / "spring.csv", index=False)
    options = ("--covariates", 'pre_orders,"spend, net"', "--segments", "pre_device", "--method", "euclidean")
    shown, figures = rnnm(*COMMAND, *options), rnnm(*COMMAND, *options, "--json").json
    assert float(shown.row("euclidean")[1]) == pytest.approx(figures["att"], rel=1e-3)
    assert {row["level"] for row in figures["segments"]} == {"phone", "desktop", "tablet"}
    assert "tablet" in shown.out
    assert max(map(len, shown.out.splitlines())) <= 80


def test_an_unsupported_estimate_says_so_beside_its_numbers(rnnm, spring, tmp_path):
    frame = spring.frame.assign(exposed=spring.frame.pre_days_since_visit < 40)
    frame.to_csv(tmp_path / "spring.csv", index=False)
    result = rnnm(*COMMAND, "--covariates", "pre_*", "--projections", 3)
    assert result.row("overlap")[1] == "FAILED"
    assert "cannot support" in result.out


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--covariates", "pre_order"], "pre_orders"),
        ([], "no covariates"),
        (["--covariates", "pre_*", "--method", "magic"], "guided"),
        (["--covariates", "pre_*", "--projections", "0"], "projections"),
        (["--covariates", "pre_*", "--types", "pre_orders=colour"], "category"),
        (["--covariates", "pre_*", "--id", "pre_orders"], "pre_orders"),
    ],
)
def test_bad_input_is_a_message_on_stderr(rnnm, spring, options, words):
    result = rnnm(*COMMAND, *options, "--json")
    assert (result.code, result.out) == (1, "")
    assert words in result.err


def test_a_holdout_is_measured_and_checked_for_each_outcome(rnnm, tmp_path):
    frame = simulate_campaign(customers=2000, base_rate=0.3, covariates=5, holdout_share=0.25).frame
    frame["visited"] = np.random.default_rng(0).random(2000) < 0.1 + 0.6 * frame["exposed"]
    frame.to_csv(tmp_path / "spring.csv", index=False)
    command = (*COMMAND, "--holdout", "holdout", "--projections", 2, "--covariates")
    found = rnnm(*command, "pre_*,visited", "--outcome", "revenue", "--json").json
    assert 'may have changed "visited"' in found["revenue"]["withheld"]
    assert found["converted"]["experiment"]["n_holdout"] == frame["holdout"].sum()
    assert rnnm(*command, "pre_*").row("experiment")[1] == "(itt)"
