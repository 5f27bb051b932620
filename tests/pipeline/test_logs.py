"""Logs through whole refreshes. One home is refreshed once, and each test goes on from a copy of it."""

import numpy as np
import pandas as pd
import pytest

from rnnm_dagster.errors import InputError
from rnnm_dagster.pipeline import audit
from tests.logs.shop import Shop, blast, day, orders
from tests.pipeline.conftest import Site
from tests.pipeline.test_privacy import leaks

EFFECT, AMOUNT = 40, 98765.43
ORDERS = orders(customers=700, days=230)
SENDS = pd.concat(
    [
        blast(ORDERS, "early", on=60.375, seed=1),
        blast(ORDERS, "spring", on=170.375, seed=2),
        blast(ORDERS, "dropped", on=100.375, seed=3),
        blast(ORDERS, "fresh", on=195.375, seed=4),
    ],
    ignore_index=True,
)
# Some are sent "fresh" ten days after the others.
SENDS.loc[SENDS.index[-60:], "at"] = day(205.375)
CAUSED = SENDS.query("campaign == 'spring'")[["customer"]].assign(at=day(172.5), amount=EFFECT)
ORDERS = pd.concat([ORDERS, CAUSED, ORDERS[:1].assign(at=day(229), amount=AMOUNT)], ignore_index=True)
TESTS = "campaign,outcome,effect,se,estimand\nearly,revenue,1,4,att\nfresh,revenue,2,4,att\n"


def named(frame):
    return frame.assign(customer=frame["customer"].map("person{}@example.com".format))


def deliver(site, until, events=ORDERS):
    """The logs as they stood on that day."""
    shop = Shop(site.root).write("csv", orders=named(events[events["at"] < day(until)]))
    return shop.write("csv", sends=named(SENDS[SENDS["at"] < day(until)]))


def section(shop):
    return shop.section(outcomes={"revenue": {"sum": "orders"}})


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """On day 200, beside a table."""
    site = Site(tmp_path_factory.mktemp("logs"))
    site.write("table", 1, customers=600)
    customers = ORDERS[["customer"]].drop_duplicates().assign(since=day(0))
    customers["region"] = np.where(customers["customer"] % 2, "north", "south")
    site.configure(
        entries=[{"name": "spring", "cost": 900, "margin": 0.5, "window_days": 7, "segments": ["region"]}],
        defaults={"margin": 0.4},
        logs=section(deliver(site, 200).write("csv", customers=named(customers))),
        retired=["dropped"],
    )
    (site.root / "lift_tests.csv").write_text(TESTS)
    outcome = site.refresh(recorded=True)
    assert outcome.success, outcome
    return site


@pytest.fixture
def site(original, tmp_path):
    return original.copy(tmp_path / "home")


def by_campaign(site, table):
    return site.results()[table].set_index("campaign")


def stages(site):
    return site.results()["campaign_stages"].set_index(["campaign", "stage"])["input_hash"].sort_index()


def test_a_holdout_is_planned_from_the_audience_of_a_logged_campaign_and_from_all_of_a_table(original):
    plan = original.results()["holdout_plan"].query("outcome == 'revenue'").set_index("campaign")
    for name, customers in (("spring", (SENDS["campaign"] == "spring").sum()), ("table", 600)):
        assert plan.loc[name, "holdout_size"] == np.ceil(plan.loc[name, "holdout_share"] * customers)


def test_tables_and_logs_share_a_home_and_an_entry_amends_a_campaign(original):
    assert set(by_campaign(original, "campaigns").index) == {"table", "early", "spring", "fresh"}
    windows = by_campaign(original, "log_campaigns")["window_days"]
    assert windows.to_dict() == {"early": 14, "spring": 7, "fresh": 14}
    assert list(by_campaign(original, "campaigns").loc[["early", "spring"], "cost"]) == [500, 900]
    matched = by_campaign(original, "median_att")
    for name, effect in (("spring", EFFECT), ("early", 0)):
        assert abs(matched.loc[name, "att"] - effect) < 3 * matched.loc[name, "se"] < EFFECT / 2
    segments = by_campaign(original, "segment_lift")
    assert set(segments.index) == {"spring"} and len(segments) == 2


