"""CSV and TSV, gzipped or not. Every cell is read as text, so that no type is guessed from the first rows."""

import csv
import io
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from numpy.typing import NDArray

from rnnm_dagster import limits
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.parsing.cells import from_arrow, to_numpy
from rnnm_dagster.inputs.parsing.header import (
    SEARCHED_ROWS,
    BlankFile,
    expected_in,
    find_header,
    tidy,
    title_note,
)
from rnnm_dagster.inputs.parsing.table import Request, Rows, SourceTable
from rnnm_dagster.messages import counted
from rnnm_dagster.text import decode, encoding_note, encoding_of

SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz")
_SEPARATORS = ",;\t|"
_BLOCK = 1 << 23


@dataclass(frozen=True)
class _Layout:
    """`above` is the records before the header. Rows have `width` fields, and start after line `skip`."""

    separator: str
    above: list[list[str]]
    names: list[str]
    width: int
    skip: int
    score: tuple[float, ...]


def open_table(path: Path, request: Request) -> SourceTable:
    label = request.label
    data = _unpack(path, label)
    encoding = request.encoding or encoding_of(data)
    data = decode(data, label, encoding).removeprefix("\ufeff").encode()
    layouts = [layout for separator in _SEPARATORS if (layout := _layout(data, separator, request.expected))]
    if not layouts:
        fault = InputError if data.strip() else BlankFile
        raise fault(f"{label} has no header. Its first line should name the columns.")
    layout = max(layouts, key=lambda layout: layout.score)
    read = partial(_read, data, layout, label=label)
    may_be_cut = not data.endswith((b"\n", b"\r"))
    notes = (*encoding_note(encoding, guessed=not request.encoding), *title_note(layout.above))
    return SourceTable(label, tidy(layout.names), read, notes, may_be_cut)


def _unpack(path: Path, label: str) -> bytes:
    """The file's bytes. They are measured before they are kept, so that a huge file takes no memory."""
    compression = "gzip" if path.suffix.lower() == ".gz" else None
    size = lines = 0
    with pa.input_stream(pa.OSFile(os.fsencode(path)), compression=compression) as stream:
        while block := stream.read(_BLOCK):
            size, lines = size + len(block), lines + _count(block, b"\n")
            limits.check_size(label, lines - SEARCHED_ROWS)
            limits.refuse_above(limits.TEXT_BYTES, size, "bytes of text", label, "Save it as Parquet")
    with pa.input_stream(pa.OSFile(os.fsencode(path)), compression=compression) as stream:
        return stream.read(size)


def _count(data: bytes, byte: bytes) -> int:
    """Several times quicker than bytes.count."""
    view = np.frombuffer(data, np.uint8)
    blocks = (view[start : start + _BLOCK] for start in range(0, len(view), _BLOCK))
    return sum(int(np.count_nonzero(block == byte[0])) for block in blocks)


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")


def _filled(fields: Sequence[str]) -> bool:
    return bool("".join(fields).strip())


def _layout(data: bytes, separator: str, expected: Sequence[str]) -> _Layout | None:
    """The table that this separator would give, scored by how much it looks like one."""
    reader = csv.reader(_lines(data), delimiter=separator)
    records, ends = [], []
    with suppress(csv.Error):  # A broken row is reported, with its line, when the rows are read.
        for record in islice(filter(_filled, reader), SEARCHED_ROWS):
            records.append(record)
            ends.append(reader.line_num)
    if not records:
        return None
    header = find_header(records, expected)
    names, body = records[header], records[header + 1 :]
    width = Counter(map(len, body)).most_common(1)[0][0] if body else len(names)
    # Some programs end the header with a separator and not the rows, or the other way round.
    if _filled(names[width:]) or any(_filled(record[len(names) :]) for record in body):
        width = len(names)
    regular = np.mean([len(record) == width for record in body]) if body else 1.0
    score = (expected_in(names, expected), width > 1, round(float(regular), 1), -header, width)
    return _Layout(separator, records[:header], names[:width], width, ends[header], score)


