"""Where a campaign's rows come from: a file, a query, or its share of a table that holds many campaigns."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from rnnm_dagster import limits
from rnnm_dagster.config.definition import Definition, Spelling
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.assembly.roles import Header, assign_roles
from rnnm_dagster.inputs.parsing.cells import BadCell, Cells, Text, narrow
from rnnm_dagster.inputs.parsing.labels import read_labels
from rnnm_dagster.inputs.parsing.reader import Reader
from rnnm_dagster.inputs.parsing.table import Request, Rows, SourceTable
from rnnm_dagster.inputs.sources.files import hash_file, open_file
from rnnm_dagster.messages import Problems


class Source(Protocol):
    def open(self, definition: Definition) -> SourceTable: ...


@dataclass(frozen=True)
class File:
    path: Path
    label: str

    def open(self, definition: Definition) -> SourceTable:
        expected = [definition.treatment, *definition.outcomes, *definition.covariates[:20]]
        return open_file(self.path, Request(self.label, expected, definition.encoding, definition.sheet))

    def hash(self) -> str:
        return hash_file(self.path, self.label)

    def size(self) -> int | None:
        """In bytes, unless it is a folder of parts or cannot be reached."""
        try:
            return self.path.stat().st_size if self.path.is_file() else None
        except OSError:
            return None

    def refuse_change(self, stamp: str | None) -> None:
        """Call after reading, with the stamp from before."""
        if self.stamp() != stamp:
            raise InputError(
                f"{self.label} changed while it was being read. Try again when it is fully written."
            )

    def stamp(self) -> str | None:
        """Changes whenever the file or a part in the folder is written, even by a copy that keeps times."""
        try:
            found = {path: path.stat() for path in (self.path, *sorted(self.path.rglob("*")))}
        except OSError:
            return None
        states = [(str(at), s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for at, s in found.items()]
        return hashlib.sha256(ascii(states).encode()).hexdigest()[:20]


@dataclass(frozen=True)
class Query:
    sql: str
    url_env: str
    label: str
    timeout_seconds: float

    def open(self, definition: Definition) -> SourceTable:
        return self.run()

    def run(self) -> SourceTable:
        from rnnm_dagster.inputs.sources.sql import run_query

        return run_query(self.sql, self.url_env, self.label, self.timeout_seconds)


@dataclass(frozen=True)
class Unreadable:
    """Stands for a campaign that is defined but cannot be reached, so that it fails and is not forgotten."""

    reason: str

    def open(self, definition: Definition) -> SourceTable:
        raise InputError(self.reason)


@dataclass(frozen=True)
class InLogs:
    """Stands for a campaign whose customers are built from the logs."""

    def open(self, definition: Definition) -> SourceTable:
        raise InputError("A campaign in the logs has no table of its own. Refresh the home to build it.")


@dataclass(frozen=True)
class Share:
    """One campaign's rows of a table."""

    table: SourceTable
    rows: NDArray[np.intp]
    name: str

    def open(self, definition: Definition) -> SourceTable:
        return replace(self.table, label=f"{self.table.label} ({self.name})", read=self._read)

    def _read(self, positions: Sequence[int]) -> Rows:
        rows = self.table.read(positions).only(self.rows)

        def column(position: int) -> Cells:
            # How narrow the whole column is depends on the other campaigns' rows, and must not show here.
            return cells if isinstance(cells := rows.column(position), Text) else narrow(cells)

        return replace(rows, column=column)


def split(table: SourceTable, campaign_column: str, definition: Definition) -> dict[str, Share]:
    """A share for each value of the column. The table is read once, for all of them."""
    position = Header(table).require(campaign_column, "campaign_column")
    wanted = sorted({position, *(column.position for column in assign_roles(table, definition, Problems()))})
    table = _remembering(table)
    reader = Reader(table, table.read(wanted), wanted, Spelling())
    if not reader.rows.count:
        raise InputError(f"{table.label} has a header and no rows. Check the export.")
    with reader.cells(position) as cells:
        names = read_labels(cells, most=limits.CAMPAIGNS)
    reader.require(position, names.isna(), "Say which campaign the row belongs to, or remove it")
    parts = np.split(np.argsort(names.codes, kind="stable"), np.cumsum(np.bincount(names.codes))[:-1])
    return {name: Share(table, rows, name) for name, rows in zip(names.categories, parts, strict=True)}


def _remembering(table: SourceTable) -> SourceTable:
    kept: dict[int, Cells | BadCell] = {}
    shapes: list[Rows] = []

    def column(position: int) -> Cells:
        if isinstance(cells := kept[position], BadCell):
            raise cells
        return cells

    def read(positions: Sequence[int]) -> Rows:
        if new := [position for position in positions if position not in kept]:
            rows = table.read(new)
            shapes[:] = [Rows(rows.count, column, rows.place)]
            for position in new:
                try:
                    kept[position] = rows.column(position)
                except BadCell as bad:
                    kept[position] = bad
        return shapes[0]

    return replace(table, read=read)
