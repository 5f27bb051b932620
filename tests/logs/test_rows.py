"""Ordinary mess in a log gives the same campaigns as a clean one, or one clear message."""

import re
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from rnnm_dagster import limits
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.formats import parquet
from rnnm_dagster.logs.index import refuse_losses
from tests.logs.shop import blast, day


@pytest.fixture
def clean(shop):
    return shop.rows()


def same(rows, clean, but=()):
    assert_frame_equal(rows.drop(columns=list(but)), clean.drop(columns=list(but)), check_dtype=False)


@pytest.mark.parametrize("form", ["csv", "row groups", "csv folder", "parquet folder", "sql"])
def test_every_kind_of_source_gives_the_same_campaigns(shop, orders, sends, monkeypatch, form):
    customers = (
        orders[["customer"]].drop_duplicates().assign(since=day(0), region=lambda rows: rows["customer"] % 3)
    )
    holdouts = customers[["customer"]][:30].assign(campaign=None)
    frames = {"orders": orders, "sends": sends, "customers": customers, "holdouts": holdouts}
    expected = {name: shop.write(**frames).rows(name) for name in ("spring", "thanks")}
    for name, frame in frames.items():
        frame = frame.sample(frac=1, random_state=0)
        if form == "csv":
            shop.write("csv", **{name: frame})
        elif form == "row groups":
            monkeypatch.setattr(parquet, "_BATCH_ROWS", 500)
            frame.to_parquet(shop.root / f"{name}.parquet", row_group_size=200, index=False)
        elif form == "sql":
            with closing(sqlite3.connect(shop.root / "shop.db")) as connection:
                frame.to_sql(name, connection, index=False)
            monkeypatch.setenv("RNNM_DATABASE_URL", f"sqlite:///{shop.root}/shop.db")
            shop.point(name, sql=f"SELECT * FROM {name}")
        else:
            suffix, key = form.split()[0], "campaign" if name == "sends" else "shard"
            for value, part in frame.assign(shard=np.arange(len(frame)) % 3).groupby(key):
                (folder := shop.root / name / f"{key}={value}").mkdir(parents=True)
                for number, rows in enumerate((part, part[:0])):
                    write = getattr(rows[frame.columns.drop(key, errors="ignore")], f"to_{suffix}")
                    write(folder / f"part-{number}.{suffix}", index=False)
            if suffix == "csv":
                (folder / "part-2.csv").touch()
            shop.point(name, file=name)
    if form == "row groups":
        assert len(shop.records().index.parts["orders"]) > 1
    for name, rows in expected.items():
        same(shop.rows(name), rows)


def test_only_a_row_group_that_is_too_long_by_itself_is_refused(shop, orders, clean, monkeypatch):
    table = pa.Table.from_pandas(orders)
    monkeypatch.setattr(parquet, "_BATCH_ROWS", 500)
    monkeypatch.setattr(limits, "ROWS", len(orders) - 100)
    with pytest.raises(InputError, match=r"orders\.parquet: .* in one row group\. Write it again"):
        shop.records()
    with pq.ParquetWriter(shop.root / "orders.parquet", table.schema) as writer:
        writer.write_table(table[:200])
        writer.write_table(table[200:])
    same(shop.rows(), clean)


@pytest.mark.parametrize("slips", [1, 20])
def test_a_stray_mark_after_a_name_makes_no_other_campaign(shop, sends, clean, slips):
    sends.loc[: slips - 1, "campaign"] = "spring."
    same(shop.write(sends=sends).rows(), clean)


def test_an_id_in_full_width_digits_is_the_same_customer(shop, sends, clean):
    sends, wide = sends.astype({"customer": str}), str.maketrans("0123456789", "０１２３４５６７８９")
    sends.loc[0, "customer"] = sends.loc[0, "customer"].translate(wide)
    same(shop.write("csv", sends=sends).rows(), clean)


def test_repeat_sends_are_one_episode_until_the_window_closes(shop, orders):
    first = blast(orders)
    clean = shop.write(sends=first).rows()
    reminded = pd.concat([first, first, first.assign(at=day(103), campaign="Spring ")[:50]])
    same(shop.write(sends=reminded).rows(), clean)
    built = shop.write(sends=pd.concat([reminded, first.assign(at=day(114.375))])).build()
    assert built.row["n_sends"] == 2 * len(first) and "50 sends repeat" in built.row["notes"]
    assert "cluster" in built.customers.labels


def test_duplicate_rows_are_dropped_unless_told(shop, orders, clean):
    shop.write(orders=pd.concat([orders, orders]))
    same(shop.rows(), clean)
    assert f"{len(orders):,} rows" in shop.records().notes["orders"]
    kept = shop.set("orders", duplicates="keep").rows()
    np.testing.assert_allclose(kept["revenue"], 2 * clean["revenue"])


@pytest.mark.parametrize("named", [False, True])
def test_line_items_are_one_order_even_at_one_price(shop, orders, clean, named):
    lines = pd.concat(orders.assign(amount=orders["amount"] * share) for share in (0.25, 0.25, 0.5))
    if named:
        lines["product"] = np.repeat(["a", "b", "c"], len(orders))
        lines = pd.concat([lines, lines[:500]])
    same(shop.write(orders=lines).rows(), clean)


def test_a_file_of_line_items_that_is_delivered_twice_counts_once(shop, orders, clean):
    lines = pd.concat(orders.assign(amount=orders["amount"] * share) for share in (0.25, 0.75))
    (shop.root / "lines").mkdir()
    for name in ("march.csv", "march (1).csv"):
        lines.to_csv(shop.root / "lines" / name, index=False)
    same(shop.point("orders", file="lines").rows(), clean)


