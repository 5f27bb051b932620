"""Planted values reach the terminal of whoever asks, and nothing that a refresh stores."""

import sqlite3
from contextlib import closing

import duckdb
import pandas as pd
import pytest

from rnnm_dagster import estimate
from rnnm_dagster.cli import main
from rnnm_dagster.errors import InputError
from rnnm_dagster.messages import Cell, did_you_mean, listing, quote

EMAIL, CARD = "ada.byron@example.com", "4111111111111111"


def leaks(site, values=("ada.byron", CARD)):
    """The files that hold a planted value. DuckDB compresses text, so its tables are read out too."""
    found = []
    for path in site.home.output.rglob("*"):
        if path.is_file() and "customers" not in path.relative_to(site.home.output).parts:
            content = path.read_bytes()
            if path.suffix == ".duckdb":
                with duckdb.connect(path, read_only=True) as connection:
                    tables = connection.sql("SELECT schema_name, table_name FROM duckdb_tables").fetchall()
                    content += repr([connection.sql(f"FROM {s}.{t}").fetchall() for s, t in tables]).encode()
            found += [(path.name, value) for value in values if value.encode() in content]
    return found


def planted(frame, column, value=EMAIL):
    frame = frame.astype({column: object})
    frame.loc[7, column] = value
    return frame


def test_planted_values_are_stored_nowhere(empty, monkeypatch, capsys):
    clean = empty.write("clean", 1, customers=600).assign(region="north", pre_day="2024-03-25", store="a")
    empty.path("clean").unlink()
    folder = empty.root / "campaigns"
    arms = clean.assign(exposed=clean.exposed.astype(int).map({1: "mail", 0: "none"}))
    rare = planted(planted(clean.assign(pre_kind="a"), "region"), "pre_kind", CARD + "x")
    many = pd.concat([clean.assign(campaign="north"), planted(clean[:8], "region").assign(campaign=EMAIL)])
    failing = {
        "number": planted(clean, "revenue"),
        "date": planted(clean, "pre_day", CARD),
        "flag": planted(clean, "exposed"),
        "repeated": planted(clean, "customer_id").iloc[[7, *range(600)]],
        "third_label": planted(arms, "exposed"),
        "hint": planted(arms, "exposed"),
    }
    working = {"stray_arm": planted(arms, "exposed"), "rare": rare}
    for name, frame in (failing | working).items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    many.to_csv(empty.root / "many.csv", index=False)
    (folder / "headerless.csv").write_text(f"ada.byron,x{CARD},pre_ada.byron\nb,c,d\n")
    (part := folder / "parts.csv" / f"email={EMAIL}").mkdir(parents=True)
    failing["number"].to_csv(part / "part-0.csv", index=False)
    with closing(sqlite3.connect(empty.root / "shop.db")) as connection:
        pd.DataFrame({"email": [EMAIL]}).to_sql("people", connection)
    monkeypatch.setenv("RNNM_DATABASE_URL", f"sqlite:///{empty.root}/shop.db")
    entries = [
        {"files": "campaigns/*.csv"},
        {"file": "many.csv", "campaign_column": "campaign"},
        {"name": "query", "sql": "SELECT json_extract('{}', email) FROM people"},
        {"name": "third_label", "treated": "mail"},
        {"name": "hint", "treated": "byron@example.org", "control": "none"},
        {"name": "stray_arm", "treated": "mail", "control": "none"},
        {"name": "rare", "segments": ["region"], "exact": ["region"]},
    ]
    empty.configure(campaigns=entries)

    outcome = empty.refresh(recorded=True)
    others = {"headerless", "parts", "query", "stray rows of many.csv"}
    assert (outcome.published, set(outcome.failed)) == (True, {*failing, *others})
    assert 'number.csv, line 9: "revenue" is [hidden], not a number' in outcome.failed["number"]
    assert 'many.csv, line 602: "campaign" is [hidden]' in outcome.failed["stray rows of many.csv"]
    assert leaks(empty) == []

    with pytest.raises(SystemExit):
        main(["validate", "--home", str(empty.root)])
    shown = capsys.readouterr()
    assert f'other arms: "{EMAIL}"' in shown.out
    for source in ("number.csv", "flag.csv", "hint.csv", "many.csv", "headerless.csv", "the query"):
        assert any(source in line and "ada.byron" in line for line in shown.err.splitlines()), source
    assert CARD in shown.err


def test_an_unexpected_error_names_its_type_and_place_and_no_value(plain, monkeypatch):
    def broken(*arguments, **keys):
        raise LookupError(EMAIL)

    plain.write("spring", 3)
    monkeypatch.setattr(duckdb, "connect", broken)
    outcome = plain.refresh(recorded=True)
    monkeypatch.undo()
    assert "LookupError" in outcome.error
    assert "test_privacy.py:" in outcome.error
    assert leaks(plain) == []


def test_a_python_caller_sees_the_value():
    frame = pd.DataFrame({"t": [0, 1], "y": ["1", EMAIL], "x": [1, 2]})
    with pytest.raises(InputError, match=EMAIL):
        estimate(frame, treatment="t", outcome="y", covariates=["x"])


def test_a_cell_is_hidden_however_it_is_put_in_a_message():
    cell = Cell(EMAIL)
    worded = [
        f"{cell}",
        f"{cell!r}",
        str([cell]),
        quote(cell),
        listing([cell, "a"]),
        did_you_mean(EMAIL, [cell]),
    ]
    assert all("[hidden]" in text and EMAIL not in text for text in worded)
