"""What is published comes from the rows as they stand, and `validate` foretells what a refresh refuses."""

import json
import re
import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from typer.testing import CliRunner

from rnnm_dagster.cli import app
from rnnm_dagster.inputs.sources import sql
from rnnm_dagster.pipeline import audit

TESTS = "campaign,outcome,effect,se,estimand\n"


def refresh_as_validated(site):
    """Returns the problems, which both commands must word alike."""
    foretold = json.loads(CliRunner().invoke(app, ["validate", "--json", "--home", str(site.root)]).stdout)
    outcome = site.refresh()
    assert outcome.published and outcome.success == foretold["ok"]
    assert outcome.failed == {
        one["name"]: "\n".join(one["problems"]) for one in foretold["campaigns"] if one["problems"]
    }
    assert all(
        problem in "\n".join([*outcome.failed.values(), *outcome.problems])
        for problem in foretold["problems"]
    )
    return "\n".join(foretold["problems"])


def lifts(site):
    return site.results()["corrected_lift"].set_index(["campaign", "outcome"])


def test_lost_data_goes_stale_until_it_is_accepted(plain):
    before, autumn = lifts(plain), plain.frame("autumn")
    column = autumn.filter(like="pre_").nunique().idxmax()
    autumn.assign(**{column: None}).to_parquet(plain.path("autumn"))
    plain.frame("spring")[:600].to_parquet(plain.path("spring"))
    problems = refresh_as_validated(plain)
    assert f'"{column}" is empty' in problems and "600 rows, and had 1,500" in problems
    assert lifts(plain)["stale"].all() and lifts(plain)["lift"].equals(before["lift"])

    plain.configure(entries=[{"name": "spring", "accept": re.findall(r"accept: (\w+)", problems)[1]}])
    plain.path("autumn").unlink()
    assert refresh_as_validated(plain).startswith('campaigns/*.parquet no longer has "autumn"')
    assert not lifts(plain).loc["spring", "stale"].any()
    assert not lifts(plain).loc["spring", "lift"].equals(before.loc["spring", "lift"])


def test_an_experiment_that_only_its_rows_show_needs_no_attributes(plain):
    frame = plain.write("trial", 3, targeting=0, hidden=0)
    frame.assign(held=frame["exposed"] == 0).to_parquet(plain.path("trial"))
    entries = [{"name": name, "attributes": {"breadth": 0.4}} for name in ("autumn", "spring")]
    plain.configure(entries=[*entries, {"name": "trial", "holdout": "held"}])
    assert not refresh_as_validated(plain)
    assert set(lifts(plain).loc["trial", "evidence"]) == {"experiment"}


def test_an_impossible_lift_test_moves_nothing_and_a_relative_one_is_converted(plain):
    before = lifts(plain)
    (plain.root / "lift_tests.csv").write_text(TESTS + "spring,converted,60,20,att\n")
    assert "estimand: relative" in refresh_as_validated(plain)
    assert lifts(plain)["lift"].equals(before["lift"])

    (plain.root / "lift_tests.csv").write_text(TESTS + "spring,converted,25%,5%,relative\n")
    assert not refresh_as_validated(plain)
    rate = plain.frame("spring").query("exposed == 1")["converted"].mean()
    assert plain.results()["holdout_lift"]["holdout_att"].item() == pytest.approx(rate - rate / 1.25)


def test_a_table_reloaded_during_a_refresh_is_put_right_by_the_next(empty, monkeypatch):
    whole, path, runs = empty.write("a", 1), empty.root / "shop.db", []

    def load(frame):
        with closing(sqlite3.connect(path)) as connection:
            frame.to_sql("customers", connection, index=False, if_exists="replace")

    def reloading(*arguments, run=sql.run_query):
        runs.append(run(*arguments))
        load(whole.assign(revenue=whole["revenue"] / 2))
        return runs[-1]

    monkeypatch.setenv("RNNM_DATABASE_URL", f"sqlite:///{path}")
    monkeypatch.setattr(sql, "run_query", reloading)
    empty.configure(campaigns=[{"name": "a", "sql": "SELECT * FROM customers"}])
    for refreshes in (1, 2):
        load(whole)
        outcome = empty.refresh()
        assert outcome.success and len(runs) == refreshes
        mean = empty.results()["raw_campaigns"].set_index("outcome").loc["revenue", "treated_mean"]
        assert mean == pytest.approx(whole.query("exposed == 1")["revenue"].mean())
    assert "median_att" not in outcome.recomputed


def test_a_shared_table_is_read_as_it_now_stands(empty):
    a = empty.write("a", 1, customers=400).assign(campaign="a")
    b, amounts = a.assign(campaign="b"), 1 + a.index % 8 + (a.index % 7 + 1) * 0.101
    a["revenue"] = [f"{amount:.3f}" for amount in amounts]
    empty.configure(defaults={"id": None}, campaigns=[{"file": "all.parquet", "campaign_column": "campaign"}])
    for mark, order, scale in ((".", 1, 1), (",", 1, 1000), (",", -1, 1000)):
        b["revenue"] = [f"{row % 9}{mark}5" for row in b.index]
        pd.concat([a[::order], b]).to_parquet(empty.root / "all.parquet")
        assert empty.refresh().success
        mean = empty.results()["raw_campaigns"].set_index(["campaign", "outcome"])["treated_mean"]
        assert mean["a", "revenue"] == pytest.approx(scale * amounts[a["exposed"] == 1].to_numpy().mean())
        audited = audit.weights(empty.home, "a").query("outcome == 'revenue'").sort_values("id")
        assert list(audited["arm"] == "treated") == list(a["exposed"][::order] == 1)
