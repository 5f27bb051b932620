"""The graph as Dagster sees it: metadata, checks, partitions, automation, and life inside another project."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import dagster as dg
import pytest

from rnnm_dagster.matching import stages
from rnnm_dagster.pipeline.automation import ALERT_URL, ALL_PARTITIONS
from rnnm_dagster.pipeline.factory import build_definitions
from rnnm_dagster.pipeline.instance import open_instance
from rnnm_dagster.warehouse.tables.catalogue import PUBLISHED


def run(site, *assets, **keys):
    job = build_definitions(site.root).resolve_job_def("refresh")
    selection = [dg.AssetKey(name) for name in assets] or None
    with open_instance(site.home) as instance:
        return job.execute_in_process(
            instance=instance, asset_selection=selection, raise_on_error=False, **keys
        )


def failure(result):
    return result.get_step_failure_events()[0].step_failure_data.user_failure_data.description


def test_every_published_table_is_a_described_asset(empty):
    definitions = build_definitions(empty.root)
    specs = {spec.key.to_user_string(): spec for spec in definitions.resolve_all_asset_specs()}
    assert specs.keys() == {table.name for table in PUBLISHED} - {"campaign_stages"} | {"results", "report"}
    assert all(
        spec.description and spec.code_version and spec.group_name != "default" for spec in specs.values()
    )
    graph = definitions.resolve_asset_graph()
    for table in PUBLISHED:
        if spec := specs.get(table.name):
            assert [column.name for column in spec.metadata["dagster/column_schema"].columns] == table.names
            upstream = dg.AssetSelection.assets(spec.key).upstream().resolve(graph)
            lineage = spec.metadata.get("dagster/column_lineage")
            assert lineage or table.name in ("campaigns", "lift_tests")
            for sources in lineage.deps_by_column.values() if lineage else ():
                assert {source.asset_key for source in sources} <= upstream, table.name
    assert specs["corrected_lift"].freshness_policy.fail_window.to_timedelta().total_seconds() == 26 * 3600


def test_a_run_shows_counts_previews_plots_and_each_partitions_effect(calibrated_original):
    tables = calibrated_original.results()
    with open_instance(calibrated_original.home) as instance:

        def latest(name):
            return instance.get_latest_materialization_event(dg.AssetKey(name)).asset_materialization.metadata

        assert latest("median_att")["dagster/row_count"].value == len(tables["median_att"])
        assert latest("corrected_lift")["preview"].records[0].data["campaign"] == "ghosted"
        for name in ("median_att", "balance", "overlap", "discrepancy", "bias_posterior", "corrected_lift"):
            assert any("data:image/svg+xml" in str(entry.value) for entry in latest(name).values())
        records = instance.fetch_materializations(dg.AssetKey("projection_att"), limit=99).records
    shown = {record.partition_key: record.asset_materialization.metadata.get("att") for record in records}
    assert len(shown) == 50
    assert [shown[key].value for key in ("p00", "p01", "p02")] == list(tables["projection_att"]["att"][:3])


def test_one_partition_replaces_its_rows_and_no_others(plain):
    query = "SELECT projection, att, computed_at FROM projection_att ORDER BY campaign, outcome, projection"
    before = plain.sql(query)
    plain.sql("UPDATE projection_att SET att = 99 WHERE projection = 1")
    assert run(plain, "projection_att", partition_key="p01").success
    after = plain.sql(query)
    assert [row[:2] for row in after] == [row[:2] for row in before]
    assert [new != old for new, old in zip(after, before, strict=True)] == [row[0] == 1 for row in before]


def test_projections_past_fifty_share_the_partitions_and_long_work_is_predicted(plain, monkeypatch):
    monkeypatch.setattr(stages, "WORTH_PREDICTING", 1000)
    plain.configure(settings={"projections": 52}, retired=["spring"])
    seen = []
    assert plain.refresh(progress=seen.append).success
    assert [step.seconds > 0 for step in seen if step.seconds is not None and not step.done] == [True]
    plain.sql("UPDATE projection_att SET att = 99")
    assert run(plain, "projection_att", partition_key="p01").success
    assert plain.sql("SELECT DISTINCT projection FROM projection_att WHERE att <> 99 ORDER BY 1") == [
        (1,),
        (51,),
    ]


@pytest.mark.parametrize("fault", ["missing", "stale"])
def test_the_median_refuses_incomplete_projections(plain, fault):
    published, medians = plain.home.results.resolve(), plain.sql("FROM median_att")
    if fault == "missing":
        plain.sql(
            "DELETE FROM projection_att WHERE projection = 2 AND campaign = 'autumn' AND outcome = 'revenue'"
        )
    else:
        plain.write("autumn", 9)
    result = run(plain, partition_key="p00")
    assert '"autumn" are missing or stale' in failure(result) and "p02" in failure(result)
    checks = {check.check_name: check.passed for check in result.get_asset_check_evaluations()}
    assert checks["projections_complete"] is False
    assert plain.home.results.resolve() == published and plain.sql("FROM median_att") == medians
    assert "out of date" in failure(run(plain, "results"))
    assert plain.refresh().success


def test_a_failed_campaign_fails_checks_then_the_run_and_raises_an_alert(plain, monkeypatch):
    posted = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    plain.path("autumn").write_text("not Parquet")
    result = run(plain, tags=ALL_PARTITIONS)
    errors = {
        c.check_name
        for c in result.get_asset_check_evaluations()
        if not c.passed and c.severity.name == "ERROR"
    }
    assert errors == {"inputs_valid", "campaigns_ok", "refresh_clean"}
    assert not result.success and result.asset_materializations_for_node("report")

    with HTTPServer(("127.0.0.1", 0), Hook) as server, open_instance(plain.home) as instance:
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


def test_a_second_project_includes_us_below_its_own_asset(empty):
    empty.configure()

    @dg.asset(key=["crm", "spring_export"])
    def export() -> None:
        empty.write("spring", 2)

    @dg.asset(deps=[dg.AssetKey(["marketing", "lift", "results"])])
    def report() -> None:
        """Named like one of ours."""
        assert set(empty.results()["corrected_lift"]["campaign"]) == {"spring"}

    ours = build_definitions(empty.root, key_prefix=["marketing", "lift"], upstream={"spring": export})
    theirs = dg.Definitions(assets=[export, report], jobs=[dg.define_asset_job("refresh")])
    project = dg.Definitions.merge(theirs, ours)
    dg.Definitions.validate_loadable(project)
    lift = dg.AssetSelection.assets(["marketing", "lift", "corrected_lift"])
    assert export.key in lift.upstream().resolve(project.resolve_asset_graph())
    assert project.resolve_schedule_def("marketing_lift_daily_refresh").job_name == "marketing_lift_refresh"
    result = project.resolve_job_def("refresh").execute_in_process(tags=ALL_PARTITIONS)
    assert result.asset_materializations_for_node("report")
    assert not (empty.home.output / "dagster").exists()
