"""Dagster's SQLite event log, with its connections kept open."""

from collections.abc import Iterator
from contextlib import contextmanager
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
                # In SQLite's write-ahead mode this risks the last events in a power cut, never the file.
                sqlalchemy.event.listen(
                    engine, "connect", lambda raw, _: raw.execute("PRAGMA synchronous=NORMAL")
                )
                self._initdb(engine)
                self._engines[shard] = engine
            with self._engines[shard].begin() as connection:
                yield connection

    def dispose(self) -> None:
        while self._engines:
            self._engines.popitem()[1].dispose()
        super().dispose()
