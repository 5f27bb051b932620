"""Parquet, read a column at a time so that only the narrowed columns stay in memory."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from rnnm_dagster import limits
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.parsing.cells import Cells, from_arrow
from rnnm_dagster.inputs.parsing.header import tidy
from rnnm_dagster.inputs.parsing.table import Request, Rows, SourceTable

SUFFIXES = (".parquet", ".pq")


def open_table(path: Path, request: Request) -> SourceTable:
    @contextmanager
    def opened(footer: pq.FileMetaData | None = None) -> Iterator[pq.ParquetFile]:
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

    with opened() as file:
        footer, names = file.metadata, file.schema_arrow.names
    limits.check_size(request.label, footer.num_rows)

    def column(position: int) -> Cells:
        with opened(footer) as file:
            return from_arrow(file.read([names[position]], use_threads=False).column(0))

    def read(positions: Sequence[int]) -> Rows:
        limits.check_size(request.label, footer.num_rows, len(positions))
        return Rows(footer.num_rows, column)

    return SourceTable(request.label, tidy(names), read)
