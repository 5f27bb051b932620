"""Excel workbooks."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from rnnm_dagster import limits
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.parsing.cells import Cells, from_values
from rnnm_dagster.inputs.parsing.header import SEARCHED_ROWS, expected_in, find_header, tidy, title_note
from rnnm_dagster.inputs.parsing.table import Request, Rows, SourceTable
from rnnm_dagster.messages import fold, listing, quote

SUFFIXES = (".xlsx", ".xlsm")
_SHEET_ROWS = 1_048_576


def open_table(path: Path, request: Request) -> SourceTable:
    label = request.label
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            cells = max((_span(archive, name) for name in archive.namelist()), default=0)
        limits.refuse_above(limits.WORKBOOK_BYTES, size, "bytes unpacked", label, "Save it as CSV or Parquet")
        advice = "Delete any stray cells far from the table, or save it as CSV"
        limits.refuse_above(limits.SHEET_CELLS, cells, "cells spanned by a sheet", label, advice)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            name, grid = _choose_sheet(book, request)
    except (CalamineError, zipfile.BadZipFile):
        raise InputError(
            f"{label} is not a whole xlsx workbook. It may be half written or have a password: save it again."
        ) from None
    if len(grid) == _SHEET_ROWS:
        raise InputError(f"{label} fills its sheet, so Excel has probably cut rows off. Export it as CSV.")
    head = _head(grid)
    header = find_header(head, request.expected)
    numbers = [n for n in range(header + 1, len(grid)) if any(str(cell).strip() for cell in grid[n])]

    def column(position: int) -> Cells:
        cells = (grid[number][position] for number in numbers)
        return from_values([None if cell == "" else cell for cell in cells])

    def read(positions: Sequence[int]) -> Rows:
        return Rows(len(numbers), column, lambda row: f"row {numbers[row] + 1:,}")

    return SourceTable(
        label, tidy(head[header]), read, (f"Read the sheet {quote(name)}.", *title_note(head[:header]))
    )


def _span(archive: zipfile.ZipFile, member: str) -> int:
    """The cells up to a sheet's last one. The reader makes room for them all, and aborts if it cannot."""
    with archive.open(member) as file:
        last = re.search(rb'dimension ref="(?:\w+:)?([A-Z]+)(\d+)"', file.read(4096))
    if not last:
        return 0
    return int(last[2]) * sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last[1])))


def _head(grid: list[list[Any]]) -> list[list[str]]:
    return [
        [str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row]
        for row in grid[:SEARCHED_ROWS]
    ]


def _choose_sheet(book: CalamineWorkbook, request: Request) -> tuple[str, list[list[Any]]]:
    """The sheet that was asked for, or the only one with the expected columns."""
    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    wanted = [name for name in names if request.sheet is None or fold(name) == fold(request.sheet)]
    if not wanted:
        raise InputError(f"{request.label} has no sheet {quote(request.sheet)}. It has {listing(names)}.")
    grids = {
        name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
        for name in wanted
    }
    scores = {
        name: (max(expected_in(row, request.expected) for row in _head(grid)), min(len(grid[0]), 2))
        for name, grid in grids.items()
        if grid
    }
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if not best:
        raise InputError(f"{request.label} has nothing in its sheets. Save it again with the table in it.")
    if len(best) > 1:
        raise InputError(f"{request.label} has a table in {listing(best)}. Set `sheet` to the one to read.")
    return best[0], grids[best[0]]
