"""Opening a file, or a folder of parts, in whichever format its name says."""

import errno
import hashlib
import importlib
import pkgutil
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from stat import S_ISREG
from types import ModuleType

from rnnm_dagster import limits
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs import formats
from rnnm_dagster.inputs.formats import delimited, parquet
from rnnm_dagster.inputs.parsing.cells import Cells
from rnnm_dagster.inputs.parsing.header import BlankFile, expected_in
from rnnm_dagster.inputs.parsing.table import Request, Rows, SourceTable
from rnnm_dagster.inputs.sources.parts import (
    finished_parts,
    is_marked_whole,
    part_files,
    part_label,
    partition_values,
)
from rnnm_dagster.inputs.sources.stacking import Part, stack
from rnnm_dagster.messages import Cell, did_you_mean, legible

_Stamp = list[tuple[Path, int, int]]


@cache
def _formats() -> dict[str, ModuleType]:
    names = (f"{formats.__name__}.{module.name}" for module in pkgutil.iter_modules(formats.__path__))
    return {suffix: module for module in map(importlib.import_module, names) for suffix in module.SUFFIXES}


def suffix_of(path: Path) -> str | None:
    """The ending that says which format the file is in, if it is one that can be read."""
    return next((suffix for suffix in _formats() if path.name.lower().endswith(suffix)), None)


def stem_of(path: Path) -> str:
    suffix = suffix_of(path)
    whole = path.name.rpartition("=")[2] if path.is_dir() else path.stem
    return legible((path.name[: -len(suffix)] if suffix else whole).strip() or path.name)


def open_file(path: Path, request: Request) -> SourceTable:
    label = request.label
    with _watching(path, label) as stamp:
        table = _open_folder(path, request) if path.is_dir() else _open(path, suffix_of(path), request)
    return _watched(table, path, label, stamp)


def open_batches(path: Path, request: Request, source: Path, limit: int) -> list[SourceTable]:
    """One file of `source`, in tables that fit in memory, with the columns that its folders stand for."""
    with _watching(path, request.label) as stamp:
        if (suffix_of(path) or suffix_of(source)) in parquet.SUFFIXES and path.stat().st_size:
            tables = parquet.open_batches(path, request, limit)
        else:
            tables = (
                [_open(path, suffix_of(path), request)]
                if path == source
                else _open_part(source, path, request)
            )
    if path != source and (constants := partition_values(source, path)):
        tables = [stack(request.label, [Part("", table, constants)]) for table in tables]
    return [_watched(table, path, request.label, stamp) for table in tables]


def _watched(table: SourceTable, path: Path, label: str, stamp: _Stamp) -> SourceTable:
    limits.refuse_above(
        limits.COLUMNS, len(table.names), "columns", label, "Export only those that are needed"
    )

    def read(positions: Sequence[int]) -> Rows:
        with _watching(path, label, stamp):
            rows = table.read(positions)

        def column(position: int) -> Cells:
            with _watching(path, label, stamp):
                return rows.column(position)

        return replace(rows, column=column)

    return replace(table, read=read)


def _open(path: Path, suffix: str | None, request: Request) -> SourceTable:
    label = request.label
    if suffix is None:
        raise InputError(f"{label}: not a format that can be read. Save it as {', '.join(_formats())}.")
    if not path.stat().st_size:
        raise BlankFile(f"{label} is empty. If it is still being written, try again when it is done.")
    table: SourceTable = _formats()[suffix].open_table(path, request)
    # In a file with no header, the names are the first customer's values. One match could be chance.
    doubtful = expected_in(table.names, request.expected) < min(2, len(request.expected))
    return replace(table, names=list(map(Cell, table.names))) if doubtful else table


def _open_folder(folder: Path, request: Request) -> SourceTable:
    parts = []
    for path in finished_parts(folder, request.label):
        name = part_label(folder, path)
        tables = _open_part(folder, path, replace(request, label=f"{request.label.rstrip('/')}/{name}"))
        parts += [Part(name, table, partition_values(folder, path)) for table in tables]
    if not parts:
        raise InputError(f"{request.label} has only empty parts. Check the export.")
    return stack(request.label, parts)


def _open_part(folder: Path, path: Path, request: Request) -> list[SourceTable]:
    """Its table, or none if it is empty."""
    suffix = suffix_of(path) or suffix_of(folder)
    try:
        table = _open(path, suffix, request)
    except BlankFile:
        # A worker with no rows leaves empty text, but a whole Parquet file is never empty.
        if suffix in delimited.SUFFIXES or is_marked_whole(folder):
            return []
        raise
    return [table] if table.names else []


def hash_file(path: Path, label: str) -> str:
    """A folder's hash leaves out its parts' own names, which Spark makes anew for every export."""
    with _watching(path, label):
        if not path.is_dir():
            return _hash_bytes(path)
        parts = [(partition_values(path, part), _hash_bytes(part)) for part in finished_parts(path, label)]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _hash_bytes(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _watching(path: Path, label: str, earlier: _Stamp | None = None) -> Iterator[_Stamp]:
    """Words the file system's errors for the user, and refuses a source that changes while it is read."""

    def stamp() -> _Stamp:
        statuses = {part: part.stat() for part in part_files(path)}
        if not all(S_ISREG(status.st_mode) for status in statuses.values()):
            raise InputError(f"{label} is neither a file nor a folder of files. Save its rows in a file.")
        return [(part, status.st_size, status.st_mtime_ns) for part, status in statuses.items()]

    changed = f"{label} changed while it was being read. Try again when it is fully written."
    try:
        before = earlier or stamp()
        yield before
        if stamp() != before:
            raise InputError(changed)
    except FileNotFoundError:
        if path.is_dir():
            raise InputError(changed) from None
        hint = did_you_mean(path.name, (other.name for other in path.parent.glob("*")))
        raise InputError(f"{label} does not exist.{hint} Put the file there, or correct its path.") from None
    except OSError as error:
        # Parquet's footer reader and the decompressors report a failed allocation only in their text.
        if error.errno == errno.ENOMEM or re.search("bad_alloc|(not enough|insufficient) memory", str(error)):
            raise MemoryError from None
        cause = error.strerror or "it is damaged or half written"
        raise InputError(f"{label} cannot be read: {cause}. Check the file, or export it again.") from None
