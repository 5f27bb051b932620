"""Dates, zones, gaps and windows that are still open."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from rnnm_dagster.errors import InputError
from tests.logs.shop import blast, day, thanks
from tests.logs.shop import orders as simulate_orders

AMBIGUOUS = r'"thanks" is sent on many days.*`same_day: before`'


def dated(frame, hours=0):
    return frame.assign(at=frame["at"].dt.floor("D") + pd.Timedelta(hours=hours))


def zoned(frame, zone):
    return frame.assign(at=frame["at"].dt.tz_localize("Asia/Tokyo").dt.tz_convert(zone))


@pytest.mark.parametrize(
    "lacking", ["sends", "its own sends", "orders", "most orders", "noon", "UTC", "holdouts"]
)
def test_a_trigger_without_times_of_day_needs_the_setting(shop, orders, sends, lacking):
    frames = {
        "sends": {"sends": dated(sends)},
        "its own sends": {"sends": pd.concat([blast(orders), dated(thanks(orders))])},
        "orders": {"orders": dated(orders)},
        "most orders": {"orders": pd.concat([dated(orders.drop(orders.index[::5])), orders[::5]])},
        "noon": {"orders": dated(orders, hours=12)},
        "UTC": {"orders": orders.assign(at=dated(orders)["at"].dt.tz_localize("UTC"))},
        "holdouts": {"holdouts": dated(thanks(orders, seed=9))},
    }
    shop.write(**frames[lacking])
    with pytest.raises(InputError, match=AMBIGUOUS):
        shop.build("thanks", timezone="America/New_York")
    assert shop.build(timezone="America/New_York").row["maturity"] == "final"
    # The order that set it off is in the past, and is no effect.
    sent = shop.rows("thanks", same_day="before", timezone="America/New_York").query("arm != 'control'")
    assert (sent["orders: amount, last day"] > 50).all()
    after = shop.rows("thanks", same_day="after", timezone="America/New_York").query("arm != 'control'")
    assert (after["revenue"] > 50).all()


def test_an_order_in_the_same_second_as_its_trigger_is_its_cause(shop, orders):
    sends = thanks(orders)
    rows = shop.write(sends=sends.assign(at=sends["at"] - pd.Timedelta(minutes=1))).rows("thanks")
    assert (rows.query("arm == 'sent'")["orders: last amount"] > 50).all()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_times_in_different_zones_are_put_on_one_clock(shop, orders, sends, suffix):
    clean = shop.rows("thanks")
    shop.write(suffix, orders=zoned(orders, "America/New_York"))
    with pytest.raises(
        InputError, match=rf"orders\.{suffix} name their zone.*sends\.parquet do not.*`timezone`"
    ):
        shop.records()
    assert_frame_equal(shop.rows("thanks", timezone="Asia/Tokyo"), clean)
    in_utc = sends.assign(at=zoned(sends, "UTC")["at"].dt.tz_localize(None))
    shop.write(suffix, sends=in_utc).set("sends", timezone="UTC")
    assert_frame_equal(shop.rows("thanks", timezone="Asia/Tokyo"), clean)


def test_withheld_sends_must_agree_in_zone_too(shop, orders):
    with pytest.raises(InputError, match=r"holdouts\.parquet name their zone"):
        shop.write(holdouts=zoned(thanks(orders, seed=9), "UTC")).records()


def test_a_campaign_matures_as_the_logs_go_on(shop, orders):
    first, second = blast(orders), blast(orders, on=110.375, seed=4)
    second = second[~second["customer"].isin(first["customer"])]
    shop.write(sends=pd.concat([first, second]))
    early, middle, late = (
        shop.write(orders=orders[orders["at"] < day(end)]).build() for end in (114, 120, 126)
    )
    assert [one.row["maturity"] for one in (early, middle, late)] == ["maturing", "provisional", "final"]
    assert early.customers is None and early.row["due_at"] == day(114.375)
    assert "due when the logs reach 2024-04-24" in early.row["reason"]
    assert (middle.customers.treated.sum(), middle.row["n_pending"]) == (len(first), len(second))
    assert late.customers.treated.sum() == len(first) + len(second)


@pytest.mark.parametrize("sign", ["another log goes on", "a trickle", "a row dated far ahead"])
@pytest.mark.parametrize("customers", [100, 1000])
def test_a_stalled_log_is_not_customers_who_stopped_buying(shop, sign, customers):
    orders = simulate_orders(customers=customers)
    arrived, rest = orders[orders["at"] < day(105)], orders[orders["at"] >= day(105)]
    frames = {
        "another log goes on": {"orders": arrived, "visits": orders},
        "a trickle": {"orders": pd.concat([arrived, rest[::60]])},
        "a row dated far ahead": {"orders": pd.concat([arrived, rest[:1].assign(at=day(4000))])},
    }
    built = shop.write(sends=blast(orders), **frames[sign]).build()
    assert (built.row["maturity"], built.customers) == ("maturing", None)


def test_a_campaign_that_waits_for_one_late_log_names_it(shop, orders):
    built = shop.write(visits=orders[orders["at"] < day(60)]).build()
    assert '"visits" is behind the others: it stops on 2024-03-01' in built.row["reason"]


def test_a_gap_withholds_only_the_sends_that_it_touches(shop, orders):
    shop.write(orders=orders[~orders["at"].between(day(105), day(109))])
    built = shop.build()
    assert built.customers is None and "gap from 2024-04-15 to 2024-04-18" in built.row["reason"]
    moments = shop.rows("thanks")["moment"]
    assert len(moments) and not moments.between(day(91.01), day(109)).any()
    assert shop.set("orders", ignore_gaps=True).build().row["reason"] is None


@pytest.mark.parametrize("seed", range(3))
def test_closed_weekends_and_a_quiet_shop_are_no_gaps(shop, seed):
    busy, quiet = simulate_orders(seed, customers=1000), simulate_orders(seed, customers=30)
    index = shop.write(orders=busy[busy["at"].dt.day_of_week < 5], visits=quiet).records().index
    assert [span.gaps for span in index.coverage.values()] == [[], []]
    assert index.summary.set_index("log").loc["orders", "ends_at"] > day(158)


def test_too_short_a_history_withholds_the_lift_whatever_stray_rows_say(shop, orders):
    stray = orders[:3].assign(at=day(np.array([-900, -400, -200])))
    shop.write(orders=pd.concat([stray, orders]), sends=blast(orders, on=40))
    built = shop.build()
    assert built.customers is None and "`min_history_days`" in built.row["reason"]
    assert shop.build(min_history_days=30).row["reason"] is None
