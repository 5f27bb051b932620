"""Reading a log a part at a time, by the rules for any table, into sorted rows that are stored for reuse."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from rnnm_dagster import limits
from rnnm_dagster.config.logs import CustomerLog, Logs, LogSource
from rnnm_dagster.home import Home
from rnnm_dagster.inputs.parsing.table import Request, SourceTable
from rnnm_dagster.inputs.sources.files import open_batches, open_file
from rnnm_dagster.inputs.sources.kinds import File, Query
from rnnm_dagster.inputs.sources.parts import finished_parts, part_label
from rnnm_dagster.inputs.sources.paths import path_of
from rnnm_dagster.logs.columns import DAY, Typed, named_columns, type_columns
from rnnm_dagster.messages import quote

ROWS, CUSTOMERS = "rows", "customers"


class Files(Protocol):
    """Where customer-level values are kept."""

    def put(self, name: str, value: Any) -> None: ...
    def get(self, name: str) -> Any: ...
    def __contains__(self, name: str, /) -> bool: ...


@dataclass(frozen=True)
class Part:
    """Some of a log. Beside it are stored its rows, in order of customer, and its customers.

    days: day, rows, how many are at midnight, the first and last time, and a digest of the rows.
    campaigns: each one's rows, by attribute and value. zoned: its times name their zone.
    """

    rows: int
    without_id: int
    days: pd.DataFrame
    campaigns: pd.DataFrame
    zoned: bool


# By the hash of a file's size and times, the names under which its parts are stored.
Stamps = Mapping[str, list[str]]


class Stored(NamedTuple):
    """The keys of the parts: by log, and by the stamp of the file that they came from."""

    parts: dict[str, list[str]]
    stamps: dict[str, list[str]]


def store_logs(
    home: Home,
    logs: Logs,
    version: str,
    earlier: Stamps,
    files: Files,
    progress: Callable[[str, int, int], None],
    submit: Callable[[Callable[[Any], list[str]]], Callable[[], list[str]]] | None = None,
) -> Stored:
    """A file in `earlier` is not read again.

    submit: starts the reading of a file, perhaps elsewhere, and returns what waits for it. Queries run here.
    """
    pieces = [(name, log, piece) for name, log in logs.sources.items() for piece in _pieces(home, name, log)]
    stored, seen = Stored(defaultdict(list), {}), set[tuple[str, str]]()
    stamps, reading = [], {}
    for number, (name, log, piece) in enumerate(pieces):
        settings = f"{version}{name}{log.model_dump_json()}{logs.timezone}"
        stamps.append(stamp := _stamp(piece, settings))
        if stamp not in earlier or not all(_is_stored(key, files) for key in earlier[stamp]):
            call = partial(_read, piece, log, path_of(home, log.file or ""), logs.timezone, settings)
            reading[number] = submit(call) if submit and isinstance(piece, File) else partial(call, files)
    for done, ((name, log, _), stamp) in enumerate(zip(pieces, stamps, strict=True)):
        if done in reading:
            progress(name, done, len(pieces))
        keys = reading[done]() if done in reading else earlier[stamp]
        # A file that was delivered twice would double a log of line items, whose like rows are kept.
        once = getattr(log, "duplicates", None) != "keep"
        stored.parts[name] += [key for key in keys if not (once and (name, key) in seen)]
        seen.update((name, key) for key in keys)
        if stamp:
            stored.stamps[stamp] = keys
    return stored


def _read(
    piece: File | Query, log: LogSource, root: Path, timezone: str | None, settings: str, files: Files
) -> list[str]:
    """Store the piece's parts, and return their keys."""
    stamp = piece.stamp() if isinstance(piece, File) else None
    typed = (type_columns(table, log, timezone) for table in _tables(piece, log, root))
    keys = [_store(one, settings, files) for one in typed if len(one.rows) or one.without_id]
    if isinstance(piece, File):
        piece.refuse_change(stamp)
    return keys


def _pieces(home: Home, name: str, source: LogSource) -> list[File | Query]:
    """What can change on its own: each file of a folder."""
    if source.file is None:
        return [
            Query(source.sql or "", source.url_env, f"the query for {quote(name)}", source.timeout_seconds)
        ]
    path = path_of(home, source.file)
    # The customers' covariates are typed from all of their rows.
    if not path.is_dir() or isinstance(source, CustomerLog):
        return [File(path, source.file)]
    parts = finished_parts(path, source.file)
    return [File(part, f"{source.file.rstrip('/')}/{part_label(path, part)}") for part in parts]


def _stamp(piece: File | Query, settings: str) -> str:
    """Empty for what has to be read every time."""
    stamp = piece.stamp() if isinstance(piece, File) else None
    return hashlib.sha256(f"{stamp}{settings}".encode()).hexdigest()[:20] if stamp else ""


def _is_stored(key: str, files: Files) -> bool:
    return all(name in files for name in (key, f"{key}.{ROWS}", f"{key}.{CUSTOMERS}"))


def _tables(piece: File | Query, source: LogSource, root: Path) -> list[SourceTable]:
    if isinstance(piece, Query):
        return [piece.run()]
    request = Request(piece.label, list(named_columns(source).values()), source.encoding, source.sheet)
    if isinstance(source, CustomerLog):
        return [open_file(piece.path, request)]
    return open_batches(piece.path, request, root, limits.LOG_ROWS)


def _store(typed: Typed, settings: str, files: Files) -> str:
    """Under the hash of what was read, so that an export which changed nothing changes nothing."""
    part, rows, customers = _sort(typed)
    frames = (frame.to_dict("list") for frame in (part.days, part.campaigns))
    described = (settings, list(rows), part.without_id, part.zoned, *frames)
    key = hashlib.sha256(repr(described).encode()).hexdigest()[:20]
    if not _is_stored(key, files):
        files.put(f"{key}.{ROWS}", rows)
        files.put(f"{key}.{CUSTOMERS}", customers)
        files.put(key, part)
    return key


def _sort(typed: Typed) -> tuple[Part, pd.DataFrame, pd.DataFrame]:
    rows = typed.rows.take(np.argsort(typed.rows["customer"].to_numpy())).reset_index(drop=True)
    customer = rows["customer"].to_numpy()
    firsts = np.flatnonzero(np.r_[True, customer[1:] != customer[:-1]][: len(rows)])
    customers = rows.filter(["customer", "id"]).take(firsts).reset_index(drop=True)
    customers["at"] = np.minimum.reduceat(rows["at"].to_numpy(), firsts)
    customers["rows"] = np.diff(firsts, append=len(rows))
    if "label" in rows:
        customers["label"] = rows["label"].groupby(customer, sort=False).first().array
    part = Part(len(rows), typed.without_id, _by_day(typed.rows), typed.campaigns, typed.zoned)
    return part, rows.drop(columns=["customer", "id", "label"], errors="ignore"), customers


def _by_day(rows: pd.DataFrame) -> pd.DataFrame:
    at = rows["at"].to_numpy(np.int64)
    digests = pd.util.hash_pandas_object(rows.drop(columns="id"), index=False).to_numpy() >> np.uint64(32)
    days = pd.DataFrame({"at": at, "midnight": at % DAY == 0, "digest": digests.view(np.int64)}).groupby(
        at // DAY
    )
    spans = {"rows": days.size(), "first": days["at"].min(), "last": days["at"].max()}
    return days[["midnight", "digest"]].sum().assign(**spans).reset_index(names="day")