def _read(data: bytes, layout: _Layout, positions: Sequence[int], label: str) -> Rows:
    start = sum(len(line.encode()) for line in islice(_lines(data), layout.skip))
    ending = b"\n" if b"\n" in data else b"\r"
    lines = _count(data, ending) + (not data.endswith(ending)) - layout.skip
    limits.check_size(label, lines - SEARCHED_ROWS, len(positions))
    if start == len(data):
        return Rows(0, lambda position: np.empty(0))
    body = pa.py_buffer(data)[start:]
    unnamed = list(range(len(layout.names), layout.width))
    wanted = sorted({*positions, *unnamed})
    try:
        table = _parse(body, layout, wanted)
    except pa.ArrowInvalid:
        _record_lines(data, layout, label)
        raise InputError(
            f"{label} has a row that is too long to read. Check its quotes and line breaks."
        ) from None
    # A row per line proves that none was skipped or swallowed. Anything else gets a closer look.
    regular = table.num_rows == lines
    numbers = np.arange(lines) + layout.skip + 1 if regular else _record_lines(data, layout, label)
    if len(numbers) != table.num_rows:
        raise InputError(
            f"{label} cannot be split into rows with certainty. Check its quotes, or save it again."
        )
    for position in unnamed:
        if len(empty := _empty_rows(table.select([str(position)]))) < table.num_rows:
            line = numbers[np.setdiff1d(np.arange(table.num_rows), empty)[0]]
            raise _ragged(label, line, layout.width, len(layout.names))
    rows = Rows(table.num_rows, lambda at: from_arrow(table[str(at)]), lambda row: f"line {numbers[row]:,}")
    if not len(empty := _empty_rows(table)):
        return rows
    # A row goes only if the columns that were not asked for are empty too.
    suspects = set(numbers[empty].tolist())
    padding = f'{layout.separator}" \t\r\n\xa0'
    blank = [n for n, line in enumerate(_lines(data), 1) if n in suspects and not line.strip(padding)]
    return rows.only(np.flatnonzero(~np.isin(numbers, blank)))


def _parse(body: pa.Buffer, layout: _Layout, positions: Sequence[int]) -> pa.Table:
    return arrow_csv.read_csv(
        pa.BufferReader(body),
        arrow_csv.ReadOptions(column_names=[str(at) for at in range(layout.width)], block_size=_BLOCK),
        arrow_csv.ParseOptions(
            delimiter=layout.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=lambda row: (
                "error" if row.text.strip(f'{layout.separator}" \t\x1a') else "skip"
            ),
        ),
        arrow_csv.ConvertOptions(
            include_columns=[str(at) for at in positions],
            column_types={str(at): pa.string() for at in positions},
            check_utf8=False,
        ),
    )


def _empty_rows(table: pa.Table) -> NDArray[np.intp]:
    rows = np.arange(table.num_rows)
    for column in table.columns:
        if len(rows):
            rows = rows[to_numpy(pc.equal(pc.utf8_trim_whitespace(column.take(rows)), ""))]
    return rows


def _record_lines(data: bytes, layout: _Layout, label: str) -> NDArray[np.intp]:
    """The line on which each row starts. Raises at the first row that is not whole."""
    reader = csv.reader(islice(_lines(data), layout.skip, None), delimiter=layout.separator)
    starts, line = [], layout.skip + 1
    unclosed = "a quote is opened and not closed, which would swallow the rows after it. Close or remove it."
    try:
        for record in reader:
            following = layout.skip + reader.line_num + 1
            parts = (part for field in record if following > line + 1 for part in field.splitlines()[1:])
            if layout.width > 1 and any(part.count(layout.separator) >= layout.width - 1 for part in parts):
                raise InputError(f"{label}, line {line:,}: {unclosed}")
            if len(record) in (0, layout.width):
                starts.append(line)
            elif "".join(record).strip(" \t\x1a"):
                raise _ragged(label, line, len(record), len(layout.names))
            line = following
    except csv.Error:
        raise InputError(f"{label}, line {line:,}: {unclosed}") from None
    return np.array(starts, np.intp)


def _ragged(label: str, line: int, fields: int, columns: int) -> InputError:
    advice = (
        "Put quotes round values that hold the separator"
        if fields > columns
        else "If the file is half written, export it again; if the line is a note, remove it"
    )
    return InputError(
        f"{label}, line {line:,}: {counted(fields, 'value')}, where the header has {columns:,}. {advice}."
    )
