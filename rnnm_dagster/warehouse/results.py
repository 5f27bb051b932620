"""Reading the published results."""

import shutil
import tempfile
from pathlib import Path

import duckdb
import pandas as pd

from rnnm_dagster.errors import RnnmError
from rnnm_dagster.home import Home


def read_results(home: Home) -> dict[str, pd.DataFrame]:
    """Every table of the last complete refresh, by name."""
    if not home.results.exists():
        raise RnnmError(f"{home.results} does not exist yet. Run `rnnm refresh` first.")
    with tempfile.TemporaryDirectory() as folder:
        # A copy, because an analyst's read-write connection locks the file even against readers.
        copy = shutil.copyfile(home.results, Path(folder) / "results.duckdb")
        with duckdb.connect(copy, read_only=True) as connection:
            names = [name for (name,) in connection.execute("SHOW TABLES").fetchall()]
            return {name: connection.table(f'"{name}"').to_arrow_table().to_pandas() for name in names}
