"""A home as commit 0742654 wrote it, but for its customer files and its Dagster runs.

It was refreshed twice. Before the second time, spring got new rows and autumn lost the column pre_spend.
held has a holdout, and spring a lift test.
"""

import tarfile
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from rnnm_dagster.errors import InputError
from rnnm_dagster.pipeline import audit
from rnnm_dagster.pipeline.assets.matching import projection_att
from rnnm_dagster.report.page import render_report


@pytest.fixture
def released(empty):
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as archive:
        for member in archive:
            if member.issym():
                (empty.root / member.name).symlink_to(member.linkname)
            elif member.isfile():
                (empty.root / member.name).parent.mkdir(parents=True, exist_ok=True)
                (empty.root / member.name).write_bytes(archive.extractfile(member).read())
    return empty


def test_its_results_open_before_any_refresh(released):
    assert "autumn" in render_report(released.results())
    with pytest.raises(InputError, match="earlier version"):
        audit.weights(released.home, "spring")


def test_an_audit_waits_for_a_refresh_once_the_matching_has_changed(plain, monkeypatch):
    assert len(audit.weights(plain.home, "spring"))
    monkeypatch.setitem(vars(projection_att), "code_version", "newer")
    with pytest.raises(InputError, match="earlier version"):
        audit.weights(plain.home, "spring")


def test_it_keeps_its_history_and_its_stale_campaign(released):
    assert released.sql("FROM warehouse_format") == [(1,)]
    before, autumn = released.results(), released.rows_of("autumn")
    with duckdb.connect(released.home.warehouse) as connection:
        assert connection.execute("SELECT count(*) FROM lift_history").fetchall() == [(12,)]
    # So that the history can come only from the warehouse.
    released.home.results.unlink()
    outcome = released.refresh()
    assert outcome.published and list(outcome.failed) == ["autumn"] and not outcome.problems
    assert 'no longer has "pre_spend"' in outcome.failed["autumn"]
    after = released.results()
    for name in ("refreshes", "lift_history", "lift_changes"):
        pd.testing.assert_frame_equal(after[name].query("refresh_id < 3"), before[name])
    assert set(after["lift_changes"].query("refresh_id == 3")["reason"]) == {"code"}
    assert after["money_changes"].empty and set(after["money_history"]["refresh_id"]) == {3}
    for name in ("raw_campaigns", "projection_att", "median_att", "balance", "corrected_lift", "increments"):
        assert released.rows_of("autumn")[name] == autumn[name]
    dates = [
        tables["campaign_status"].set_index("campaign").loc["autumn", "last_good_at"]
        for tables in (before, after)
    ]
    assert dates[0] == dates[1]


def test_its_lift_tests_and_campaigns_outlive_their_files(released):
    (released.root / "lift_tests.csv").unlink()
    released.path("held").unlink()
    outcome = released.refresh()
    assert set(outcome.failed) == {"autumn", "held"} and "has gone" in outcome.problems[0]
    designs = released.results()["holdout_lift"][["campaign", "design"]].drop_duplicates()
    assert designs.to_numpy().tolist() == [["held", "itt"], ["spring", "lift_test"]]
