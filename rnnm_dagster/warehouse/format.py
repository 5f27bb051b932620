"""Opening the warehouse: creating it, and bringing an older format up to date."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import duckdb

from rnnm_dagster import connections
from rnnm_dagster.warehouse.faults import RefreshError, is_disk_full
from rnnm_dagster.warehouse.migrations import MIGRATIONS
from rnnm_dagster.warehouse.schema import Table
from rnnm_dagster.warehouse.tables.catalogue import CACHED, TABLES

FORMAT = 2


def prepare_log(path: Path) -> Path:
    """Where DuckDB keeps a database's write-ahead log, with its folder made.

    DuckDB takes a ? in a path for the start of a URL's query, and puts the log's ending before it.
    """
    before, mark, after = str(path.resolve()).partition("?")
    log = Path(f"{before}.wal{mark}{after}")
    log.parent.mkdir(parents=True, exist_ok=True)
    return log


def connect(path: Path) -> duckdb.DuckDBPyConnection:
    """A read-write connection to a warehouse of the present format."""
    prepare_log(path)
    try:
        if not path.exists():
            _create(path)
        found = _format_of(path)
        if found > FORMAT:
            raise RefreshError(
                f"{path} is in format {found}, and this version of rnnm-dagster knows up to {FORMAT}. "
                "It has not been changed. Upgrade rnnm-dagster."
            )
        connection = connections.connect(path)
    except (duckdb.IOException, duckdb.ConnectionException, duckdb.CatalogException) as error:
        if is_disk_full(error):
            raise
        raise RefreshError(
            f"{path} cannot be opened: {str(error).splitlines()[0]}. If another program has it open, "
            "close that and query results.duckdb instead. If it is damaged, move it away: the next refresh "
            "rebuilds all but the history."
        ) from error
    try:
        _upgrade(connection, found)
    except BaseException:
        connection.close()
        raise
    return connection


def _create(path: Path) -> None:
    # Under another name first: a process killed here must not leave half a header behind.
    draft = path.with_suffix(".draft")
    for leftover in (draft, prepare_log(draft), prepare_log(path)):
        leftover.unlink(missing_ok=True)
    with connections.connect(draft) as connection:
        connection.execute(f"CREATE TABLE warehouse_format AS SELECT {FORMAT} AS version")
        connection.execute("CHECKPOINT")
    draft.replace(path)


def _format_of(path: Path) -> int:
    # Read-only, since a read-write connection would fold a newer version's log into its file.
    with connections.connect(path, read_only=True) as connection:
        return connection.execute("SELECT version FROM warehouse_format").fetchall()[0][0]


def _upgrade(connection: duckdb.DuckDBPyConnection, found: int) -> None:
    connection.begin()
    for version in range(found, FORMAT):
        MIGRATIONS[version](connection)
        connection.execute("UPDATE warehouse_format SET version = ?", [version + 1])
    listing = "SELECT schema_name || '.' || table_name, list(column_name) FROM duckdb_columns GROUP BY ALL"
    present = dict(connection.execute(listing).fetchall())
    if missing := [statement for table in TABLES.values() for statement in _additions(table, present)]:
        schemas = [f"CREATE SCHEMA IF NOT EXISTS {name}" for name in ("cache", "last_good")]
        connection.execute(";".join([*schemas, *missing, *_views()]))
    connection.commit()


def _additions(table: Table, present: Mapping[str, list[str]]) -> list[str]:
    columns = {column.name: column.type for column in table.columns}
    name = f"main.{table.name}"
    if table.scope != "kept":
        name, columns = f"cache.{table.name}", columns | {"cache_key": "VARCHAR"}
    wanted = [f'"{column}" {kind}' for column, kind in columns.items() if column not in present.get(name, ())]
    if name not in present:
        return [f"CREATE TABLE {name} ({', '.join(wanted)})"]
    return [f"ALTER TABLE {name} ADD {column}" for column in wanted]


def _views() -> Iterator[str]:
    """In `main`, the results that each asset shows. In `last_good`, those that each campaign points to."""

    def view(schema: str, table: Table, keys: str) -> str:
        rows = f"SELECT {table.selection} FROM cache.{table.name} "
        rows += f"WHERE split_part(cache_key, '.', 1) IN ({keys})"
        return f"CREATE OR REPLACE VIEW {schema}.{table.name} AS {rows}"

    for table in CACHED:
        asset = table.name if table.published else table.stage or table.name
        yield view("main", table, f"SELECT cache_key FROM main.asset_keys WHERE asset = '{asset}'")
    for table in CACHED:
        if table.scope == "campaign":
            stage = table.stage or table.name
            yield view(
                "last_good", table, f"SELECT input_hash FROM main.campaign_stages WHERE stage = '{stage}'"
            )
