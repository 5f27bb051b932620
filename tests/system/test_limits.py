"""Small files that would fill the memory once opened are refused in a process that has little."""

import gzip
import resource
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from rnnm_dagster import limits

pytestmark = pytest.mark.system
CAP = 1_500_000_000


def too_many_rows(path):
    zeros = pa.array(np.zeros(limits.ROWS + 1))
    pq.write_table(pa.table(dict.fromkeys(["t", "y", *(f"x{n}" for n in range(30))], zeros)), path)


def too_many_lines(path):
    path.write_bytes(gzip.compress(b"t,y,x\n") + gzip.compress(b"0,0,0\n" * 1_000_000) * 400)


def too_many_columns(path):
    row = ",".join(["t", "y", *(f"x{n}" for n in range(limits.COLUMNS))])
    path.write_text(f"{row}\n" + (",".join("1" * (limits.COLUMNS + 2)) + "\n") * 50)


def a_stray_cell(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["t", "y", "x"])
        sheet.write(900_000, 9000, "note")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.parquet", too_many_rows),
        ("a.csv.gz", too_many_lines),
        ("a.csv", too_many_columns),
        ("a.xlsx", a_stray_cell),
    ],
)
def test_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path, name, write):
    write(tmp_path / name)
    columns = ["--treatment", "t", "--outcome", "y", "--covariates", "x*"]
    run = subprocess.run(
        [sys.executable, "-m", "rnnm_dagster", "estimate", tmp_path / name, *columns],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)),
    )
    assert run.returncode == 1
    assert "more than the limit of" in " ".join(run.stderr.split())
    assert "Traceback" not in run.stderr
