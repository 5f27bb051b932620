"""Dagster's SQLite event log, with its connections kept open."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import sqlalchemy
from dagster._core.storage.event_log import SqliteEventLogStorage


class ConnectedEventLog(SqliteEventLogStorage):
    """The same files as the stock storage, which the UI goes on using.

    That one builds an engine, compiles its statement afresh and syncs the disk for each of a run's several
    hundred events, which takes longer than the rest of a refresh with nothing new.
    """

    def __init__(self, base_dir: str, inst_data: Any = None) -> None:
        self._engines: dict[str, sqlalchemy.Engine] = {}
        self._answers: dict[tuple[str, str], bool] = {}
        super().__init__(base_dir, inst_data)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> "ConnectedEventLog":
        return cls(inst_data=inst_data, **config_value)

    @contextmanager
    def _connect(self, shard: str) -> Iterator[sqlalchemy.Connection]:
        with self._db_lock:
            if shard not in self._engines:
                engine = sqlalchemy.create_engine(
                    self.conn_string_for_shard(shard), connect_args={"timeout": 60}
                )
                sqlalchemy.event.listen(engine, "connect", _write_ahead)
                self._initdb(engine)
                self._engines[shard] = engine
            with self._engines[shard].begin() as connection:
                yield connection

    def has_table(self, table_name: str) -> bool:
        return self._once(("table", table_name), partial(super().has_table, table_name))

    def _has_asset_key_col_on_connection(self, conn: sqlalchemy.Connection, column_name: str) -> bool:
        ask = partial(super()._has_asset_key_col_on_connection, conn, column_name)
        return self._once(("column", column_name), ask)

    def _once(self, question: tuple[str, str], ask: Callable[[], bool]) -> bool:
        """The stock storage inspects its own schema for every event."""
        if question not in self._answers:
            self._answers[question] = ask()
        return self._answers[question]

    def dispose(self) -> None:
        while self._engines:
            self._engines.popitem()[1].dispose()
        super().dispose()


def _write_ahead(connection: sqlite3.Connection, _: object) -> None:
    # This risks the last events in a power cut, but never the file.
    connection.execute("PRAGMA synchronous=NORMAL")
    connection.execute("PRAGMA journal_mode=WAL")
