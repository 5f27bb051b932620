"""A sound file that does not fit in memory is not called damaged."""

import errno

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        pa.ArrowMemoryError("malloc of size 64 failed"),
        OSError(errno.ENOMEM, "Cannot allocate memory"),
        OSError("Couldn't deserialize thrift: std::bad_alloc"),
    ],
)
@pytest.mark.parametrize("name", ["spring.parquet", "spring.csv"])
def test_running_out_of_memory_stays_a_memory_error(name, error, load, table, tmp_path, monkeypatch):
    def exhausted(*arguments, **options):
        raise error

    table.to_parquet(tmp_path / "spring.parquet")
    table.to_csv(tmp_path / "spring.csv", index=False)
    monkeypatch.setattr(pq.ParquetFile, "read_row_groups", exhausted)
    monkeypatch.setattr(pyarrow.csv, "read_csv", exhausted)
    with pytest.raises(MemoryError):
        load(None, name)
