"""Real `rnnm refresh` processes: killed, crowded and short of room."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from benchmarks.faults import figures, finish, kill, kill_repeatedly, same, start_refresh, write_home
from rnnm_dagster.home import Home
from rnnm_dagster.warehouse.results import read_results
from tests.system.harness import run

pytestmark = pytest.mark.system


@pytest.fixture
def untested(tmp_path):
    """With no holdout, a refresh does not wait for PyMC."""
    return write_home(Home(tmp_path / "home"), holdouts=0)


def wait_for(refresh, step):
    assert any(line.startswith(step) for line in refresh.stderr), f"The refresh never said {step!r}."


def recomputed(output, asset):
    return json.loads(output)["recomputed"].get(asset, [])


def test_kills_at_random_moments_lose_nothing(tmp_path):
    counts, _ = kill_repeatedly(tmp_path, kills=2)
    assert counts["whole"] == counts["kills"] == 2
    assert counts["right"] == counts["finished"] > 0


def test_a_killed_refresh_keeps_its_finished_work(home):
    refresh = start_refresh(home)
    wait_for(refresh, "Fitting the bias model")
    kill(refresh)
    assert not home.results.exists()
    output = finish(start_refresh(home))
    assert recomputed(output, "matching_scores") == recomputed(output, "projection_att") == []
    assert len(json.loads(output)["lifts"]) == 6


def test_ctrl_c_ends_a_refresh_quietly(home):
    # A shell starts background jobs with SIGINT ignored, and children would inherit that.
    ignored = signal.signal(signal.SIGINT, signal.default_int_handler)
    refresh = start_refresh(home)
    signal.signal(signal.SIGINT, ignored)
    wait_for(refresh, "Scoring")
    refresh.send_signal(signal.SIGINT)
    output, errors = refresh.communicate(timeout=600)
    assert (refresh.returncode, output) == (130, ""), errors
    assert "Error" not in errors
    assert not home.results.exists()


def test_two_refreshes_at_once_take_turns(untested):
    outputs = [finish(refresh) for refresh in [start_refresh(untested), start_refresh(untested)]]
    assert sorted(len(recomputed(output, "projection_att")) for output in outputs) == [0, 3]
    assert list(read_results(untested)["refreshes"]["refresh_id"]) == [1, 2]


@pytest.mark.parametrize("read_only", [True, False])
def test_an_open_connection_blocks_nothing_and_keeps_its_refresh(untested, read_only):
    finish(start_refresh(untested))
    query = "SELECT lift FROM corrected_lift ORDER BY campaign, outcome"
    with duckdb.connect(untested.results, read_only=read_only) as analyst:
        before = analyst.sql(query).fetchall()
        if not read_only:
            analyst.sql("UPDATE median_att SET att = 99")
        write_home(untested, seed=1, holdouts=0)
        finish(start_refresh(untested))
        assert analyst.sql(query).fetchall() == before
    with duckdb.connect(untested.results, read_only=True) as later:
        assert later.sql(query).fetchall() != before
        assert later.sql("FROM median_att WHERE att = 99").fetchall() == []


def test_results_open_in_duckdb_1(home, tmp_path):
    finish(start_refresh(home))
    old = tmp_path / "old"
    run(
        sys.executable,
        "-m",
        "uv",
        "pip",
        "install",
        "--python",
        sys.executable,
        "--target",
        old,
        "duckdb==1.1.3",
    )
    script = """
import duckdb, json, sys
connection = duckdb.connect(sys.argv[1], read_only=True)
rows = {name: len(connection.table(name).fetchall()) for (name,) in connection.sql("SHOW TABLES").fetchall()}
print(json.dumps([duckdb.__version__, rows]))
"""
    version, rows = json.loads(run(sys.executable, "-c", script, home.results, cwd=old))
    assert version == "1.1.3"
    assert rows == {name: len(table) for name, table in read_results(home).items()}


@pytest.fixture
def small_disk(tmp_path):
    """A real file system of 100 MB, in a mount namespace of its own so that nothing outlives the test."""
    disk = tmp_path / "disk"
    disk.mkdir()
    script = 'mount -t tmpfs -o size=100m tmpfs "$0" && echo mounted && cat'
    command = ["sh", "-c", 'exec unshare --map-root-user --mount sh -c "$0" "$1"', script, disk]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("This machine does not allow user namespaces.")
        yield disk, holder.pid


def test_a_full_disk_is_one_message_and_loses_nothing(small_disk):
    disk, holder = small_disk
    inside = ["nsenter", "--target", str(holder), "--user", "--mount", "--preserve-credentials"]
    home, seen = Home(disk / "home"), Home(Path(f"/proc/{holder}/root{disk}/home"))
    write_home(seen, holdouts=0)
    finish(start_refresh(home, *inside))
    before = figures(seen)

    write_home(seen, seed=1, holdouts=0)
    ballast = seen.root / "ballast"
    # From no room at all to nearly enough, so that different writes are the first to fail.
    for room in (0, 300_000, 1_500_000):
        ballast.unlink(missing_ok=True)
        ballast.write_bytes(bytes(shutil.disk_usage(seen.root).free - room))
        refresh = start_refresh(home, *inside)
        _, errors = refresh.communicate(timeout=600)
        assert refresh.returncode == 1, errors
        assert "the disk is full" in errors
        assert "Traceback" not in errors
        assert same(figures(seen), before)

    ballast.unlink()
    finish(start_refresh(home, *inside))
    calm = write_home(Home(disk.parent / "calm"), seed=1, holdouts=0)
    finish(start_refresh(calm))
    assert same(figures(seen), figures(calm))
    assert not same(figures(seen), before)
