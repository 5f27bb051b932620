"""`rnnm ui`, with its real webserver and daemon, in a real browser."""

import os
import signal
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import psutil
import pytest

from benchmarks.faults import write_home
from rnnm_dagster.home import Home
from tests.system.harness import CHAIN, RNNM, alive, eventually, run, serving

pytestmark = pytest.mark.system

EVERY_MINUTE = "* * * * *"


def ui(home):
    return serving(*RNNM, "ui", "--home", home.root)


def test_materialize_all_fills_every_partition_and_asset(home, page, tmp_path):
    with ui(home) as server:
        assert server.runs() == []
        page.goto(f"{server.url}/asset-groups")
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_role("button", name="All", exact=True).click()
        page.get_by_role("button", name="Launch backfill").click()
        assert eventually(server.backfill_result, "the backfill to end") == "COMPLETED_SUCCESS"
        server.assert_all_materialised(home)

        assets = server.assets()
        for upstream, downstream in pairwise(CHAIN):
            assert {"path": [upstream]} in assets[downstream]["dependencyKeys"]
        page.goto(f"{server.url}/assets/report?view=lineage&lineageScope=upstream&lineageDepth=20")
        nodes = [page.locator("foreignObject").get_by_text(name, exact=True).first for name in CHAIN]
        for node in nodes:
            node.wait_for()
        page.screenshot(path=tmp_path / "lineage.png")
        lefts = [node.bounding_box()["x"] for node in nodes]
        assert lefts == sorted(set(lefts))

        page.goto(f"{server.url}/assets/projection_att?view=partitions&partition=p07")
        page.get_by_text("sim_brand", exact=True).first.wait_for()
        page.goto(f"{server.url}/assets/corrected_lift?view=events")
        page.get_by_text("[Show Markdown]").first.click()
        assert page.get_by_role("dialog").locator("img").evaluate("image => image.decode().then(() => true)")
        page.screenshot(path=tmp_path / "plot.png", animations="disabled")


def test_a_schedule_tick_does_the_same_even_after_a_server_was_killed_mid_run(home):
    write_home(home, schedule=EVERY_MINUTE)
    with ui(home) as server:
        eventually(home.warehouse.exists, "a scheduled run to start work")
        family = server.family()
        os.killpg(server.process.pid, signal.SIGKILL)
    eventually(lambda: not alive(family), "the killed processes to go")
    assert not home.results.exists()

    with ui(home) as server:
        scheduled = eventually(lambda: server.runs("SUCCESS"), "the next tick's run")[0]
        assert {"key": "dagster/schedule_name", "value": "daily_refresh"} in scheduled["tags"]
        assert server.runs()[0]["status"] == "FAILURE"
        server.assert_all_materialised(home)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda stop: stop.name)
def test_it_listens_on_loopback_alone_and_a_signal_stops_every_process(home, stop):
    with ui(home) as server:
        health = "{ instance { daemonHealth { allDaemonStatuses { daemonType healthy } } } }"
        scheduler = {"daemonType": "SCHEDULER", "healthy": True}
        eventually(
            lambda: scheduler in server.ask(health)["instance"]["daemonHealth"]["allDaemonStatuses"],
            "the daemon",
        )
        family = server.family()
        pids = {process.pid for process in family}
        sockets = [
            one for one in psutil.net_connections() if one.pid in pids and one.status == psutil.CONN_LISTEN
        ]
        assert {one.laddr.ip for one in sockets} == {"127.0.0.1"}

        second = subprocess.run(
            [*RNNM, "ui", "--home", home.root], capture_output=True, text=True, timeout=300
        )
        assert (second.returncode, "already running" in second.stderr) == (1, True)

        server.process.send_signal(stop)
        assert server.process.wait(120) == 0
        assert alive(family) == []


def test_dagster_dev_shows_the_demo(tmp_path):
    root = Path(__file__).parents[2]
    environment = os.environ | {
        "RNNM_HOME": str(tmp_path / "demo"),
        "DAGSTER_HOME": str(tmp_path / "demo/warehouse/dagster"),
    }
    run(*RNNM, "demo", "--campaigns", 2, "--holdouts", 0, "--customers", 8000, env=environment)
    command = (sys.executable, "-m", "dagster", "dev", "-w", root / "workspace.yaml")
    with serving(*command, cwd=tmp_path, env=environment) as server:
        server.assert_all_materialised(Home(tmp_path / "demo"))
