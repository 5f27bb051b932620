"""The warehouse's DuckDB file: frames in and out of declared tables."""

from collections.abc import Collection, Iterator, Sequence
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
# Names are always passed as a parameter, so that they stay text.
AMONG = "campaign IN (SELECT unnest(?::VARCHAR[]))"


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

    def read(self, table: Table, where: str = "true", *parameters: Any) -> pd.DataFrame:
        """Rows in the order of their key."""
        return self.frame(f"FROM {table.name} WHERE {where} ORDER BY {table.order}", *parameters)

    def append(self, table: Table, rows: pa.Table, replacing: Sequence[str] = ()) -> None:
        """Add `typed` rows, in place of any that agree with one of them on the columns `replacing`."""
        if not len(rows):
            return
        self.connection.register("incoming", rows)
        if replacing:
            same = " AND ".join(f'{table.name}."{name}" = incoming."{name}"' for name in replacing)
            self.connection.execute(f"DELETE FROM {table.name} USING incoming WHERE {same}")
        self.connection.execute(f"INSERT INTO {table.name} BY NAME FROM incoming")
        self.connection.unregister("incoming")

    def delete(self, table: Table, where: str = "true", *parameters: Any) -> None:
        self.connection.execute(f"DELETE FROM {table.name} WHERE {where}", parameters)

    def replace(self, table: Table, frame: pd.DataFrame, where: str = "true", *parameters: Any) -> None:
        self.delete(table, where, *parameters)
        self.append(table, typed(table, frame))

    def copy(self, tables: Sequence[Table], campaigns: Collection[str], source: str, target: str) -> None:
        """Make some campaigns' rows in the `target` schema what they are in the `source` schema."""
        for table in tables if campaigns else ():
            self.rows(f"DELETE FROM {target}.{table.name} WHERE {AMONG}", list(campaigns))
            self.rows(
                f"INSERT INTO {target}.{table.name} BY NAME FROM {source}.{table.name} WHERE {AMONG}",
                list(campaigns),
            )


def typed(table: Table, frame: pd.DataFrame) -> pa.Table:
    """The table's columns, in their declared types. NaN becomes NULL."""
    schema = pa.schema([(column.name, _ARROW_TYPES[column.type]) for column in table.columns])
    if not len(frame):
        return schema.empty_table()
    columns = [pa.array(frame[name], from_pandas=True) for name in schema.names]
    return pa.table(
        [
            pa.nulls(len(values), kind) if values.null_count == len(values) else values.cast(kind)
            for values, kind in zip(columns, schema.types, strict=True)
        ],
        schema=schema,
    )
