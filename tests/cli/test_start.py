"""The commands that compute nothing: help, init, validate, and the refusals of the others."""

import json
import socket
import subprocess
import sys

import pandas as pd
import pytest

from rnnm_dagster.cli.ui import only_server
from rnnm_dagster.home import Home
from rnnm_dagster.simulation.campaign import simulate_campaign
from rnnm_dagster.simulation.demo import write_demo
from rnnm_dagster.simulation.portfolio import write_portfolio


@pytest.fixture
def spring(tmp_path):
    frame = simulate_campaign(customers=400, base_rate=0.3).frame
    frame.to_csv(tmp_path / "spring.csv", index=False)
    return frame


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "rnnm_dagster", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "pandas", "pyarrow", "duckdb", "dagster", "numba", "pymc", "pydantic"}
    for name in (
        "init",
        "demo",
        "validate",
        "refresh",
        "ui",
        "report",
        "plan",
        "estimate",
        "export",
        "audit",
    ):
        assert f" {name} " in done.stdout


def test_the_starter_works_once_a_file_is_put_in(rnnm, spring, tmp_path):
    assert rnnm("init").code == 0
    assert "properties" in json.loads((tmp_path / "data/campaigns.schema.json").read_text())
    (tmp_path / "spring.csv").rename(tmp_path / "data/campaigns/spring.csv")
    result = rnnm("validate")
    assert result.code == 0
    assert result.row("spring")[1:3] == [str(spring.exposed.sum()), str(400 - spring.exposed.sum())]
    assert result.row("pre_age")[-1] == str(spring.pre_age.isna().sum())
    assert not (tmp_path / "data/warehouse").exists()


def test_a_draft_validates_and_is_never_overwritten(rnnm, spring, tmp_path):
    assert rnnm("init", "spring.csv", "--home", "mine").code == 0
    drafted = (tmp_path / "mine/campaigns.yaml").read_text()
    report = rnnm("validate", "--home", "mine", "--json").json
    assert (report["ok"], report["campaigns"][0]["n_treated"]) == (True, spring.exposed.sum())
    again = rnnm("init", "--home", "mine")
    assert (again.code, "already exists" in again.err) == (1, True)
    assert (tmp_path / "mine/campaigns.yaml").read_text() == drafted


def test_the_option_outranks_the_variable(rnnm, monkeypatch, tmp_path):
    monkeypatch.setenv("RNNM_HOME", "variable")
    assert "--home" in rnnm("init", "--home", "option").out
    assert "--home" not in rnnm("init").out
    assert sorted(path.parent.name for path in tmp_path.glob("*/campaigns.yaml")) == ["option", "variable"]


def test_init_replaces_an_untouched_demo_and_nothing_else(rnnm, spring, tmp_path):
    home = Home(tmp_path / "data")
    write_demo(home, campaigns=1, holdouts=0, customers=100)
    (home.root / "notes.txt").write_text("mine")
    assert rnnm("init", "absent.csv").code == 1
    assert rnnm("init", "data/simulated/sim_spring.parquet").code == 1
    with only_server(home):
        assert "already running" in rnnm("init", "spring.csv").err
    assert "SIMULATED" in home.config.read_text()

    assert rnnm("init", "spring.csv").code == 0
    assert "spring.csv" in home.config.read_text()
    left = {path.name for path in home.root.iterdir()}
    assert left == {"notes.txt", "campaigns", "campaigns.yaml", "campaigns.schema.json"}
    assert "--home" in rnnm("demo").err


def test_validate_reports_every_problem_at_once(rnnm, tmp_path):
    write_portfolio(tmp_path / "data", campaigns=3, holdouts=0, customers=200, base_rate=0.3)
    (tmp_path / "data/campaigns/sim_spring.parquet").unlink()
    basket = tmp_path / "data/campaigns/sim_basket.parquet"
    pd.read_parquet(basket).drop(columns="revenue").to_parquet(basket)
    result = rnnm("validate")
    assert result.code == 1
    assert "sim_spring.parquet" in result.err
    assert '"revenue"' in result.err
    assert result.row("sim_brand")[-1] == "ok"
    result = rnnm("validate", "--json")
    assert (result.code, result.json["ok"], len(result.json["problems"])) == (1, False, 2)


def test_validate_folds_many_like_columns_unless_asked(rnnm, tmp_path):
    write_portfolio(tmp_path / "data", campaigns=2, holdouts=0, customers=500, design="wide", covariates=30)
    assert "and 29 more" in rnnm("validate").out
    assert rnnm("validate", "--all").out.count("pre_029") == 1


def test_names_are_shown_as_text(rnnm, spring, tmp_path):
    name = "pre_[/red]:smile:\x1b[2J"
    spring.rename(columns={"pre_age": name}).to_parquet(tmp_path / "odd.parquet")
    rnnm("init")
    (tmp_path / "odd.parquet").rename(tmp_path / "data/campaigns/odd.parquet")
    result = rnnm("validate")
    assert "pre_[/red]:smile:" in result.out
    assert "\x1b" not in result.out


@pytest.mark.parametrize(
    "command", ["validate", "refresh", "ui", "results", "report", "plan", "export a.csv"]
)
def test_a_mistyped_home_is_one_message_and_leaves_nothing(rnnm, command, tmp_path):
    result = rnnm(*command.split(), "--home", "dta")
    assert (result.code, result.out) == (1, "")
    assert result.err.count("does not exist") == 1
    assert list(tmp_path.iterdir()) == []


def test_a_home_that_cannot_be_written_is_one_message(rnnm, tmp_path):
    (tmp_path / "data").write_text("a file")
    result = rnnm("init")
    assert (result.code, len(result.err.splitlines())) == (1, 1)


def test_ui_refuses_a_port_in_use(rnnm):
    rnnm("init")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = rnnm("ui", "--port", taken.getsockname()[1])
    assert (result.code, "--port" in result.err) == (1, True)
