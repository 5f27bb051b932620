"""Segments through the whole pipeline, where only customers of high value respond."""

import numpy as np
import pandas as pd
import pytest

from .conftest import Site

CUSTOMERS = 8000


def customers(seed, effect, *, holdout=0.0, randomised=False):
    """Hidden intent makes the targeted spend 30% more anyway. The effect is on those of value over 20."""
    rng = np.random.default_rng(seed)
    value = rng.uniform(5, 50, CUSTOMERS).round(2)
    targeted, held = rng.random(CUSTOMERS) < 0.4, rng.random(CUSTOMERS) < holdout
    exposed, tier = targeted & ~held, np.where(value > 20, "high", "low").astype(object)
    tier[:24] = "staff"
    usual = value * (1 + 0.3 * (targeted & (not randomised))) * rng.gamma(25, 1 / 25, CUSTOMERS)
    return pd.DataFrame(
        {
            "exposed": exposed,
            "holdout": held,
            "would_be_exposed": targeted & held,
            "revenue": usual + effect * (exposed & (value > 20)),
            "pre_value": value,
            "pre_age": rng.integers(18, 80, CUSTOMERS),
            "tier": tier,
        }
    )


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("segments"))
    (site.root / "campaigns").mkdir()
    frames = {f"held_{seed}": customers(seed, 6, holdout=0.3) for seed in range(3)}
    frames |= {"useless": customers(3, 0), "trial": customers(4, 6, randomised=True)}
    for name, frame in (frames | {"unpriced": customers(5, 3)}).items():
        frame.to_parquet(site.path(name))
    site.configure(
        defaults={
            **{"id": None, "conversion": None, "outcomes": ["revenue"], "cost": 3200, "margin": 0.5},
            **{"holdout": "holdout", "ghost": "would_be_exposed", "segments": ["tier", "pre_value"]},
        },
        entries=[
            {"name": "trial", "randomised": True},
            {"name": "useless", "cost": 6000},
            {"name": "unpriced", "margin": None},
        ],
    )
    outcome = site.refresh()
    assert outcome.success, outcome
    return site


def test_each_segment_adds_up_to_its_campaign(site):
    tables = site.results()
    lift, money = (tables[name].set_index("campaign") for name in ("corrected_lift", "campaign_money"))
    groups = tables["segment_lift"].groupby(["campaign", "segment"])
    assert len(groups) == 12
    for (campaign, _), rows in groups:
        assert np.average(rows["lift"], weights=rows["n_treated"]) == pytest.approx(lift["lift"][campaign])
        assert rows["profit"].sum(min_count=1) == pytest.approx(money["profit"][campaign], nan_ok=True)
    assert tables["segment_lift"].query("campaign == 'unpriced'")["verdict"].isna().all()


def test_a_campaign_that_did_nothing_shows_a_gain_in_no_segment(site):
    rows = site.results()["segment_lift"].query("campaign == 'useless' and level != 'staff'")
    assert len(rows) == 7 and (rows["ci_low"] > 0).all()
    assert (rows["lift_low"] < 0).all() and (rows["profit"] < 0).all()
    assert (rows["heterogeneity_p"] > 0.05).all()


@pytest.mark.parametrize(("campaign", "basis"), [("held_0", "both"), ("trial", "experiment")])
def test_an_experiment_shows_whom_to_stop_mailing(site, campaign, basis):
    rows = site.results()["segment_lift"].set_index(["campaign", "segment", "level"]).loc[campaign, "tier"]
    measured = rows.loc[["high", "low"]]
    np.testing.assert_allclose(measured["lift"], [6, 0], atol=0.7)
    assert list(measured["verdict"]) == ["paid off", "lost money"] and set(measured["basis"]) == {basis}
    assert (rows["heterogeneity_p"] < 0.001).all()
    assert rows.loc["staff", ["att", "basis", "verdict"]].isna().all()
    page = site.home.report.read_text(encoding="utf-8")
    assert "The lift differs between its levels" in page and "Loses money in part" in page
