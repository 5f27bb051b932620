"""Values and names at the edge of what a type or a file system holds."""

import os
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rnnm_dagster.config.schema import load_config
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.discovery import find_campaigns
from rnnm_dagster.inputs.loading import customers_from_frame, load_customers
from rnnm_dagster.inputs.parsing.cells import from_arrow
from rnnm_dagster.inputs.parsing.labels import read_ids
from rnnm_dagster.inputs.sources import sql

MOMENTS = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2024, 3, 25), None]
DAYS = [moment and moment.date() for moment in MOMENTS]
BASE = {"t": [0, 1, 0, 1], "y": [1, 2, 3, 4]}


def assert_placeholders(customers):
    read = customers.covariates.pre_end.to_numpy()
    assert read.dtype == "datetime64[s]"
    np.testing.assert_array_equal(read, np.array(MOMENTS, "datetime64[s]"))


@pytest.mark.parametrize(
    "written",
    [
        "9999-12-31|0001-01-01|2024-03-25",
        "9999-12-31T00:00:00Z|0001-01-01T00:00:00Z|2024-03-25T00:00:00Z",
        "9999-12-31 00:00:00.0000000|0001-01-01 00:00:00.0000000|2024-03-25 00:00:00.0000000",
        "31/12/9999|01/01/0001|25/03/2024",
        "12/31/9999 12:00:00 AM|1/1/0001 12:00:00 AM|3/25/2024 12:00:00 AM",
        "31-Dec-9999|01-Jan-0001|25-Mar-2024",
        "December 31, 9999|January 1, 0001|March 25, 2024",
        "99991231|00010101|20240325",
    ],
)
def test_placeholder_dates_in_text(written, load):
    frame = pd.DataFrame(BASE | {"pre_end": [*written.split("|"), ""]})
    assert_placeholders(load(frame, types={"pre_end": "date"} if written[:8].isdigit() else {}).customers)


@pytest.mark.parametrize("int96", [False, True])
@pytest.mark.parametrize("values", [MOMENTS, DAYS])
def test_placeholder_dates_in_parquet(values, int96, load, tmp_path):
    table = pa.table(BASE | {"pre_end": values})
    pq.write_table(table, tmp_path / "a.parquet", use_deprecated_int96_timestamps=int96, store_schema=False)
    assert_placeholders(load(None, "a.parquet").customers)


def test_placeholder_dates_in_a_workbook(load, tmp_path):
    # Excel has no dates before 1900, so they arrive as text.
    ends = [date(9999, 12, 31), "0001-01-01", datetime(2024, 3, 25), None]
    pd.DataFrame(BASE | {"pre_end": ends}).to_excel(tmp_path / "a.xlsx", index=False)
    assert_placeholders(load(None, "a.xlsx").customers)


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(MOMENTS, dtype=object),
        pd.Series(DAYS, dtype=object),
        pd.Series([moment and moment.replace(tzinfo=UTC) for moment in MOMENTS], dtype=object),
        pd.Series([moment and pd.Timestamp(moment) for moment in MOMENTS], dtype=object),
        pd.Series(np.array(MOMENTS, "datetime64[us]")),
        pd.Series(np.array(MOMENTS, "datetime64[s]")).dt.tz_localize("UTC"),
        pd.Series(DAYS, dtype=pd.ArrowDtype(pa.date32())),
    ],
)
def test_placeholder_dates_in_frames(column):
    frame = pd.DataFrame(BASE | {"pre_end": column})
    assert_placeholders(customers_from_frame(frame, treatment="t", outcomes="y", covariates="pre_end"))


@pytest.fixture
def query(make_home, monkeypatch, tmp_path):
    """Loads a column that SQLite's driver turns into Python objects, as other databases' drivers do."""

    def query(name, values, convert):
        with closing(sqlite3.connect(tmp_path / "shop.db")) as connection, connection:
            connection.execute(f"CREATE TABLE c (t, y, pre_a, {name} special_text)")
            connection.executemany(
                "INSERT INTO c VALUES (?, ?, 1, ?)", zip(*BASE.values(), values, strict=True)
            )
        monkeypatch.setitem(sqlite3.converters, "SPECIAL_TEXT", lambda value: convert(value.decode()))
        monkeypatch.setenv("RNNM_DATABASE_URL", f"sqlite:///{tmp_path}/shop.db?detect_types=1")
        monkeypatch.setattr(sql, "_BATCH_VALUES", 12)
        keys = f"treatment: t, outcomes: y, covariates: pre_*, id: {'id' if name == 'id' else 'null'}"
        home = make_home(f"campaigns: [{{name: a, sql: SELECT * FROM c, {keys}}}]")
        return load_customers(find_campaigns(home, load_config(home))[0]).customers

    return query


@pytest.mark.parametrize("convert", [str, date.fromisoformat, datetime.fromisoformat])
def test_placeholder_dates_in_a_query(convert, query):
    assert_placeholders(query("pre_end", [day and str(day) for day in DAYS], convert))


def test_long_decimal_ids_in_a_query(query):
    ids = [str(10**17 + number) for number in range(4)]
    assert list(query("id", [f"{id}.000000000" for id in ids], Decimal).labels.id) == ids


def test_a_drivers_own_error_is_a_message(query):
    with pytest.raises(InputError, match="the query failed: division by zero"):
        query("id", "abcd", lambda value: 1 / 0)


@pytest.mark.parametrize(
    "kind", [pa.decimal128(38, 9), pa.decimal128(38, 0), pa.decimal256(76, 38), pa.int64()]
)
@pytest.mark.parametrize("missing", [[], [None]])
def test_long_ids_keep_their_digits(kind, missing):
    ids = [0, 10**17 + 1, 10**17 + 2, *([] if kind == pa.int64() else [10**25 + 1] * len(missing))]
    assert list(read_ids(from_arrow(pa.array(ids + missing, kind)))) == [*map(str, ids), *[""] * len(missing)]


@pytest.mark.parametrize(
    ("ending", "save"), [("csv", "to_csv"), ("parquet", "to_parquet"), ("xlsx", "to_excel")]
)
def test_a_file_name_that_is_not_utf8(ending, save, table, make_home, tmp_path):
    getattr(table, save)(path := tmp_path / f"a.{ending}", index=False)
    path.rename(tmp_path / os.fsdecode(b"caf\xe9." + ending.encode()))
    home = make_home("campaigns: [{files: caf*, treatment: t, outcomes: y, covariates: pre_*}]")
    (campaign,) = find_campaigns(home, load_config(home))
    assert (campaign.name, len(load_customers(campaign).customers)) == (r"caf\xe9", 60)


@pytest.mark.parametrize(
    ("encoding", "named"), [("cp1252", "1252"), ("utf-16", "utf-16"), ("utf-8-sig", None)]
)
def test_a_note_names_an_encoding_other_than_utf8(encoding, named, table, load):
    notes = load(table.to_csv(index=False).encode(encoding)).notes
    assert [named in note.lower() for note in notes] == ([True] if named else [])
