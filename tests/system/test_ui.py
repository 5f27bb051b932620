"""`rnnm ui`, with its real webserver and daemon, in a real browser."""

import os
import signal
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pandas as pd
import psutil
import pytest

from benchmarks.faults import write_home
from rnnm_dagster.home import Home
from rnnm_dagster.pipeline.alerts import ALERT_URL
from tests.system.harness import CHAIN, RNNM, alive, eventually, run, serving, webhook

pytestmark = pytest.mark.system

EVERY_MINUTE = "* * * * *"
REASON = 'sim_brand: campaigns/sim_brand.parquet has no column "exposed"'
WHAT_TO_RUN = "run `rnnm refresh`, or choose Lineage, Materialize all"


def ui(home, hook):
    environment = os.environ | {ALERT_URL: hook.url, "no_proxy": "127.0.0.1"}
    return serving(*RNNM, "ui", "--home", home.root, env=environment)


def test_materialize_all_fails_on_a_bad_campaign_and_the_ui_shows_the_way_out(home, page, tmp_path):
    """One story on one server, since starting it and a backfill take most of the time."""
    path = home.root / "campaigns" / "sim_brand.parquet"
    whole = path.read_bytes()
    pd.read_parquet(path).rename(columns={"exposed": "sent"}).to_parquet(path)
    with webhook() as hook, ui(home, hook) as server:
        hook.refusals += [429, 302]
        assert_private(server, home)
        assert materialize_all(server, page) == "COMPLETED_FAILED"
        page.goto(f"{server.url}/runs")
        page.get_by_role("tab", name="Failed").click()
        page.wait_for_url("**FAILURE**")
        page.get_by_text("Backfill", exact=True).first.wait_for()
        (failed,) = server.runs("FAILURE")
        page.goto(f"{server.url}/runs/{failed['id']}")
        page.get_by_text(f"Failure: {REASON}").first.wait_for()
        assert REASON in eventually(lambda: hook.delivered, "the alert")[0].splitlines()[0]

        path.write_bytes(whole)
        assert_reruns_say_what_to_run(server, page, failed["id"])
        eventually(lambda: len(hook.delivered) == 3, "an alert for each re-execution")
        assert all(WHAT_TO_RUN in text.splitlines()[0] for text in hook.delivered[1:])
        assert materialize_all(server, page) == "COMPLETED_SUCCESS"
        server.assert_all_materialised(home)
        assert_readable(server, page, tmp_path)
        assert [text.split()[3] for text in hook.delivered] == [
            one["id"][:8] for one in server.runs("FAILURE")
        ]
        assert_stops(server, signal.SIGINT)


def test_a_schedule_outlives_a_killed_server_and_a_syntax_error(home):
    good = write_home(home, schedule=EVERY_MINUTE).config.read_text()
    with webhook() as hook:
        with ui(home, hook) as server:
            eventually(home.warehouse.exists, "a scheduled run to start work")
            family = server.family()
            os.killpg(server.process.pid, signal.SIGKILL)
        eventually(lambda: not alive(family), "the killed processes to go")
        assert not home.results.exists()

        home.config.write_text(f"{good}retired: [")
        with ui(home, hook) as server:
            killed, broken = eventually(lambda: hook.delivered[1:] and hook.delivered[:2], "two alerts")
            home.config.write_text(good)
            assert "killed" in killed and "campaigns.yaml, line" in broken
            scheduled = eventually(lambda: server.runs("SUCCESS"), "the next tick's run")[0]
            assert {"key": "dagster/schedule_name", "value": "daily_refresh"} in scheduled["tags"]
            assert server.runs()[0]["status"] == "FAILURE"
            server.assert_all_materialised(home)
            assert_stops(server, signal.SIGTERM)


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


def materialize_all(server, page):
    earlier = server.ended_backfills()
    page.goto(f"{server.url}/asset-groups")
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_role("button", name="All", exact=True).click()
    page.get_by_role("button", name="Launch backfill").click()
    (ended,) = eventually(lambda: server.ended_backfills() - earlier, "the backfill to end")
    return ended[1]


def assert_private(server, home):
    pids = {process.pid for process in server.family()}
    sockets = [
        one for one in psutil.net_connections() if one.pid in pids and one.status == psutil.CONN_LISTEN
    ]
    assert {one.laddr.ip for one in sockets} == {"127.0.0.1"}
    second = subprocess.run([*RNNM, "ui", "--home", home.root], capture_output=True, text=True, timeout=300)
    assert (second.returncode, "already running" in second.stderr) == (1, True)


def assert_reruns_say_what_to_run(server, page, run_id):
    for choice in ("All steps in root run", "From failure"):
        page.goto(f"{server.url}/runs/{run_id}")
        page.get_by_role("button", name="Re-execute all").locator("xpath=following::button[1]").click()
        page.get_by_role("menuitem", name=choice).click()
        page.get_by_role("button", name="Confirm").click()
        page.wait_for_url(lambda url: run_id not in url)
        page.get_by_text("Failure: The home's files have changed").first.wait_for()
    before = len(server.runs("SUCCESS"))
    page.goto(f"{server.url}/assets/report?view=checks")
    page.get_by_text("Execute", exact=True).click()
    eventually(lambda: len(server.runs("SUCCESS")) > before, "the check to run")
    page.reload()
    page.get_by_text("This is what the last refresh found").first.wait_for()


def assert_readable(server, page, folder):
    assets = server.assets()
    for upstream, downstream in pairwise(CHAIN):
        assert {"path": [upstream]} in assets[downstream]["dependencyKeys"]
    page.goto(f"{server.url}/assets/report?view=lineage&lineageScope=upstream&lineageDepth=20")
    nodes = [page.locator("foreignObject").get_by_text(name, exact=True).first for name in CHAIN]
    for node in nodes:
        node.wait_for()
    page.screenshot(path=folder / "lineage.png")
    lefts = [node.bounding_box()["x"] for node in nodes]
    assert lefts == sorted(set(lefts))

    page.goto(f"{server.url}/assets/projection_att?view=partitions&partition=p07")
    page.get_by_text("sim_brand", exact=True).first.wait_for()
    page.goto(f"{server.url}/assets/corrected_lift")
    page.get_by_text("holdout_lift.holdout_att", exact=True).first.wait_for()
    page.get_by_role("row", name="column lineage").get_by_text("[Show Markdown]").click()
    page.get_by_role("dialog").get_by_text("raw_campaigns.treated_mean").first.wait_for()
    page.goto(f"{server.url}/assets/corrected_lift?view=events")
    page.get_by_text("[Show Markdown]").first.click()
    assert page.get_by_role("dialog").locator("img").evaluate("image => image.decode().then(() => true)")
    page.screenshot(path=folder / "plot.png", animations="disabled")


def assert_stops(server, stop):
    family = server.family()
    server.process.send_signal(stop)
    assert server.process.wait(120) == 0
    assert alive(family) == []
