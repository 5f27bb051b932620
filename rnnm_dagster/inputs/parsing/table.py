"""What every source of rows looks like, whatever its format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rnnm_dagster.inputs.parsing.cells import Cells


@dataclass(frozen=True)
class Request:
    """What a format needs to open a file.

    label: the file's name in messages.
    expected: names that the header should have, which help to find it below a title.
    """

    label: str
    expected: Sequence[str] = ()
    encoding: str | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class Rows:
    """Some columns of a table.

    column: the cells of the column at a position. It is read when asked for, to keep memory low.
    place: where a row is, in the source's terms, such as "line 12".
    whole: the rows that these were taken from.
    """

    count: int
    column: Callable[[int], Cells]
    place: Callable[[int], str] = lambda row: f"row {row + 1:,}"
    whole: "Rows | None" = None

    def only(self, rows: NDArray[np.intp]) -> "Rows":
        return Rows(
            len(rows),
            lambda position: self.column(position)[rows],
            lambda row: self.place(int(rows[row])),
            self.whole or self,
        )


@dataclass(frozen=True)
class SourceTable:
    """A header, and a way to read the columns at some positions.

    notes: what was skipped.
    may_be_cut: nothing marks the end of the last row, so the file could have been cut short there.
    """

    label: str
    names: Sequence[str]
    read: Callable[[Sequence[int]], Rows]
    notes: tuple[str, ...] = ()
    may_be_cut: bool = False
