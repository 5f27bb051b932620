"""Connections to DuckDB that print nothing and download nothing."""

from pathlib import Path

import duckdb


def connect(
    path: Path | str = ":memory:", read_only: bool = False, **settings: str
) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(path, read_only, {"autoinstall_known_extensions": False, **settings})
    # In a notebook or under `python -c`, a query of over two seconds would draw a bar on stdout.
    return connection.execute("SET enable_progress_bar = false")
