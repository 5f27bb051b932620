"""A refresh does only what has changed, and says which numbers moved and why."""

import subprocess
import sys

import pytest

from rnnm_dagster.inputs.sources import kinds as sources
from rnnm_dagster.pipeline.assets import matching

MONEY = ("campaign_money", "increments", "portfolio_totals", "group_totals")


def latest_changes(site):
    tables = site.results()
    changes = tables["lift_changes"]
    latest = changes[changes["refresh_id"] == tables["refreshes"]["refresh_id"].max()]
    return dict(zip(latest["campaign"], latest["reason"], strict=True))


def test_nothing_new_loads_no_statistics(calibrated):
    script = (
        "import sys; from rnnm_dagster.home import Home; from rnnm_dagster.pipeline.launch import refresh\n"
        "outcome = refresh(Home.find(sys.argv[1]))\n"
        "assert outcome.success and not outcome.recomputed.keys() - {'report'}, outcome\n"
        "assert not {'pymc', 'numba', 'matplotlib', 'arviz', 'sklearn'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, calibrated.root], check=True)
    assert list(calibrated.results()["refreshes"]["refresh_id"]) == [1, 2]
    assert latest_changes(calibrated) == {}


def test_only_the_changed_campaign_is_read_and_matched(plain, monkeypatch):
    plain.refresh()
    spring, hashed, seen = plain.rows_of("spring"), [], []
    hash_file = sources.hash_file
    monkeypatch.setattr(
        sources, "hash_file", lambda at, label: hashed.append(at.stem) or hash_file(at, label)
    )
    plain.write("autumn", 9)
    outcome = plain.refresh(progress=seen.append)
    assert hashed == outcome.recomputed["raw_campaigns"] == outcome.recomputed["projection_att"] == ["autumn"]
    assert plain.rows_of("spring")["projection_att"] == spring["projection_att"]
    assert latest_changes(plain) == {"autumn": "new data"}
    assert max((step.done, step.total) for step in seen if step.stage == "projection_att") == (1, 1)


def test_a_cost_refits_nothing_and_an_attribute_matches_nothing(plain):
    plain.configure(defaults={"cost": 1000})
    assert plain.refresh().recomputed.keys() == {"campaigns", "campaign_stages", *MONEY, "report"}
    assert set(plain.results()["campaign_money"]["cost"]) == {1000}
    plain.configure(defaults={"cost": 1000, "attributes": {"outcome": "sales"}})
    outcome = plain.refresh()
    assert outcome.success and "bias_posterior" in outcome.recomputed
    assert not {"raw_campaigns", "matching_scores", "median_att", "holdout_lift"} & outcome.recomputed.keys()


def test_new_settings_match_again_without_reading_again(plain):
    plain.configure(settings={"projections": 2, "seed": 1})
    outcome = plain.refresh()
    assert "encoded_covariates" not in outcome.recomputed
    assert set(plain.results()["projection_att"]["projection"]) == {0, 1}
    assert set(latest_changes(plain).values()) == {"settings"}


def test_a_new_version_redoes_its_stage_and_those_after_it(plain, monkeypatch):
    monkeypatch.setitem(vars(matching.median_att), "code_version", "next")
    plain.sql("UPDATE lift_history SET lift = 2 * lift")
    recomputed = plain.refresh().recomputed
    assert recomputed["median_att"] == ["autumn", "spring"] and "projection_att" not in recomputed
    assert set(latest_changes(plain).values()) == {"code"}


@pytest.mark.parametrize("restored", [True, False], ids=["restored", "deleted"])
def test_an_older_warehouse_catches_up_with_the_published_history(plain, restored):
    backup = plain.home.warehouse.read_bytes()
    plain.write("autumn", 9)
    plain.refresh()
    plain.home.warehouse.write_bytes(backup) if restored else plain.home.warehouse.unlink()
    assert plain.refresh().success
    assert latest_changes(plain) == {}
    assert plain.results()["lift_history"].groupby("refresh_id").size().to_dict() == {1: 4, 2: 4, 3: 4}


def test_a_new_holdout_moves_the_other_campaigns(plain):
    tests = plain.root / "lift_tests.csv"
    tests.write_text("campaign,outcome,effect,se,estimand\nspring,converted,0.05,0.02,att\n")
    outcome = plain.refresh()
    assert outcome.recomputed["holdout_lift"] == ["spring"] and "median_att" not in outcome.recomputed
    assert latest_changes(plain) == {"autumn": "a new holdout", "spring": "a new holdout"}
    change = plain.results()["lift_changes"].query("refresh_id == 2 and campaign == 'autumn'").squeeze()
    assert (change["previous_evidence"], change["evidence"]) == ("uncalibrated", "calibrated")
    assert change["change"] == pytest.approx(change["lift"] - change["previous_lift"])


def test_removing_campaigns_removes_their_rows_and_customers(plain):
    customers = plain.home.output / "customers"
    before = len(list(customers.iterdir()))
    plain.configure(retired=["autumn"])
    assert plain.refresh().success
    assert all(text.count("\n") == 1 for text in plain.rows_of("autumn").values())
    assert len(list(customers.iterdir())) == before / 2
    assert latest_changes(plain) == {"autumn": "removed"}
    plain.configure(campaigns=[])
    outcome = plain.refresh()
    assert outcome.success, outcome
    assert plain.results()["campaign_status"].empty and not list(customers.iterdir())
    assert plain.sql("SELECT count(*) FROM last_good.median_att") == [(0,)]


def test_old_history_and_files_are_let_go(plain):
    plain.refresh()
    for table in ("refreshes", "lift_history", "lift_changes"):
        plain.sql(f"UPDATE {table} SET refreshed_at = refreshed_at - INTERVAL 3 YEAR")
    plain.refresh()
    assert set(plain.results()["lift_history"]["refresh_id"]) == {2, 3}
    assert len(list((plain.home.output / "published").iterdir())) == 2
