"""The parts of a folder as one table. Columns are matched by name, whatever their order and width."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from rnnm_dagster import limits
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.parsing.cells import Cells, Text, from_arrow, narrow, spelt_as_text
from rnnm_dagster.inputs.parsing.table import Rows, SourceTable
from rnnm_dagster.messages import fold, listing

# A column's name, and how many of that name come before it.
_Key = tuple[str, int]


@dataclass(frozen=True)
class Part:
    """`name` is its path in the folder. `constants` are the columns that its subfolders stand for."""

    name: str
    table: SourceTable
    constants: Mapping[str, str]

    @cached_property
    def positions(self) -> dict[_Key, int]:
        folded = Counter(map(fold, self.table.names))
        seen = Counter[str]()
        positions = {}
        for position, name in enumerate(self.table.names):
            key = name if folded[fold(name)] > 1 else fold(name)
            positions[key, seen[key]] = position
            seen[key] += 1
        return positions

    @cached_property
    def names(self) -> dict[_Key, str]:
        own = {key: self.table.names[position] for key, position in self.positions.items()}
        return own | {(fold(name), 0): name for name in self.constants if (fold(name), 0) not in own}

    def cells(self, rows: Rows, key: _Key) -> Cells:
        if key in self.positions:
            return rows.column(self.positions[key])
        return Text(pa.array([self.constants[self.names[key]].strip()]), np.zeros(rows.count, np.uint8))


def stack(label: str, parts: Sequence[Part]) -> SourceTable:
    names: dict[_Key, str] = {}
    for part in parts:
        if not part.positions.keys() & parts[0].positions.keys():
            raise InputError(
                f"{part.table.label} has none of the columns of {parts[0].name}. Export every part with a "
                "header, and keep other files out of the folder."
            )
        names |= {key: name for key, name in part.names.items() if key not in names}
    keys = list(names)

    def read(positions: Sequence[int]) -> Rows:
        wanted = [keys[position] for position in positions]
        filled: list[tuple[Part, Rows]] = []
        starts = [0]
        for part in parts:
            rows = part.table.read([part.positions[key] for key in wanted if key in part.positions] or [0])
            if not rows.count:
                continue
            if lacking := [names[key] for key in wanted if key not in part.names]:
                raise InputError(
                    f"{part.table.label} lacks {listing(lacking)}, which other parts have. "
                    "Empty the folder and export it again."
                )
            filled.append((part, rows))
            starts.append(starts[-1] + rows.count)
            limits.check_size(label, starts[-1], len(positions))

        def column(position: int) -> Cells:
            return _joined([part.cells(rows, keys[position]) for part, rows in filled])

        def place(row: int) -> str:
            index = int(np.searchsorted(starts, row, side="right")) - 1
            part, rows = filled[index]
            return ", ".join(filter(None, [part.name, rows.place(row - starts[index])]))

        return Rows(starts[-1], column, place)

    notes = tuple(dict.fromkeys(note for part in parts for note in part.table.notes))
    return SourceTable(label, list(names.values()), read, notes, any(part.table.may_be_cut for part in parts))


def _joined(pieces: list[Cells]) -> Cells:
    """The cells that one file with all these rows would give."""
    if len(pieces) < 2:
        return pieces[0] if pieces else np.empty(0)
    # A part in which the column is empty says nothing of its type.
    empty = [_is_empty(piece) for piece in pieces]
    telling = [piece for piece, blank in zip(pieces, empty, strict=True) if not blank]
    kinds = {"text" if isinstance(piece, Text) else piece.dtype.kind for piece in telling}
    if kinds == {"M"} or (kinds <= set("biuf") and not _loses_digits(pieces)):
        missing = np.datetime64("NaT", "s") if kinds == {"M"} else np.nan
        arrays = [np.full(len(p), missing) if blank else p for p, blank in zip(pieces, empty, strict=True)]
        return narrow(np.concatenate(arrays))  # type: ignore[arg-type]
    text = from_arrow(pa.chunked_array([_spelt_out(piece) for piece in pieces]))
    assert isinstance(text, Text)
    return Text(text.values, text.codes, any(isinstance(piece, Text) and piece.declared for piece in pieces))


def _is_empty(cells: Cells) -> bool:
    if isinstance(cells, Text):
        return cells.values[0].as_py() == "" and bool(cells.among([""]).all())
    return bool(pd.isna(cells[0]) and pd.isna(cells).all())


def _loses_digits(pieces: list[Cells]) -> bool:
    """Long ids do not survive being joined as floats."""
    kinds = [np.dtype(float) if isinstance(piece, Text) else piece.dtype for piece in pieces]
    if any(kind.kind == "M" for kind in kinds) or np.result_type(*kinds).kind != "f":
        return False
    whole = (piece for piece in pieces if not isinstance(piece, Text) and piece.dtype.kind in "iu")
    return any(np.abs(piece).max() > 2**53 for piece in whole)


def _spelt_out(cells: Cells) -> pa.Array:
    text = cells if isinstance(cells, Text) else spelt_as_text(cells)
    return text.values.cast(pa.large_string()).take(text.codes)