def test_a_lift_test_calibrates_a_campaign_in_the_logs(original):
    tested = by_campaign(original, "holdout_lift").loc["early"]
    assert (tested["design"], tested["holdout_att"]) == ("lift_test", 1)


def test_the_audit_gives_the_estimate_again(original):
    rows = audit.weights(original.home, "spring")
    treated, control = (
        np.average([arm["value"] - arm["adjustment"], arm["exposure"]], axis=1, weights=arm["weight"])
        for arm in (rows[rows["arm"] == name] for name in ("treated", "control"))
    )
    effect, exposure = treated - control
    assert effect / exposure == pytest.approx(by_campaign(original, "median_att").loc["spring", "att"])
    assert set(rows.query("arm == 'treated'")["id"]) == set(named(CAUSED)["customer"])
    with pytest.raises(InputError, match="window is still open"):
        audit.weights(original.home, "fresh")


def test_a_campaign_appears_by_itself_and_has_no_verdict_until_it_is_final(site):
    def state():
        lift = site.results()["corrected_lift"].query("campaign == 'fresh'").dropna(subset="lift")
        verdicts = site.results()["campaign_money"].query("campaign == 'fresh'")["p_break_even"]
        return by_campaign(site, "log_campaigns").loc["fresh", "maturity"], len(lift), verdicts.notna().any()

    assert state() == ("maturing", 0, False)
    for until, expected in ((212, ("provisional", 1, False)), (222, ("final", 1, True))):
        deliver(site, until)
        assert site.refresh().success
        assert state() == expected
    assert by_campaign(site, "holdout_lift").loc["fresh", "holdout_att"] == 2


def test_a_late_event_restates_only_what_it_touches(site):
    before, early = stages(site), site.rows_of("early")
    deliver(site, 200, ORDERS[::-1])
    outcome = site.refresh()
    assert outcome.success and not outcome.recomputed.keys() - {"report"}

    deliver(site, 200, pd.concat([ORDERS, CAUSED[:1].assign(at=day(173), amount=500)]))
    assert site.refresh().success
    changed = stages(site).compare(before).index.get_level_values("campaign")
    assert "spring" in changed and not {"early", "table"} & set(changed)
    assert site.rows_of("early")["median_att"] == early["median_att"]


def test_a_broken_log_has_one_message_loses_nothing_and_leaks_nothing(site):
    lifts, files = by_campaign(site, "corrected_lift")["lift"], stages(site)
    sound = named(ORDERS[ORDERS["at"] < day(200)]).astype(object)
    shifted = sound.copy()
    shifted.loc[5, "at"] = shifted.loc[5, "customer"]
    faults = {
        'orders.csv has no column "amount"': sound.drop(columns="amount"),
        'orders.csv, line 7: "at" is [hidden]': shifted,
        "orders.csv has no id in common": sound.assign(customer="x" + sound["customer"]),
    }
    for cause, frame in faults.items():
        frame.to_csv(site.root / "orders.csv", index=False)
        outcome = site.refresh(recorded=frame is shifted)
        (message,) = outcome.failures()
        assert cause in message and set(outcome.failed) == {"early", "spring", "fresh"}
        kept = by_campaign(site, "corrected_lift")
        assert kept["lift"].equals(lifts) and kept.loc["spring", "stale"]
        assert not kept.loc["table", "stale"].any()
    assert len(audit.weights(site.home, "spring")) and leaks(site, ("person731", str(AMOUNT))) == []

    deliver(site, 200)
    outcome = site.refresh()
    assert outcome.success and stages(site).equals(files)
    assert not outcome.recomputed.get("matching_scores")


def test_a_home_whose_campaigns_are_all_maturing_is_no_failure(empty):
    shop = deliver(empty, 63)
    empty.configure(campaigns=[], logs=section(shop))
    outcome = empty.refresh()
    assert outcome.success, outcome
    assert by_campaign(empty, "log_campaigns").loc["early", "due_at"] == day(74.375)
    assert "15 Mar" in empty.home.report.read_text(encoding="utf-8")
