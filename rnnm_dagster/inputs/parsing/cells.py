"""A column as its source gave it: an array where the source has types, and text where it has none."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rnnm_dagster.messages import Cell, quote

# Words for "no value". The second lot can also be real labels (NA is Namibia), so categories keep them.
BLANKS = ("", "null", "(null)", "nan", "nat", "n/a", "#n/a", "<na>", "\\n")
NO_FIGURE = (*BLANKS, "na", "n.a.", "none", "-", "--", "–", "—", ".", "?")
SAMPLE = 1_000
# Times in UTC whose source named their zone.
_ZONED = np.dtype("datetime64[s]", metadata={"zoned": True})


class BadCell(Exception):
    """What is wrong in a column, worded to follow its name. The reader adds the file and the place."""

    def __init__(self, row: int | None, complaint: str) -> None:
        super().__init__(complaint)
        self.row = row


class Ambiguous(BadCell):
    """A column that can be read in two ways. Another column of the table may settle it."""


@dataclass(frozen=True)
class Text:
    """Row i holds `values[codes[i]]`, so each spelling is parsed once. Values are trimmed, and "" is missing.

    declared: the source says that these are categories.
    """

    values: pa.Array
    codes: NDArray[np.integer]
    declared: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: NDArray[Any]) -> "Text":
        """These rows alone, without the values that they do not use."""
        codes, used = pd.factorize(self.codes[rows])
        return Text(self.values.take(used), codes.astype(self.codes.dtype), self.declared)

    def among(self, words: Sequence[str]) -> NDArray[np.bool_]:
        """Which of `values` are one of these lower-case words."""
        return to_numpy(pc.is_in(pc.ascii_lower(self.values), pa.array(words, self.values.type)))

    def first(self, marked: NDArray[np.bool_]) -> tuple[int, str]:
        """The first row whose value is marked, and that value for a message: in quotes, or hidden."""
        row = int(marked[self.codes].argmax())
        return row, quote(Cell(self.values[int(self.codes[row])].as_py()))


Cells = NDArray[Any] | Text


def to_numpy(array: pa.Array | pa.ChunkedArray) -> NDArray[Any]:
    return array.to_numpy(zero_copy_only=False)


def matches(values: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return to_numpy(pc.match_substring_regex(values, f"^(?:{pattern})$", ignore_case=True))


def is_zoned(times: Cells) -> bool:
    if isinstance(times, Text):
        return bool(matches(times.values[:SAMPLE], r".*:\d\d([.,]\d+)? ?(Z|UTC|GMT|[-+][\d:]+)").any())
    return bool(times.dtype.metadata)


def narrow(values: NDArray[Any]) -> NDArray[Any]:
    """The same numbers in the least room: 0/1 as booleans, and whole numbers as small integers."""
    if values.dtype.kind not in "iuf" or not len(values):
        return values
    head = values[:SAMPLE]
    if values.dtype.kind == "f" and not (head == np.rint(head)).all():
        return values
    if head.min() >= 0 and head.max() <= 1 and (values == (flags := values != 0)).all():
        return flags
    low, high = values.min(), values.max()
    for dtype in (np.int8, np.int16, np.int32):
        if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
            whole = values.astype(dtype)
            return whole if values.dtype.kind != "f" or (whole == values).all() else values
    return values


def from_arrow(column: pa.Array | pa.ChunkedArray) -> Cells:
    kind = column.type
    if pa.types.is_dictionary(kind):
        labels = from_arrow(column.cast(kind.value_type))
        text = labels if isinstance(labels, Text) else as_text(labels)
        return Text(text.values, text.codes, declared=True)
    if pa.types.is_decimal(kind):
        return _from_decimals(column)
    if pa.types.is_boolean(kind):
        return to_numpy(column.cast(pa.float32()) if column.null_count else column)
    if pa.types.is_integer(kind) and column.null_count:
        try:
            column = column.cast(pa.float64())
        except pa.ArrowInvalid:
            return _text(column)  # Long ids, whose last digits a float would lose.
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return narrow(to_numpy(column.cast(pa.float32()) if pa.types.is_float16(kind) else column))
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        times = to_numpy(column).astype("datetime64[s]")
        return times.view(_ZONED) if getattr(kind, "tz", None) else times
    if pa.types.is_duration(kind):
        return to_numpy(column) / np.timedelta64(1, "D")
    if pa.types.is_nested(kind):
        raise BadCell(None, "holds lists or records. Give each value a column of its own")
    try:
        return _text(column)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return from_values(
            [value.hex() if isinstance(value, bytes) else value for value in column.to_pylist()]
        )


def _from_decimals(column: pa.Array | pa.ChunkedArray) -> Cells:
    """Whole numbers keep every digit, whatever scale their type declares: they may be long ids."""
    try:
        whole = column.cast(pa.decimal256(76, 0))
    except pa.ArrowInvalid:
        # Through text, since the direct cast is not correctly rounded.
        return narrow(to_numpy(column.cast(pa.string()).cast(pa.float64())))
    try:
        return from_arrow(whole.cast(pa.int64()))
    except pa.ArrowInvalid:
        return _text(whole.cast(pa.string()))


def _trim(values: pa.Array) -> pa.Array:
    """Of spaces, and of the invisible characters that fixed-width exports and pasting leave."""
    return pc.utf8_trim_whitespace(pc.utf8_trim(pc.utf8_trim_whitespace(values), "\x00\u200b\ufeff"))


def _text(column: pa.Array | pa.ChunkedArray) -> Text:
    if not pa.types.is_string(column.type):
        column = column.cast(pa.large_string())
    if column.null_count:
        column = column.fill_null("")
    if len(pc.unique(column[:SAMPLE])) > 0.9 * SAMPLE:
        # Ids and amounts hardly repeat, so looking for repeats would cost more than it saves.
        values, codes = column.cast(pa.large_string()), np.arange(len(column), dtype=np.int32)
        values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    else:
        encoded = pc.dictionary_encode(column)
        encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
        values, codes = encoded.dictionary, to_numpy(encoded.indices)
        codes = codes.astype(np.uint8) if len(values) <= 256 else codes
    return Text(_trim(values), codes)


def from_values(values: Sequence[Any] | NDArray[np.object_]) -> Cells:
    """Python objects, as a workbook, a database or an object column holds them."""
    kind = pd.api.types.infer_dtype(values, skipna=True)
    if kind not in (
        "mixed",
        "mixed-integer",
        "date",
        "bytes",
        "complex",
        "period",
        "interval",
        "unknown-array",
    ):
        try:
            return from_arrow(pa.array(values, from_pandas=True))
        except MemoryError:
            raise
        except (pa.ArrowException, OverflowError, TypeError):
            pass  # Such as integers past 64 bits, which text holds exactly.
    return _text(pa.array([_spelt(value) for value in values], pa.large_string()))


def _spelt(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple | dict | set | np.ndarray):
        raise BadCell(None, "holds lists or records. Give each value a column of its own")
    if pd.isna(value):
        return ""
    if isinstance(value, float | np.floating | Decimal) and np.isfinite(float(value)):
        if value == int(value):
            return str(int(value))
        # With no decimal mark, a true number cannot be misread by the convention of the text around it.
        negative, digits, exponent = Decimal(str(value)).as_tuple()
        return f"{'-' * negative}{''.join(map(str, digits))}e{exponent}"
    return str(value)


def from_series(series: pd.Series) -> Cells:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biufO" and dtype != np.float16:
        return from_values(series.to_numpy()) if dtype.kind == "O" else series.to_numpy()
    if isinstance(dtype, pd.CategoricalDtype):
        labels = pa.array([*map(_label, dtype.categories), ""], pa.string())
        codes = series.cat.codes.to_numpy().astype(np.int32) % len(labels)
        return Text(_trim(labels), codes, declared=True)[np.arange(len(codes))]
    if isinstance(dtype, pd.SparseDtype):
        return from_series(series.sparse.to_dense())
    if isinstance(dtype, pd.PeriodDtype):
        return from_series(series.dt.to_timestamp())
    if isinstance(dtype, pd.IntervalDtype) or dtype.kind == "c":
        return from_values(series.to_numpy(dtype=object))
    return from_arrow(pa.array(series, from_pandas=True))


def as_text(cells: Cells) -> Text:
    """Typed values as labels: 1.0 and True are "1", and a date at midnight has no time."""
    if isinstance(cells, Text):
        return cells
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    if cells.dtype.kind in "biu":
        return Text(
            pa.array(distinct.view(np.int8) if cells.dtype == bool else distinct).cast(pa.string()), codes
        )
    if cells.dtype.kind == "M":
        labels = [label.removesuffix("T00:00:00").replace("NaT", "") for label in distinct.astype(str)]
    else:
        labels = [_label(value) for value in distinct.tolist()]
    return Text(pa.array(labels, pa.string()), codes)


def spelt_as_text(cells: NDArray[Any]) -> Text:
    """Typed values that have to join a column of text, spelt so that they are read back as they are."""
    if cells.dtype.kind != "f":
        return as_text(cells)
    return _text(pa.array([_spelt(value) for value in cells.tolist()], pa.large_string()))


def _label(value: Any) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else str(int(value)) if value.is_integer() else str(value)
    return str(value)
