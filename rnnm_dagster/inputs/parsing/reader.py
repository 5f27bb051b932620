"""Typed columns from a table's cells, with errors that say where."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from rnnm_dagster.config.definition import Spelling
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.parsing.cells import (
    NO_FIGURE,
    SAMPLE,
    Ambiguous,
    BadCell,
    Cells,
    Text,
    as_text,
    matches,
    narrow,
)
from rnnm_dagster.inputs.parsing.dates import Dates, looks_like_dates, read_dates
from rnnm_dagster.inputs.parsing.figures import Figures, read_flags, read_numbers, read_plain
from rnnm_dagster.inputs.parsing.labels import read_labels
from rnnm_dagster.inputs.parsing.table import Rows, SourceTable
from rnnm_dagster.messages import counted, if_shown, quote

T = TypeVar("T")
Typed: TypeAlias = NDArray[Any] | pd.Categorical
# Numbers with a unit, or in a currency or script that is not read. More than a few are no category.
_AMOUNT = r"[-+~<>]?[\p{Nd}.,．]+ ?[\pL°]{0,7}|\pL{1,3}\.? ?[\d ]+[.,][\d.,]+"
_FEW = 20


@dataclass(frozen=True)
class Reader:
    """Reads the columns at `positions`. Where one is ambiguous, the others may settle it."""

    table: SourceTable
    rows: Rows
    positions: Sequence[int]
    spelling: Spelling

    def only(self, rows: NDArray[np.intp]) -> "Reader":
        return replace(self, rows=self.rows.only(rows))

    def error(self, position: int, row: int | None, complaint: str) -> InputError:
        place = "" if row is None else f", {self.rows.place(row)}"
        return InputError(f"{self.table.label}{place}: {quote(self.table.names[position])} {complaint}.")

    @contextmanager
    def cells(self, position: int, advice: str = "") -> Iterator[Cells]:
        """The column's cells. A complaint about them becomes an error that has the place, and the advice."""
        try:
            yield self.rows.column(position)
        except BadCell as bad:
            needs_advice = advice and bad.row is not None and not isinstance(bad, Ambiguous)
            raise self.error(position, bad.row, f"{bad}. {advice}" if needs_advice else str(bad)) from None

    def require(self, position: int, missing: NDArray[np.bool_], advice: str) -> None:
        if missing.any():
            others = int(missing.sum()) - 1
            more = f", here and in {counted(others, 'other row')}" if others else ""
            raise self.error(position, int(missing.argmax()), f"has no value{more}. {advice}")

    def numbers(self, position: int) -> NDArray[np.float64]:
        """Finite numbers, and NaN where there is none."""
        with self.cells(position, "Fix the value") as cells:
            return self._numbers(cells).astype(np.float64)

    def covariate(self, position: int, kind: str | None) -> tuple[Typed, str]:
        """The typed column, and how it was understood."""
        setting = f"`types: {{{quote(self.table.names[position])}: category}}`"
        with self.cells(position, f"Fix the value, leave it empty, or set {setting}") as cells:
            if kind == "category":
                return read_labels(cells), "set in types"
            if kind == "date":
                return self.dates(cells), "set in types"
            if kind == "number":
                return self._numbers(cells), "set in types"
            if isinstance(cells, Text):
                return (read_labels(cells), "") if cells.declared else self._infer(cells)
            return (cells if cells.dtype.kind == "M" else self._numbers(cells)), ""

    def _infer(self, text: Text) -> tuple[Typed, str]:
        if _is_zero_padded(text):
            return read_labels(text), "codes with leading zeros"
        if (plain := read_plain(text, self.spelling.decimal)) is not None:
            return _finite(narrow(plain)[text.codes]), ""
        # A column of nothing but NO may be Norway.
        if (flags := read_flags(text)) is not None and (flags == 0).any() and (flags == 1).any():
            return narrow(flags)[text.codes], "written as words"
        filled = ~text.among(NO_FIGURE)
        if not filled.any():
            return np.full(len(text), np.nan), ""
        if _mostly(looks_like_dates(text.values), filled, text):
            return self.dates(text), ""
        figures = Figures(text)
        amounts = filled.sum() > _FEW and _mostly(matches(text.values, _AMOUNT), filled, text, share=0.9)
        if amounts or _mostly(figures.numeric, filled, text):
            numbers = self._settled(figures.read, self.spelling.decimal, lambda: self._decimal)
            # Without its digits, so that campaigns which are written alike are described alike.
            spelling = re.sub(r"\d", "9", text.first(filled)[1])
            return _finite(narrow(numbers)[text.codes]), if_shown(f"written like {spelling}")
        return read_labels(text), ""

    def _numbers(self, cells: Cells) -> NDArray[Any]:
        if isinstance(cells, Text):
            numbers = self._settled(
                lambda mark: read_numbers(cells, mark), self.spelling.decimal, lambda: self._decimal
            )
            return _finite(narrow(numbers)[cells.codes])
        if cells.dtype.kind == "M":
            raise BadCell(None, "holds dates, not numbers. Name another column")
        return _finite(cells)

    def dates(self, cells: Cells) -> NDArray[np.datetime64]:
        if not isinstance(cells, Text) and cells.dtype.kind == "M":
            return cells
        text = as_text(cells)
        dates = self._settled(
            lambda order: read_dates(text, order), self.spelling.date_order, lambda: self._order
        )
        return dates[text.codes]

    @staticmethod
    def _settled(read: Callable[[str | None], T], setting: str | None, shown: Callable[[], str | None]) -> T:
        try:
            return read(setting)
        except Ambiguous:
            if (way := shown()) is None:
                raise
            return read(way)

    def _texts(self) -> Iterator[Text]:
        for position in self.positions:
            with suppress(BadCell):
                if isinstance(cells := (self.rows.whole or self.rows).column(position), Text):
                    yield cells

    @cached_property
    def _decimal(self) -> str | None:
        columns = (Figures(text) for text in self._texts())
        marks = {
            mark for column in columns if (column.numeric | column.blank).all() for mark in column.marks()
        }
        return marks.pop() if len(marks) == 1 else None

    @cached_property
    def _order(self) -> str | None:
        columns = (
            Dates(text).orders() for text in self._texts() if looks_like_dates(text.values[:SAMPLE]).any()
        )
        orders = {orders[0] for orders in columns if len(orders) == 1}
        return orders.pop() if len(orders) == 1 else None


def _finite(numbers: NDArray[Any]) -> NDArray[Any]:
    if numbers.dtype.kind == "f" and (infinite := np.isinf(numbers)).any():
        raise BadCell(int(infinite.argmax()), "is infinite")
    return numbers


def _mostly(marked: NDArray[np.bool_], filled: NDArray[np.bool_], text: Text, share: float = 0.5) -> bool:
    """Whether most of the rows, or most of the different values, are marked."""
    return (
        marked.sum() >= share * filled.sum() or marked[text.codes].sum() >= share * filled[text.codes].sum()
    )


def _is_zero_padded(text: Text) -> bool:
    """Postcodes and the like: digits of one length, some with a zero first. Months, 01 to 12, are numbers."""
    if not matches(text.values[:SAMPLE], r"\d*|\D+").all():
        return False
    padded = matches(text.values, r"0\d\d+")
    filled = ~text.among(NO_FIGURE) if padded.any() else padded
    if not padded.any() or not matches(text.values, r"\d+")[filled].all():
        return False
    if len(pc.unique(pc.binary_length(text.values.filter(filled)))) == 1:
        return True
    row, value = text.first(padded)
    raise Ambiguous(
        row, f"is {value}, which may be a code or a number. Set it to category or number in `types`"
    )
