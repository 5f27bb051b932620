"""Reading the published results."""

import shutil
import tempfile
from pathlib import Path

import pandas as pd
import pyarrow as pa

from rnnm_dagster.connections import connect
from rnnm_dagster.errors import RnnmError
from rnnm_dagster.home import Home
from rnnm_dagster.warehouse.store import arrow_schema
from rnnm_dagster.warehouse.tables.catalogue import PUBLISHED


def read_results(home: Home) -> dict[str, pd.DataFrame]:
    """Every table of the last complete refresh, by name. What an earlier version did not publish is empty."""
    if not home.results.exists():
        raise RnnmError(f"{home.results} does not exist yet. Run `rnnm refresh` first.")
    with tempfile.TemporaryDirectory() as folder:
        # A copy, because an analyst's read-write connection locks the file even against readers.
        copy = shutil.copyfile(home.results, Path(folder) / "results.duckdb")
        with connect(copy, read_only=True) as connection:
            present = {name for (name,) in connection.execute("SHOW TABLES").fetchall()}
            tables = {}
            for table in PUBLISHED:
                parts = [arrow_schema(table).empty_table()]
                if table.name in present:
                    parts.append(connection.table(table.name).to_arrow_table())
                tables[table.name] = pa.concat_tables(parts, promote_options="permissive").to_pandas()
            return tables
