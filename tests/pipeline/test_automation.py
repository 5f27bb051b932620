"""The schedule, the sensors and alerts."""

import re
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest

from rnnm_dagster.errors import RnnmError
from rnnm_dagster.pipeline import alerts
from rnnm_dagster.pipeline.alerts import ALERT_URL
from rnnm_dagster.pipeline.automation import ALL_PARTITIONS
from rnnm_dagster.pipeline.factory import build_definitions
from rnnm_dagster.pipeline.instance import close_killed_runs
from tests.pipeline.runs import failure, run
from tests.system.harness import webhook


@pytest.fixture
def hook(monkeypatch):
    with webhook() as hook:
        monkeypatch.setenv(ALERT_URL, hook.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield hook


@pytest.fixture
def instance(tmp_path):
    with dg.DagsterInstance.local_temp(str(tmp_path), {"telemetry": {"enabled": False}}) as instance:
        yield instance


def watch(definitions, instance):
    """A function that ticks the alert sensor, and like the daemon keeps no cursor from a tick that raises."""
    sensor, cursors = definitions.resolve_sensor_def("alert_on_failure"), [None]
    assert sensor.default_status == dg.DefaultSensorStatus.RUNNING

    def tick(times=1):
        for _ in range(times):
            context = dg.build_sensor_context(instance=instance, cursor=cursors[-1])
            sensor(context)
            cursors.append(context.cursor)

    tick()
    return tick


def test_a_failed_campaign_fails_checks_then_the_run_and_raises_an_alert(plain, hook):
    plain.path("autumn").write_text("not Parquet")
    instance = dg.DagsterInstance.ephemeral()
    tick = watch(build_definitions(plain.root), instance)
    result = run(plain, tags=ALL_PARTITIONS, instance=instance)
    errors = {
        c.check_name
        for c in result.get_asset_check_evaluations()
        if not c.passed and c.severity.name == "ERROR"
    }
    assert errors == {"inputs_valid", "campaigns_ok", "refresh_clean"}
    assert not result.success and result.asset_materializations_for_node("report")
    tick(2)
    (text,) = hook.delivered
    assert "autumn: campaigns/autumn.parquet" in text.splitlines()[0]


def test_an_alert_is_tried_until_it_is_delivered_and_then_no_more(empty, hook, instance, monkeypatch):
    monkeypatch.setattr(alerts, "_TIMEOUT_SECONDS", 1)
    run(empty, "raw_campaigns", instance=instance)
    tick = watch(build_definitions(empty.root), instance)
    failed = [run(empty, "raw_campaigns", instance=instance).run_id for _ in range(2)]
    for refusal in (429, 503, 302, 307, None):
        hook.refusals.append(refusal)
        with pytest.raises(RnnmError, match=f"HTTP {refusal}" if refusal else "Timeout") as raised:
            tick()
        assert raised.value.__context__ is None and hook.url not in str(raised.value)
    tick(4)
    assert [text.split()[3] for text in hook.delivered] == [run_id[:8] for run_id in failed]


def test_alerts_cover_any_run_of_our_assets_once_and_in_our_words(empty, hook, instance):
    @dg.asset
    def export() -> None:
        raise dg.Failure("jane@example.com")

    jobs = [dg.define_asset_job("both"), dg.define_asset_job("theirs", [export])]
    ours = build_definitions(empty.root, upstream={"spring": export})
    project = dg.Definitions.merge(dg.Definitions(assets=[export], jobs=jobs), ours)
    tick = watch(project, instance)
    for name, tags in (("theirs", {}), ("both", ALL_PARTITIONS)):
        result = project.resolve_job_def(name).execute_in_process(
            instance=instance, raise_on_error=False, tags=tags
        )
    instance.report_run_failed(result.dagster_run, "Reported a second time.")
    killed = instance.create_run_for_job(project.resolve_job_def("refresh"))
    close_killed_runs(instance, [killed.run_id])
    tick(4)
    assert [text.partition("failed. ")[2] for text in hook.delivered] == [
        "Another step of the job failed. See the run in Dagster.",
        "It was killed, or could not run. See the run in Dagster.",
    ]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("settings:", "settings: [", "line"),
        ("30 5 * * *", "30 25 * * *", "not a cron schedule"),
        ("Europe/London", "Europe/Londres", "not a time zone"),
        ("schedule:", "shedule:", "unknown key"),
    ],
)
def test_a_slip_in_the_config_leaves_the_schedule_as_it_was_and_its_run_says_why(empty, old, new, said):
    def schedule():
        found = build_definitions(empty.root).resolve_schedule_def("daily_refresh")
        return found.cron_schedule, found.execution_timezone, "has errors" in found.description

    empty.configure(settings={"schedule": "30 5 * * *", "timezone": "Europe/London"})
    assert schedule() == ("30 5 * * *", "Europe/London", False)
    empty.home.config.write_text(empty.home.config.read_text().replace(old, new))
    assert schedule() == ("30 5 * * *", "Europe/London", True)
    assert said in failure(run(empty, "raw_campaigns"))
    empty.configure()
    assert schedule() == ("0 6 * * *", "UTC", False)


def test_dagster_loads_the_documented_project_with_a_second_home(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "operation.md").read_text(encoding="utf-8")
    (snippet,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    second = 'defs = dg.Definitions.merge(defs, build_definitions("retail", key_prefix="shops/lift"))'
    (tmp_path / "project.py").write_text(f"{snippet}\n{second}\n")
    command = [sys.executable, "-m", "dagster", "asset", "list", "-f", tmp_path / "project.py"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.returncode == 0, done.stderr
    assert {"spring_export", "lift/corrected_lift", "shops/lift/corrected_lift"} <= set(done.stdout.split())


@pytest.mark.parametrize("text", [None, "campaigns: [{"])
def test_definitions_load_without_a_usable_config_and_the_run_says_why(empty, text):
    if text:
        empty.home.config.write_text(text)
    dg.Definitions.validate_loadable(build_definitions(empty.root))
    assert "campaigns.yaml" in failure(run(empty, tags=ALL_PARTITIONS))


def test_the_schedule_is_on_and_asks_for_every_partition(empty):
    empty.configure(settings={"schedule": "30 5 * * *", "timezone": "Europe/London"})
    definitions = build_definitions(empty.root)
    schedule = definitions.resolve_schedule_def("daily_refresh")
    assert (schedule.cron_schedule, schedule.execution_timezone) == ("30 5 * * *", "Europe/London")
    assert schedule.default_status == dg.DefaultScheduleStatus.RUNNING
    context = dg.build_schedule_context(repository_def=definitions.get_repository_def())
    (request,) = schedule.evaluate_tick(context).run_requests
    assert request.partition_key_range == dg.PartitionKeyRange("p00", "p49")


def test_the_sensor_waits_for_files_to_be_still(empty):
    empty.write("autumn", 1)
    empty.configure(settings={"sensor": True})
    sensor, context = (
        build_definitions(empty.root).resolve_sensor_def("files_changed"),
        dg.build_sensor_context(),
    )
    assert sensor.default_status == dg.DefaultSensorStatus.RUNNING

    def ticks(count):
        return [isinstance(sensor(context), dg.RunRequest) for _ in range(count)]

    assert ticks(3) == [False, True, False]
    empty.path("spring").write_bytes(b"half")
    assert ticks(1) == [False]
    empty.write("spring", 2)
    assert ticks(3) == [False, True, False]
