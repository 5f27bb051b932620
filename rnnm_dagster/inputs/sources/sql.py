"""A query as a table. The database's URL is read from the environment, and appears in no message."""

import math
import os
import re
from collections.abc import Sequence
from concurrent.futures import Future
from contextvars import copy_context
from pathlib import Path
from threading import Thread
from time import monotonic
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from rnnm_dagster import limits
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.parsing.cells import Cells, from_arrow, from_values
from rnnm_dagster.inputs.parsing.header import tidy
from rnnm_dagster.inputs.parsing.table import Rows, SourceTable
from rnnm_dagster.messages import HIDDEN, if_shown

_BATCH_VALUES = 500_000
_CONNECT_SECONDS = 20

# A stretch of one column. It stays as Python objects only where Arrow cannot hold it exactly.
_Piece: TypeAlias = pa.Array | Sequence[Any]


def run_query(query: str, url_env: str, label: str, seconds: float) -> SourceTable:
    """The query's rows, if they all arrive within `seconds`.

    Drivers have no common way to stop a query, so it runs on a thread that can be left behind.
    """
    deadline = monotonic() + seconds
    answer: Future[SourceTable] = Future()

    def run() -> None:
        try:
            answer.set_result(_run(query, url_env, label, deadline))
        except BaseException as error:
            answer.set_exception(error)

    thread = Thread(target=copy_context().run, args=(run,), name="rnnm-query", daemon=True)
    thread.start()
    thread.join(seconds)
    if not answer.done() or (answer.exception() and monotonic() >= deadline):
        raise InputError(
            f"{label} did not finish within {seconds:g} seconds. "
            "Check whether a table is locked, or raise timeout_seconds."
        )
    return answer.result()


def _restrict(connection: sa.Connection, deadline: float) -> None:
    """Where the database allows: read-only, and stopping by itself at the deadline."""
    milliseconds = max(1, math.ceil(1000 * (deadline - monotonic())))
    connection.execution_options(postgresql_readonly=True)
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"SET LOCAL statement_timeout = {milliseconds}")
    elif connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA query_only = ON")
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {milliseconds}")
        connection.connection.set_progress_handler(lambda: monotonic() > deadline, 1_000_000)


def _run(query: str, url_env: str, label: str, deadline: float) -> SourceTable:
    """Run the query in a transaction that is never committed."""
    url = _url(url_env, label)
    connected = False
    try:
        timeout = {"connect_timeout": _CONNECT_SECONDS} if url.get_backend_name() == "postgresql" else {}
        with sa.create_engine(url, poolclass=sa.NullPool, connect_args=timeout).connect() as connection:
            connected = True
            _restrict(connection, deadline)
            connection.execution_options(stream_results=True, no_parameters=True)
            return _collect(connection.exec_driver_sql(query.strip().rstrip(";")), label, deadline)
    except (InputError, MemoryError):
        raise
    except (ImportError, sa.exc.NoSuchModuleError):
        cause = "its driver is not installed. For PostgreSQL, install psycopg[binary]"
    except Exception as error:  # Drivers raise errors of their own, which SQLAlchemy does not wrap.
        original = getattr(error, "orig", None) or error
        kind = type(original).__name__
        cause = _without_secrets(str(original), url) or kind
        if connected:
            # Once the database has seen rows, its message may quote one anywhere.
            cause = if_shown(cause, f"{kind}: {HIDDEN}")
    problem = "the query failed" if connected else f"cannot connect to the database in {url_env}"
    # Raised out here, so that the driver's error, which may quote the URL, is not chained to it.
    raise InputError(f"{label}: {problem}: {cause}.")


def _url(url_env: str, label: str) -> sa.URL:
    example = "such as postgresql://user:password@host/database"
    if not (given := os.environ.get(url_env, "").strip()):
        raise InputError(
            f"{label}: the environment variable {url_env} is not set. Set it to a URL {example}."
        )
    try:
        url = sa.make_url(given)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    # An @ in the password would pass the rest of it off as the host.
    if url is None or "@" in (url.host or ""):
        raise InputError(f"{label}: {url_env} is not a URL {example}. In a password, write @ as %40.")
    # Connecting would create it.
    if url.get_backend_name() == "sqlite" and not url.query and not Path(url.database or "").is_file():
        raise InputError(f"{label}: the SQLite file in {url_env} does not exist. Give its full path.")
    return url.set(drivername="postgresql+psycopg") if url.drivername in ("postgres", "postgresql") else url


def _without_secrets(message: str, url: sa.URL) -> str:
    line = message.strip().partition("\n")[0]
    line = re.sub(r"(connection to server (at|on) .*? failed: *)|(connection failed: *)", "", line)
    secrets = [url.password, url.username, url.host, url.database, *url.normalized_query.values()]
    words = [
        word for secret in secrets if secret for word in ([secret] if isinstance(secret, str) else secret)
    ]
    for word in sorted(words, key=len, reverse=True):
        line = re.sub(rf"(?<!\w){re.escape(word)}(?!\w)", "***", line)
    return line.rstrip(".")[:300]


def _collect(result: sa.CursorResult[Any], label: str, deadline: float) -> SourceTable:
    if not result.returns_rows:
        raise InputError(f"{label}: the statement returns no table. Write a SELECT with a row per customer.")
    names = list(result.keys())
    pieces: list[list[_Piece]] = [[] for _ in names]
    count = 0
    for batch in result.partitions(max(1, _BATCH_VALUES // max(1, len(names)))):
        if monotonic() > deadline:
            raise TimeoutError
        count += len(batch)
        limits.check_size(label, count, len(names))
        for column, values in zip(pieces, zip(*batch, strict=True), strict=True):
            column.append(_pack(values))
    return SourceTable(
        label, tidy(names), lambda positions: Rows(count, lambda position: _join(pieces[position]))
    )


def _pack(values: Sequence[Any]) -> _Piece:
    if len(set(map(type, values)) - {type(None)}) > 1:
        return values
    try:
        packed = pa.array(values)
    except MemoryError:
        raise
    except (pa.ArrowException, OverflowError, TypeError):
        return values
    if isinstance(packed.type, pa.BaseExtensionType):
        return values
    small = pa.types.is_int64(packed.type) and all(
        abs(v or 0) < 128 for v in pc.min_max(packed).as_py().values()
    )
    return packed.cast(pa.int8()) if small else packed


def _join(pieces: list[_Piece]) -> Cells:
    types = {piece.type if isinstance(piece, pa.Array) else None for piece in pieces}
    if len(types) == 1 and None not in types:
        return from_arrow(pa.chunked_array(pieces))
    lists = (piece.to_pylist() if isinstance(piece, pa.Array) else piece for piece in pieces)
    return from_values([value for values in lists for value in values])
