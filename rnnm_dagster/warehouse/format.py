"""Opening the warehouse: creating it, and bringing an older format up to date."""

from pathlib import Path

import duckdb

from rnnm_dagster.warehouse.faults import RefreshError, is_disk_full
from rnnm_dagster.warehouse.tables.catalogue import CAMPAIGN_TABLES, TABLES

FORMAT = 1
# For each earlier format, the SQL that turns it into the next. New tables and columns need no entry.
MIGRATIONS: dict[int, str] = {}
# The schema that holds each campaign's rows as they were at its last good refresh.
LAST_GOOD = "last_good"
NO_DOWNLOADS: dict[str, str | bool | int | float | list[str]] = {"autoinstall_known_extensions": False}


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
        connection = duckdb.connect(path, config=NO_DOWNLOADS)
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
    with duckdb.connect(draft, config=NO_DOWNLOADS) as connection:
        connection.execute(f"CREATE TABLE warehouse_format AS SELECT {FORMAT} AS version")
        connection.execute("CHECKPOINT")
    draft.replace(path)


def _format_of(path: Path) -> int:
    # Read-only, since a read-write connection would fold a newer version's log into its file.
    with duckdb.connect(path, read_only=True, config=NO_DOWNLOADS) as connection:
        return connection.execute("SELECT version FROM warehouse_format").fetchall()[0][0]


def _upgrade(connection: duckdb.DuckDBPyConnection, found: int) -> None:
    connection.begin()
    for version in range(found, FORMAT):
        connection.execute(MIGRATIONS[version])
        connection.execute("UPDATE warehouse_format SET version = ?", [version + 1])
    connection.execute(f"CREATE SCHEMA IF NOT EXISTS {LAST_GOOD}")
    listing = "SELECT schema_name, table_name, list(column_name) FROM duckdb_columns GROUP BY ALL"
    present = {(schema, table): columns for schema, table, columns in connection.execute(listing).fetchall()}
    for schema, tables in (("main", TABLES), (LAST_GOOD, CAMPAIGN_TABLES)):
        for table in tables:
            if (schema, table.name) not in present:
                connection.execute(table.ddl(schema))
                continue
            for column in table.columns:
                if column.name not in present[schema, table.name]:
                    connection.execute(f'ALTER TABLE {schema}.{table.name} ADD "{column.name}" {column.type}')
    connection.commit()
