"""The schedule, the sensors and alerts."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import dagster as dg
import pytest

from rnnm_dagster.pipeline.automation import ALERT_URL, ALL_PARTITIONS
from rnnm_dagster.pipeline.factory import build_definitions


def run(site, *assets, instance=None, **keys):
    job = build_definitions(site.root).resolve_job_def("refresh")
    selection = [dg.AssetKey(name) for name in assets] or None
    return job.execute_in_process(instance=instance, asset_selection=selection, raise_on_error=False, **keys)


def failure(result):
    return result.get_step_failure_events()[0].step_failure_data.user_failure_data.description


def test_a_failed_campaign_fails_checks_then_the_run_and_raises_an_alert(plain, monkeypatch):
    posted = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    plain.path("autumn").write_text("not Parquet")
    instance = dg.DagsterInstance.ephemeral()
    result = run(plain, tags=ALL_PARTITIONS, instance=instance)
    errors = {
        c.check_name
        for c in result.get_asset_check_evaluations()
        if not c.passed and c.severity.name == "ERROR"
    }
    assert errors == {"inputs_valid", "campaigns_ok", "refresh_clean"}
    assert not result.success and result.asset_materializations_for_node("report")

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        monkeypatch.setenv(ALERT_URL, f"http://127.0.0.1:{server.server_port}/hook")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        sensor = build_definitions(plain.root).resolve_sensor_def("alert_on_failure")
        assert sensor.default_status == dg.DefaultSensorStatus.RUNNING
        context = dg.build_run_status_sensor_context(
            sensor.name, result.get_run_failure_event(), instance, result.dagster_run
        )
        sensor(context.for_run_failure())
    assert "autumn: campaigns/autumn.parquet" in posted[0]["text"]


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