def test_a_refund_lowers_revenue_and_is_no_purchase(shop, orders, clean):
    idle = clean.query("converted == 0")["id"].iloc[0]
    refund = pd.DataFrame({"customer": [int(idle)], "at": day(104), "amount": -30.0})
    row = shop.write(orders=pd.concat([orders, refund])).rows().set_index("id").loc[idle]
    assert (row["revenue"], row["converted"], row["trips"]) == (-30, 0, 0)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_rows_with_no_id_are_counted_and_left_out(shop, orders, clean, suffix):
    guests = orders[:70].assign(customer=np.nan, amount=np.nan)
    same(shop.write(suffix, orders=pd.concat([guests, orders])).rows(), clean)
    assert shop.records().index.summary.set_index("log").loc["orders", "without_id"] == 70


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("spelling", ["{}", "{:010d}", "{}.0", " {} ", "{:.6e}"])
def test_ids_join_as_text_and_as_numbers(shop, sends, clean, spelling, suffix):
    rows = shop.write(suffix, sends=sends.assign(customer=sends["customer"].map(spelling.format))).rows()
    rows = rows.assign(id=rows["id"].str.lstrip("0")).sort_values("id", ignore_index=True)
    same(rows, clean)


@pytest.mark.parametrize("offset", [10**15, 2 * 10**18, -(10**9)])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_long_and_negative_ids_join_too(shop, orders, sends, clean, offset, suffix):
    shop.write(suffix, orders=orders.assign(customer=(orders["customer"] + offset).astype("Int64")))
    rows = shop.write(sends=sends.assign(customer=(sends["customer"] + offset).astype(str))).rows()
    rows["id"] = (rows["id"].map(int) - offset).astype("string")
    same(rows.sort_values("id", ignore_index=True), clean)


@pytest.mark.parametrize(("suffix", "form"), [("parquet", float), ("csv", float), ("csv", "{:.5E}".format)])
def test_ids_that_were_rounded_are_refused(shop, orders, suffix, form):
    shop.write(suffix, orders=orders.assign(customer=(orders["customer"] + 10**17).map(form)))
    with pytest.raises(
        InputError, match=rf'orders\.{suffix}, (line 2|row 1): "customer" is a rounded number'
    ):
        shop.records()


def test_a_log_that_lost_most_of_its_rows_is_refused_until_that_is_accepted(shop, orders):
    summary, before = shop.records().index.summary, {"orders": 3 * len(orders)}
    with pytest.raises(InputError, match=rf"orders\.parquet has {len(orders):,} rows, and had") as raised:
        refuse_losses(before, summary, ())
    refuse_losses(before, summary, re.findall(r"accept: (\w+)", str(raised.value)))


def test_logs_that_join_in_two_separate_pairs_are_refused(shop, orders, sends):
    customers = sends[["customer"]].drop_duplicates().assign(since=day(0), region="north")
    strangers = orders.assign(customer=orders["customer"] + 10**6)
    with pytest.raises(InputError, match=r"orders\.parquet has no id in common with sends\.parquet"):
        shop.write(orders=strangers, visits=strangers, customers=customers).records()


def test_the_log_whose_ids_are_foreign_is_the_one_named(shop, orders, sends):
    shop.write(visits=orders, sends=sends.assign(customer="x" + sends["customer"].astype(str)))
    with pytest.raises(InputError, match=r"^sends\.parquet has no id in common with the other logs"):
        shop.records()


@pytest.mark.parametrize(
    ("log", "column", "value", "message"),
    [
        ("orders", "at", "soon", r'orders.csv, line 7: "at" is .*not a date'),
        ("orders", "at", None, r'orders.csv, line 7: "at" has no value'),
        ("orders", "at", "1900-01-01 00:00:00", r'orders.csv, line 7: "at" is no time between'),
        ("orders", "amount", "free", r'orders.csv, line 7: "amount" is .*not a number'),
        ("orders", "amount", None, r'orders.csv, line 7: "amount" has no value'),
        ("sends", "campaign", None, r'sends.csv, line 7: "campaign" has no value'),
    ],
)
def test_a_bad_cell_is_named_with_its_line(shop, orders, sends, log, column, value, message):
    frame = {"orders": orders, "sends": sends}[log].astype(object)
    frame.loc[2, "customer"], frame.loc[5, column] = None, value
    with pytest.raises(InputError, match=message):
        shop.write("csv", **{log: frame}).records()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_only_the_optional_logs_may_be_empty(shop, orders, sends, clean, suffix):
    customers = pd.DataFrame(columns=["customer", "since", "region"])
    same(shop.write(suffix, holdouts=sends[:0], customers=customers).rows(), clean)
    with pytest.raises(InputError, match=f"orders.{suffix} has no rows"):
        shop.write(suffix, orders=orders[:0]).records()


def test_a_value_that_few_sends_share_names_no_campaign_and_no_attribute(shop, sends):
    sends = sends.assign(channel="mail", address=sends.index.map("{}@example.com".format))
    sends.loc[0, "campaign"] = "ada@example.com"
    index = shop.write(sends=sends).set("sends", attributes=["channel", "address"]).records().index
    assert index.campaigns == {"spring": {"channel": "mail"}, "thanks": {"channel": "mail"}}


def test_a_customer_with_two_different_rows_is_refused(shop, orders):
    customers = orders[["customer"]].drop_duplicates().assign(since=day(0), region="north")
    shop.write(customers=pd.concat([customers, customers[:3]])).records()
    with pytest.raises(InputError, match=r"customers\.parquet has 3 more rows than customers"):
        shop.write(customers=pd.concat([customers, customers[:3].assign(region="south")])).records()
