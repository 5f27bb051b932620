"""The demo runs the real job once, and the other commands read what it published."""

import io
import re
import shutil
from contextlib import redirect_stdout

import duckdb
import pandas as pd
import pytest

from rnnm_dagster.cli import main, terminal
from rnnm_dagster.cli.progress import steps
from rnnm_dagster.home import Home

DEMO = ("demo", "--campaigns", "3", "--holdouts", "2", "--customers", "6000")


@pytest.fixture(scope="module")
def first_demo(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("demo"))
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(io.StringIO()) as shown:
        patch.setattr(terminal.out, "_width", 80)
        with pytest.raises(SystemExit, match="0"):
            main([*DEMO, "--home", str(home.root)])
    return home, shown.getvalue()


@pytest.fixture
def home(first_demo, tmp_path):
    """A copy, where commands find it by default."""
    return Home(shutil.copytree(first_demo[0].root, tmp_path / "data", symlinks=True))


def table(home, name):
    with duckdb.connect(home.results, read_only=True) as connection:
        return connection.table(name).df()


def test_the_demo_sets_each_estimate_beside_the_truth(first_demo):
    home, shown = first_demo
    row = next(line for line in shown.splitlines() if line.startswith("sim_brand")).split()
    this = "campaign == 'sim_brand' and outcome == 'converted'"
    rates = pd.read_parquet(home.root / "simulated/sim_brand.parquet").groupby("exposed").converted.mean()
    expected = [
        rates[1] - rates[0],
        table(home, "median_att").query(this).att.item(),
        *table(home, "corrected_lift").query(this)[["lift", "lift_low", "lift_high"]].iloc[0],
        pd.read_csv(home.root / "simulated/true_effects.csv").query(this).att.item(),
    ]
    figures = [float(word) / 100 for word in row[1:] if word != "to"]
    assert figures == pytest.approx(expected, abs=1e-4)
    assert shown.startswith("SIMULATED")
    assert max(len(line) for line in shown.splitlines() if line.startswith("sim_") and ":" not in line) <= 80


def test_the_demo_runs_again_to_the_same_figures(rnnm, home, first_demo):
    again = rnnm(*DEMO)
    assert again.code == 0
    assert again.out.partition("Report:")[0] == first_demo[1].partition("Report:")[0]


def test_a_broken_campaign_fails_the_command_and_the_others_are_published(rnnm, home):
    (home.root / "simulated/sim_brand.parquet").write_text("half written")
    result = rnnm("refresh", "--json")
    assert (result.code, result.json["success"], result.json["published"]) == (1, False, True)
    assert list(result.json["failed"]) == ["sim_brand"]
    assert {lift["campaign"] for lift in result.json["lifts"] if lift["stale"]} == {"sim_brand"}
    assert result.err.count("sim_brand.parquet") == 1
    assert "Traceback" not in result.err
    assert rnnm("results").row("sim_brand")[1] == "(stale)"


def test_a_mistyped_key_is_one_message_and_changes_nothing(rnnm, home):
    published = home.results.resolve()
    home.config.write_text(home.config.read_text().replace("margin:", "margins:"))
    result = rnnm("refresh")
    assert (result.code, result.out, len(result.err.splitlines())) == (1, "", 1)
    assert '"margins"' in result.err
    assert home.results.resolve() == published


def test_with_no_margin_the_break_even_margin_replaces_the_verdict(rnnm, home):
    home.config.write_text(re.sub(r"(?m)^ *margin:.*\n", "", home.config.read_text()))
    shown = rnnm("refresh").out
    money = table(home, "campaign_money").sort_values("iroas")
    assert money[["profit", "verdict"]].isna().all(axis=None)
    assert "Did it pay?" not in shown
    best = money.iloc[-1]
    line = next(row for row in shown.partition("At what margin")[2].splitlines() if best.campaign in row)
    assert f" {best.iroas:.2f} " in line
    assert f" {best.cost / best.incremental_revenue:.0%} (" in line


def test_results_as_json_are_the_published_ones(rnnm, home):
    lifts = rnnm("results", "--json").json["lifts"]
    assert [lift["lift"] for lift in lifts] == list(table(home, "corrected_lift").lift)


def test_plan_ranks_holdouts_for_an_outcome(rnnm, home):
    first = table(home, "holdout_plan").query("outcome == 'revenue' and rank == 1").iloc[0]
    shown = rnnm("plan", "--outcome", "revenue")
    assert shown.row("1")[1:4] == [first.campaign, f"{first.holdout_share:.0%}", f"{first.holdout_size:,}"]
    assert "converted" not in shown.out
    assert {row["outcome"] for row in rnnm("plan", "--json").json["plan"]} == {"converted", "revenue"}
    assert '"revenue"' in rnnm("plan", "--outcome", "sales").err


def test_report_is_written_again_or_elsewhere(rnnm, home, tmp_path):
    home.report.unlink()
    assert rnnm("report").code == rnnm("report", "--output", "out/today.html").code == 0
    assert "sim_brand" in home.report.read_text(encoding="utf-8")
    assert "sim_brand" in (tmp_path / "out/today.html").read_text(encoding="utf-8")


def test_export_overwrites_only_when_forced(rnnm, home, tmp_path):
    (tmp_path / "lifts.csv").write_text("mine")
    assert "--force" in rnnm("export", "lifts.csv").err
    assert (tmp_path / "lifts.csv").read_text() == "mine"
    assert rnnm("export", "lifts.csv", "--force").code == 0
    assert list(pd.read_csv(tmp_path / "lifts.csv").lift) == pytest.approx(
        list(table(home, "corrected_lift").lift)
    )


def test_audit_gives_weights_and_pairs_by_customer_id(rnnm, home, tmp_path):
    customers = pd.read_parquet(home.root / "simulated/sim_spring.parquet").set_index("customer_id")
    assert rnnm("audit", "sim_spring", "weights.csv").code == 0
    weights = pd.read_csv(tmp_path / "weights.csv").query("outcome == 'revenue'").set_index("id").weight
    assert (weights[customers.holdout == 1] == 0).all()
    assert weights[customers.exposed == 0].sum() == pytest.approx(customers.exposed.sum(), rel=1e-4)
    assert (tmp_path / "weights.csv").stat().st_mode & 0o077 == 0

    assert rnnm("audit", "sim_spring", "pairs.parquet", "--pairs", "--outcome", "revenue").code == 0
    pairs = pd.read_parquet(tmp_path / "pairs.parquet")
    assert set(pairs.treated_id.astype(int)) == set(customers.query("exposed == 1").index)
    assert set(pairs.control_id.astype(int)) <= set(customers.query("exposed == 0 and holdout == 0").index)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("sim_sprung a.csv", "sim_spring"),
        ("sim_spring a.txt", ".parquet"),
        ("sim_spring a.csv --projection 2", "--pairs"),
    ],
)
def test_audit_refuses_without_leaving_a_file(rnnm, home, tmp_path, arguments, words):
    result = rnnm("audit", *arguments.split())
    assert (result.code, words in result.err) == (1, True)
    assert list(tmp_path.glob("a.*")) == []


def test_a_log_gets_each_step_and_prediction_once(capsys):
    with steps("Reading") as tracker:
        for done in range(3):
            tracker.predict("spring", 3725.2)
            tracker.show("Matching", done, 3, "spring")
    lines = capsys.readouterr().err.splitlines()
    assert lines == ["Reading", "Matching spring should take about 1:02:05 (h:mm:ss).", "Matching"]
