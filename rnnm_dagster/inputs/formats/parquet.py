"""Parquet, read a column at a time so that only the narrowed columns stay in memory."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from rnnm_dagster import limits
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.parsing.cells import Cells, from_arrow
from rnnm_dagster.inputs.parsing.header import tidy
from rnnm_dagster.inputs.parsing.table import Request, Rows, SourceTable

SUFFIXES = (".parquet", ".pq")
_BATCH_ROWS = 5_000_000


def open_table(path: Path, request: Request) -> SourceTable:
    with _opened(path, request) as file:
        return _table(path, request, file, range(file.num_row_groups))


def open_batches(path: Path, request: Request, limit: int) -> list[SourceTable]:
    """Consecutive row groups, for a file that is too long to be read whole."""
    with _opened(path, request) as file:
        limits.refuse_above(
            limit, file.metadata.num_rows, "rows", request.label, "Leave out the oldest years"
        )
        starts, batches = _starts(file.metadata), list[list[int]]()
        advice = "Write it again with row groups of about a million rows"
        for group, (first, stop) in enumerate(pairwise(starts)):
            limits.refuse_above(limits.ROWS, stop - first, "rows in one row group", request.label, advice)
            if not batches or stop - starts[batches[-1][0]] > _BATCH_ROWS:
                batches.append([])
            batches[-1].append(group)
        return [_table(path, request, file, groups) for groups in batches]


@contextmanager
def _opened(path: Path, request: Request, footer: pq.FileMetaData | None = None) -> Iterator[pq.ParquetFile]:
    try:
        # Spark's INT96 times would be read as nanoseconds, in which 9999-12-31 wraps round to 1816.
        with (
            pa.OSFile(os.fsencode(path)) as source,
            pq.ParquetFile(source, metadata=footer, coerce_int96_timestamp_unit="ms") as file,
        ):
            yield file
    except MemoryError:  # Arrow's is also an ArrowException.
        raise
    except pa.ArrowException:
        raise InputError(
            f"{request.label} is not a whole Parquet file. It may be half written: export it again."
        ) from None


def _starts(footer: pq.FileMetaData) -> list[int]:
    return [0, *accumulate(footer.row_group(group).num_rows for group in range(footer.num_row_groups))]


def _table(path: Path, request: Request, file: pq.ParquetFile, groups: Sequence[int]) -> SourceTable:
    footer, names = file.metadata, file.schema_arrow.names
    starts = _starts(footer)
    first, stop = (starts[groups[0]], starts[groups[-1] + 1]) if groups else (0, 0)
    limits.check_size(request.label, stop - first)

    def column(position: int) -> Cells:
        with _opened(path, request, footer) as file:
            return from_arrow(file.read_row_groups(groups, [names[position]], use_threads=False).column(0))

    def read(positions: Sequence[int]) -> Rows:
        limits.check_size(request.label, stop - first, len(positions))
        return Rows(stop - first, column, lambda row: f"row {first + row + 1:,}")

    return SourceTable(request.label, tidy(names), read)
