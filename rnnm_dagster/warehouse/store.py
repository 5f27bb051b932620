"""The warehouse's DuckDB file: frames in and out of declared tables."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa

from rnnm_dagster.warehouse.format import connect
from rnnm_dagster.warehouse.schema import Table

_ARROW_TYPES = {
    "VARCHAR": pa.string(),
    "DOUBLE": pa.float64(),
    "BIGINT": pa.int64(),
    "BOOLEAN": pa.bool_(),
    "TIMESTAMP": pa.timestamp("us"),
}


class Store:
    """One open connection. Table and column names in its SQL come from the declarations alone."""

    def __init__(self, path: Path) -> None:
        self.connection = connect(path)

    def close(self) -> None:
        self.connection.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.connection.begin()
        try:
            yield
        except BaseException:
            # A fatal error has rolled back already, and is the one to report.
            with suppress(duckdb.Error):
                self.connection.rollback()
            raise
        self.connection.commit()

    def rows(self, query: str, *parameters: Any) -> list[tuple[Any, ...]]:
        return self.connection.execute(query, parameters).fetchall()

    def frame(self, query: str, *parameters: Any) -> pd.DataFrame:
        return self.connection.sql(query, params=parameters).to_arrow_table().to_pandas()

    def read(
        self, table: Table, where: str = "true", *parameters: Any, settled: bool = False
    ) -> pd.DataFrame:
        """Rows in the order of their key."""
        name = table.settled if settled else table.name
        return self.frame(
            f"SELECT {table.selection} FROM {name} WHERE {where} ORDER BY {table.order}", *parameters
        )

    def append(self, name: str, rows: pa.Table) -> None:
        if len(rows):
            self.connection.register("incoming", rows)
            self.connection.execute(f"INSERT INTO {name} BY NAME FROM incoming")
            self.connection.unregister("incoming")

    def replace(self, table: Table, frame: pd.DataFrame, where: str, *parameters: Any) -> None:
        """Put these rows in place of some in a table that is kept."""
        self.connection.execute(f"DELETE FROM {table.name} WHERE {where}", parameters)
        self.append(table.name, typed(table, frame))


def arrow_schema(table: Table) -> pa.Schema:
    return pa.schema([(column.name, _ARROW_TYPES[column.type]) for column in table.columns])


def typed(table: Table, frame: pd.DataFrame, **constants: Any) -> pa.Table:
    """The table's columns, in their declared types. NaN becomes NULL. `constants` fill whole columns."""
    schema = arrow_schema(table)
    if not (count := len(frame)):
        return schema.empty_table()

    def column(name: str, kind: pa.DataType) -> pa.Array:
        values = pa.array([constants[name]] * count if name in constants else frame[name], from_pandas=True)
        if values.type == kind:
            return values
        return pa.nulls(count, kind) if values.null_count == count else values.cast(kind)

    return pa.table(list(map(column, schema.names, schema.types)), schema=schema)
