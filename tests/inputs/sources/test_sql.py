"""Each test runs on SQLite, and on the PostgreSQL in RNNM_TEST_POSTGRES_URL when there is one."""

import json
import os
import threading
import traceback

import pandas as pd
import pytest
import sqlalchemy as sa

from rnnm_dagster.config.schema import load_config
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.discovery import find_campaigns
from rnnm_dagster.inputs.loading import load_customers
from rnnm_dagster.inputs.reading import read_campaign
from rnnm_dagster.inputs.sources import sql
from rnnm_dagster.messages import showing_values


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.system)])
def database(request, tmp_path, monkeypatch, table):
    url = os.environ.get("RNNM_TEST_POSTGRES_URL")
    if request.param == "sqlite":
        url = f"sqlite:///{tmp_path / 'shop.db'}"
    elif not url:
        pytest.skip("RNNM_TEST_POSTGRES_URL is not set")
    monkeypatch.setenv("RNNM_DATABASE_URL", url)
    engine = sa.create_engine(url.replace("postgresql://", "postgresql+psycopg://"), poolclass=sa.NullPool)
    types = {"y": sa.Numeric(12, 2), "t": sa.Boolean}
    table.astype({"t": bool}).to_sql("rnnm_customers", engine, index=False, if_exists="replace", dtype=types)
    yield engine
    with engine.begin() as connection:
        connection.exec_driver_sql("DROP TABLE rnnm_customers")


@pytest.fixture
def query(make_home):
    def query(text, **keys):
        entry = {
            "name": "a",
            "sql": text,
            "id": "id",
            "treatment": "t",
            "outcomes": "y",
            "covariates": "pre_*",
        }
        home = make_home(json.dumps({"campaigns": [entry | keys]}))
        return find_campaigns(home, load_config(home))

    return query


@pytest.mark.parametrize("batch", [7, 70, 500_000])
def test_a_query_gives_the_files_customers(batch, database, query, assert_is_table, monkeypatch):
    monkeypatch.setattr(sql, "_BATCH_VALUES", batch)
    (campaign,) = query("SELECT * FROM rnnm_customers WHERE id LIKE '0%' AND id <> ':x' ORDER BY id;")
    assert_is_table(load_customers(campaign).customers)


def test_the_hash_ignores_row_order_and_nothing_else(database, query):
    def of(text):
        return read_campaign(query(text)[0]).summary.data_hash

    before = of("SELECT * FROM rnnm_customers ORDER BY id")
    assert before == of("SELECT * FROM rnnm_customers ORDER BY y")
    with database.begin() as connection:
        connection.exec_driver_sql("UPDATE rnnm_customers SET y = y + 0.01 WHERE id = '00007'")
    assert before != of("SELECT * FROM rnnm_customers ORDER BY id")


def test_a_query_with_a_campaign_column(database, query, table):
    campaigns = query("SELECT * FROM rnnm_customers", campaign_column="pre_region")
    sizes = {campaign.name: len(load_customers(campaign).customers) for campaign in campaigns}
    assert sizes == table.pre_region.value_counts().to_dict()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SELECT * FROM nowhere", "the query failed.*nowhere"),
        ("SELECT * FROM rnnm_customers WHERE 1 = 0", "no rows"),
        ("DELETE FROM rnnm_customers RETURNING *", "the query failed"),
        ("DROP TABLE rnnm_customers", "the query failed"),
    ],
)
def test_bad_queries_get_a_message_and_change_nothing(text, message, database, query):
    with pytest.raises(InputError, match=message):
        load_customers(query(text)[0])
    assert len(pd.read_sql_table("rnnm_customers", database)) == 60


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("", "is not set"),
        ("hush hush", "is not a URL"),
        ("postgresql://me:my@hush@db/shop", "%40"),
        ("nosuchdb://me:hush@/shop", "driver is not installed"),
        ("sqlite:///{folder}/hush.db", "does not exist"),
        ("postgresql://me:hush@/shop?host={folder}/hush", "cannot connect"),
    ],
)
def test_the_url_is_never_shown(url, message, query, monkeypatch, tmp_path):
    monkeypatch.setenv("SHOP_URL", url.format(folder=tmp_path))
    (campaign,) = query("SELECT 1", url_env="SHOP_URL")
    with pytest.raises(InputError, match=message) as caught:
        load_customers(campaign)
    assert caught.value.__context__ is None
    assert "hush" not in "".join(traceback.format_exception(caught.value)) + repr(campaign)


@pytest.mark.system
@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_postgres_types_and_errors(database, query, table, monkeypatch):
    (campaign,) = query("""
        SELECT md5(id)::uuid AS id, t, y::money AS y, pre_joined::date AS pre_day,
               pre_joined AT TIME ZONE 'UTC' AS pre_moment, pre_spend::numeric AS pre_spend
        FROM rnnm_customers ORDER BY rnnm_customers.id""")
    customers = load_customers(campaign).customers
    assert list(customers.outcomes.y) == list(table.y)
    assert (
        list(customers.covariates.pre_day) == list(customers.covariates.pre_moment) == list(table.pre_joined)
    )
    assert customers.covariates.pre_spend.equals(table.pre_spend)
    with pytest.raises(InputError, match="invalid input syntax for type integer"):
        load_customers(query("SELECT pre_region::int FROM rnnm_customers")[0])
    with showing_values(False), pytest.raises(InputError, match="InvalidTextRepresentation") as caught:
        load_customers(query("SELECT pre_region::int FROM rnnm_customers")[0])
    assert table.pre_region[0] not in str(caught.value)
    stranger = database.url.set(username="stranger", password="hush")
    monkeypatch.setenv("RNNM_DATABASE_URL", stranger.render_as_string(hide_password=False))
    with pytest.raises(InputError, match="cannot connect") as caught:
        load_customers(campaign)
    assert not any(secret in str(caught.value) for secret in ("stranger", "hush", stranger.host))


def assert_times_out(query, text):
    before = set(threading.enumerate())
    with pytest.raises(InputError, match=r'"a" did not finish within 0.5 seconds.*timeout_seconds'):
        load_customers(query(text, timeout_seconds=0.5)[0])
    for thread in set(threading.enumerate()) - before:
        thread.join(20)
        assert not thread.is_alive()


def test_a_locked_table_fails_in_time_and_is_read_once_released(database, query, assert_is_table):
    text = "SELECT * FROM rnnm_customers ORDER BY id"
    with database.connect() as holder:
        holder.exec_driver_sql(
            "BEGIN EXCLUSIVE" if database.name == "sqlite" else "LOCK TABLE rnnm_customers"
        )
        assert_times_out(query, text)
    assert_is_table(load_customers(query(text)[0]).customers)


def test_an_endless_query_is_stopped(database, query):
    assert_times_out(
        query, "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT max(i) FROM n"
    )


def test_a_driver_that_cannot_be_stopped_is_left_behind(database, query):
    released = threading.Event()

    def hang(*arguments):
        released.wait(30)

    sa.event.listen(sa.Engine, "before_cursor_execute", hang)
    try:
        with pytest.raises(InputError, match="did not finish"):
            load_customers(query("SELECT * FROM rnnm_customers", timeout_seconds=0.2)[0])
    finally:
        released.set()
        for thread in threading.enumerate():
            if thread.name == "rnnm-query":
                thread.join(20)
        sa.event.remove(sa.Engine, "before_cursor_execute", hang)
