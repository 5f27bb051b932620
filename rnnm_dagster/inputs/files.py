"""Opening a file in whichever format its name says."""

import hashlib
import importlib
import pkgutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import ModuleType

from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs import formats, limits
from rnnm_dagster.inputs.cells import Cells
from rnnm_dagster.inputs.header import expected_in
from rnnm_dagster.inputs.table import Request, Rows, Table
from rnnm_dagster.inputs.wording import Cell, did_you_mean


@cache
def _formats() -> dict[str, ModuleType]:
    names = (f"{formats.__name__}.{module.name}" for module in pkgutil.iter_modules(formats.__path__))
    return {suffix: module for module in map(importlib.import_module, names) for suffix in module.SUFFIXES}


def suffix_of(path: Path) -> str | None:
    """The ending that says which format the file is in, if it is one that can be read."""
    return next((suffix for suffix in _formats() if path.name.lower().endswith(suffix)), None)


def stem_of(path: Path) -> str:
    suffix = suffix_of(path)
    return (path.name[: -len(suffix)] if suffix else path.stem).strip() or path.name


def open_file(path: Path, request: Request) -> Table:
    label = request.label
    with _watching(path, label) as stamp:
        suffix = suffix_of(path)
        if suffix is None:
            raise InputError(f"{label}: not a format that can be read. Save it as {', '.join(_formats())}.")
        if not path.stat().st_size:
            raise InputError(f"{label} is empty. If it is still being written, try again when it is done.")
        table: Table = _formats()[suffix].open_table(path, request)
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

    # In a file with no header, the names are the first customer's values. One match could be chance.
    doubtful = expected_in(table.names, request.expected) < min(2, len(request.expected))
    return replace(table, read=read, names=list(map(Cell, table.names)) if doubtful else table.names)


def hash_file(path: Path, label: str) -> str:
    with _watching(path, label), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _watching(path: Path, label: str, earlier: tuple[int, int] | None = None) -> Iterator[tuple[int, int]]:
    """Words the file system's errors for the user, and refuses a file that changes while it is read."""

    def stamp() -> tuple[int, int]:
        status = path.stat()
        return status.st_size, status.st_mtime_ns

    try:
        before = earlier or stamp()
        if not path.is_file():
            raise InputError(f"{label} is not a file. For the files in a folder, use `files` and a pattern.")
        yield before
        if stamp() != before:
            raise InputError(f"{label} changed while it was being read. Try again when it is fully written.")
    except FileNotFoundError:
        hint = did_you_mean(path.name, (other.name for other in path.parent.glob("*")))
        raise InputError(f"{label} does not exist.{hint} Put the file there, or correct its path.") from None
    except OSError as error:
        cause = error.strerror or "it is damaged or half written"
        raise InputError(f"{label} cannot be read: {cause}. Check the file, or export it again.") from None
