import subprocess
import sys
from pathlib import Path


def test_queries_draw_no_progress_bar_where_duckdb_takes_python_to_be_interactive():
    code = """
from rnnm_dagster.connections import connect
connection = connect()
print(connection.sql("SELECT current_setting('enable_progress_bar')").fetchall()[0][0])
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, cwd=Path(__file__).parents[1])
    assert done.stdout.split() == [b"False"]
