"""Money that moves is reported first, and with its own cause."""

import pytest

from rnnm_dagster.cli.lifts import show_results
from rnnm_dagster.cli.refresh import refresh
from rnnm_dagster.report.page import render_report
from tests.pipeline.conftest import Site
from tests.report.test_page import part

DEFAULTS = {"randomised": True, "margin": 0.5, "revenue": None, "value_per_conversion": 100, "cost": 100}
DEFAULTS |= {"holdout_scope": "campaign"}


def trial(site, name, seed):
    """600 exposed customers, of whom 30% more convert: a profit of 180 × 100 × 0.5 − 100."""
    frame = site.write(name, seed, targeting=0, hidden=0).head(1200)
    place = frame.reset_index().index
    exposed = place % 2
    frame = frame.assign(exposed=exposed, converted=(place // 2 % 10 < 2 + 3 * exposed).astype(int))
    frame.to_parquet(site.path(name))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("priced"))
    trial(site, "autumn", 1)
    trial(site, "spring", 2)
    site.configure(defaults=DEFAULTS)
    assert site.refresh().success
    return site


@pytest.fixture
def priced(original, tmp_path):
    return original.copy(tmp_path / "home")


def latest(site):
    changes = site.results()["money_changes"]
    return changes[changes["refresh_id"] == changes["refresh_id"].max()].set_index("campaign")


def test_a_raised_cost_leads_the_changes_though_another_campaigns_data_moved(priced, capsys):
    trial(priced, "autumn", 3)
    priced.frame("autumn").head(1100).to_parquet(priced.path("autumn"))
    priced.configure(defaults=DEFAULTS, entries=[{"name": "spring", "cost": 70_100}])
    assert priced.refresh().success
    changes, tables = latest(priced), priced.results()
    assert changes["reason"].to_dict() == {"autumn": "new data", "spring": "its cost"}
    spring = changes.loc["spring"]
    assert (spring["previous_verdict"], spring["verdict"]) == ("paid off", "lost money")
    assert spring["previous_profit"] == pytest.approx(8900, rel=0.05)
    assert spring["previous_profit"] - spring["profit"] == pytest.approx(70_000)
    totals = tables["total_history"].query("measure == 'profit'")["total"]
    assert totals.diff().iloc[-1] == pytest.approx(-70_750, abs=500)
    show_results(tables)
    terminal = capsys.readouterr().out.partition("changes since")[2]
    for shown in (part(render_report(tables), 'id="changed"', "</div>"), " ".join(terminal.split())):
        order = ("Total profit", "spring", "lost money", "(its cost, 100 → 70,100)", "autumn", "(its data)")
        places = [shown.index(words) for words in order]
        assert places == sorted(places)


def test_a_default_is_told_from_a_campaigns_own_terms(priced, capsys):
    own = {"name": "spring", "margin": 0.25, "value_per_conversion": 50}
    priced.configure(defaults=DEFAULTS | {"margin": 0.4}, entries=[own])
    refresh(priced.root)
    assert "Recomputed 0 of 2 campaigns." in capsys.readouterr().out
    assert latest(priced)["reason"].to_dict() == {
        "autumn": "the default margin",
        "spring": "its margin, its value per conversion",
    }


def test_a_stale_campaign_has_no_verdict_at_its_old_cost(priced):
    whole = priced.path("spring").read_bytes()
    priced.path("spring").write_text("half")
    priced.configure(defaults=DEFAULTS, entries=[{"name": "spring", "cost": 70_100}])
    priced.refresh()
    tables = priced.results()
    money = tables["campaign_money"].set_index("campaign")
    assert money.loc["spring", ["cost", "profit", "iroas", "p_break_even", "verdict"]].isna().all()
    assert money.loc["spring", ["no_verdict", "left_out"]].tolist() == ["stale", "stale"]
    total = tables["portfolio_totals"].set_index("measure")
    assert total.loc["profit", "total"] == pytest.approx(money["profit"].sum())
    assert set(total["n_campaigns"]) == set(total["n_left_out"]) == {1}
    assert part(render_report(tables), "<h1", "</p>") == "1 of 2 campaigns paid off 1 is stale."
    assert latest(priced)["reason"].to_dict() == {"spring": "its refresh failed"}
    priced.path("spring").write_bytes(whole)
    priced.refresh()
    assert latest(priced).loc["spring", ["verdict", "reason"]].tolist() == [
        "lost money",
        "it refreshed again, its cost",
    ]


def test_a_warehouse_that_kept_no_money_invents_no_change(priced):
    for table in ("money_history", "total_history", "money_changes"):
        priced.sql(f"DROP TABLE {table}")
    priced.home.results.unlink()
    assert priced.refresh().success
    tables = priced.results()
    assert tables["money_changes"].empty and len(tables["money_history"]) == 2
    changed = part(render_report(tables), 'id="changed"', "</div>")
    assert "No lift has moved" in changed and "kept no profits" in changed
