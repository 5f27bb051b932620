"""Covariates are the past and outcomes are the window, and the future chooses nothing."""

import re

import numpy as np
import pandas as pd
import pytest

from rnnm_dagster.logs import building, controls
from tests.logs.shop import FIRST_ID, blast, day, ids, orders

OUTCOMES = ["converted", "revenue", "trips", "exposure"]


def everybody(cohort, busy, everyone):
    return controls.draw_controls(cohort, busy, everyone=True)


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_the_future_changes_neither_covariates_nor_controls(shop, sends, monkeypatch, seed, sampled):
    if sampled:
        monkeypatch.setattr(controls, "_KEEP_ALL", 0)
    else:
        monkeypatch.setattr(building, "draw_controls", everybody)
    rng, events = np.random.default_rng(seed), orders()
    name = ["spring", "thanks"][seed % 2]
    # The last send of a day, since a day's controls are spread over all of its sends.
    own = sends.loc[sends["campaign"] == name, "at"]
    moment = rng.choice(own.groupby(own.dt.date).max().nlargest(20))
    # A sample is drawn a day at a time, and its size goes by the number of all the campaign's sends.
    if sampled and name == "thanks":
        moment = pd.Timestamp(moment).ceil("D")
    sent_later = ["summer"] if sampled else ["summer", name]
    before = shop.rows(name)

    # Other orders by the same customers and by new ones, refunds, and some at the very moment.
    future = orders(seed + 10, customers=500).query("at >= @moment")
    future.loc[future.index[::9], "amount"] *= -1
    at_once = pd.DataFrame({"customer": FIRST_ID + rng.choice(500, 15), "at": moment, "amount": 900.0})
    later = [blast(future, other, on=135.375, share=0.05 if other == name else 0.3) for other in sent_later]
    shop.write(
        orders=pd.concat([events.query("at < @moment"), future, at_once]), sends=pd.concat([sends, *later])
    )
    after = shop.rows(name)

    before, after = (rows[rows["moment"] <= moment].reset_index(drop=True) for rows in (before, after))
    assert not before["revenue"].equals(after["revenue"])
    assert (before["arm"] == "control").sum() > 100
    shared = before.columns.intersection(after.columns).drop(OUTCOMES)
    assert len(shared) > 20
    pd.testing.assert_frame_equal(before[shared], after[shared])


@pytest.mark.parametrize("name", ["spring", "thanks"])
def test_covariates_and_outcomes_equal_a_plain_reference(shop, orders, sends, name):
    refunds = orders.sample(200, random_state=0).eval("amount = -amount")
    refunds["at"] += pd.Timedelta(hours=30)
    edges = sends[:40].assign(at=lambda rows: rows["at"] + pd.to_timedelta([0, 14, -4, -1] * 10, unit="D"))
    edges = edges[1:9].drop(columns="campaign").assign(amount=7.0)
    events = pd.concat([orders, refunds[refunds["at"] < day(160)], edges])
    rows = shop.write(orders=events).rows(name)
    rows = rows.assign(row=rows.index, customer=rows["id"].astype(int))

    def joined(log):
        pairs = rows[["row", "customer", "moment"]].merge(log, on="customer")
        return pairs.assign(age=(pairs["moment"] - pairs["at"]) / pd.Timedelta(days=1))

    def total(pairs, column):
        return pairs.groupby("row")[column].sum().reindex(rows.index, fill_value=0)

    bought = joined(events.assign(count=events["amount"] >= 0))
    window, past = bought.query("-14 < age <= 0"), bought.query("age > 0")
    expected = {
        "revenue": total(window, "amount"),
        "trips": total(window, "count"),
        "converted": total(window, "count") > 0,
    }
    for column in rows:
        if found := re.fullmatch(r"orders: (count|amount), (all|last day|last (\d+) days)", column):
            span = np.inf if found[2] == "all" else int(found[3] or 1)
            expected[column] = total(past[past["age"] <= span], found[1])
    latest = past[past["count"]].sort_values("at").groupby("row").last().reindex(rows.index)
    expected["orders: days since last"] = np.floor(latest["age"])
    expected["orders: last amount"] = latest["amount"].fillna(0)
    others = joined(sends[sends["campaign"] != name].assign(count=1))
    expected["other sends: count, all"] = total(others.query("age >= 0"), "count")
    assert len(expected) > 12
    for column, values in expected.items():
        np.testing.assert_allclose(rows[column], values.astype(float), atol=1e-4, err_msg=column)


def test_a_customer_first_seen_later_is_no_control_unless_they_had_signed_up(shop, orders):
    late = pd.DataFrame({"customer": [1, 2, 3], "at": day(103), "amount": 10.0})
    shop.write(orders=pd.concat([orders, late]))
    assert not ids(shop.rows(), "control") & {1, 2, 3}
    # The third signed up on the day of the send, at an unknown hour.
    since = [day(5), day(102), day(100), pd.NaT]
    shop.write(customers=pd.DataFrame({"customer": [1, 2, 3, 4], "since": since, "region": "north"}))
    assert ids(shop.rows(), "control") & {1, 2, 3, 4} == {1}


def test_a_control_who_is_sent_it_later_stays_with_a_share_of_exposure(shop, sends):
    chosen = min(ids(shop.rows(), "control"))
    late = pd.DataFrame({"customer": [chosen], "campaign": "spring", "at": day(107.375)})
    rows = shop.write(sends=pd.concat([sends, late])).rows()
    own = rows[rows["id"] == str(chosen)]
    assert list(own["arm"]) == ["control", "sent"]
    assert 0 < own["exposure"].iloc[0] < own["exposure"].iloc[1] == 1


def test_a_list_mailed_at_the_same_moment_is_a_covariate_and_a_later_one_is_not(shop, orders):
    twin = blast(orders, "twin", seed=5)
    rows = shop.write(sends=pd.concat([blast(orders), twin, blast(orders, "next", on=102, seed=6)])).rows()
    assert set(rows.loc[rows["sent: twin"] > 0, "id"].astype(int)) == set(twin["customer"])
    assert "sent: next" not in rows


def test_a_guests_profile_is_unknown_until_they_sign_up(shop):
    guests = sorted(ids(shop.rows(), "control"))[:3]
    customers = pd.DataFrame({"customer": guests, "since": [day(5), pd.NaT, day(110)], "region": "north"})
    rows = shop.write(customers=customers).rows()
    assert list(rows.dropna(subset="region")["id"].astype(int)) == guests[:2]
