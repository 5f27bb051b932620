"""The graph as Dagster sees it: metadata, checks, partitions, and life inside another project."""

import dagster as dg
import numba

from rnnm_dagster.compiling import NOTICE
from rnnm_dagster.matching import stages
from rnnm_dagster.pipeline import instance as instances
from rnnm_dagster.pipeline.assets import ASSETS
from rnnm_dagster.pipeline.automation import ALL_PARTITIONS
from rnnm_dagster.pipeline.factory import build_definitions
from rnnm_dagster.pipeline.instance import open_instance
from rnnm_dagster.pipeline.step import Step
from rnnm_dagster.warehouse.tables.catalogue import CACHED, PUBLISHED
from tests.pipeline.runs import failure, run


def test_every_published_table_is_a_described_asset(empty):
    definitions = build_definitions(empty.root)
    specs = {spec.key.to_user_string(): spec for spec in definitions.resolve_all_asset_specs()}
    assert specs.keys() >= {table.name for table in PUBLISHED} | {"results", "report"}
    assert all(
        spec.description and spec.code_version and spec.group_name != "default" for spec in specs.values()
    )
    graph = definitions.resolve_asset_graph()
    for table in PUBLISHED:
        if spec := specs.get(table.name):
            assert [column.name for column in spec.metadata["dagster/column_schema"].columns] == table.names
            upstream = dg.AssetSelection.assets(spec.key).upstream().resolve(graph)
            lineage = spec.metadata.get("dagster/column_lineage")
            assert table.name in ("logs", "raw_campaigns") or all(lineage.deps_by_column.values())
            for sources in lineage.deps_by_column.values() if lineage else ():
                assert {source.asset_key for source in sources} <= upstream, table.name
    tree = specs["corrected_lift"].metadata["column lineage"].value.split("\n\n")[1]
    assert tree.startswith("- `corrected_lift.lift`")
    assert "`holdout_lift.holdout_att`" in tree and "`raw_campaigns.treated_mean`" in tree
    assert specs["corrected_lift"].freshness_policy.fail_window.to_timedelta().total_seconds() == 26 * 3600


def test_a_run_shows_counts_previews_plots_and_each_partitions_effect(calibrated_original):
    tables = calibrated_original.results()
    with open_instance(calibrated_original.home) as instance:

        def latest(name):
            return instance.get_latest_materialization_event(dg.AssetKey(name)).asset_materialization.metadata

        assert latest("median_att")["dagster/row_count"].value == len(tables["median_att"])
        assert latest("corrected_lift")["preview"].records[0].data["campaign"] == "ghosted"
        assert len(latest("campaign_columns")["preview"].records) > 12
        counts = {name: latest(name).get("campaigns recomputed") for name in ("balance", "lift_tests")}
        assert (counts["balance"].value, counts["lift_tests"]) == (5, None)
        for name in ("median_att", "balance", "overlap", "discrepancy", "bias_posterior", "corrected_lift"):
            assert any("data:image/svg+xml" in str(entry.value) for entry in latest(name).values())
        records = instance.fetch_materializations(dg.AssetKey("projection_att"), limit=99).records
    shown = {record.partition_key: record.asset_materialization.metadata.get("att") for record in records}
    assert len(shown) == 50
    assert [shown[key].value for key in ("p00", "p01", "p02")] == list(tables["projection_att"]["att"][:3])


def test_an_asset_changes_its_own_table_and_no_other(plain):
    tables = [table.name for table in CACHED if table.published]
    plain.write("autumn", 9)
    (plain.root / "lift_tests.csv").write_text(
        "campaign,outcome,effect,se,estimand\nspring,revenue,3,1,att\n"
    )
    for name in ("lift_tests", "raw_campaigns", "campaign_columns"):
        before = {table: plain.sql(f"FROM {table} ORDER BY ALL") for table in tables}
        assert run(plain, name).success
        assert [table for table in tables if plain.sql(f"FROM {table} ORDER BY ALL") != before[table]] == [
            name
        ]
    assert "out of date" in failure(run(plain, "results"))


def test_an_asset_reads_exactly_what_it_declares(plain, monkeypatch):
    read, declared = set(), Step._declared
    monkeypatch.setattr(
        Step, "_declared", lambda step, dep: read.add((step.asset, dep)) or declared(step, dep)
    )
    plain.configure(defaults={"segments": ["pre_device"]})
    assert plain.refresh().success
    unread = {(asset.name, dep.name) for asset in ASSETS for dep in asset.deps if (asset, dep) not in read}
    # Publishing copies these tables whole, and the verdict comes after the report.
    histories = ("lift_history", "lift_changes", "money_history", "total_history", "money_changes")
    copied = {("results", name) for name in (*histories, "campaign_status")}
    # The sketches are files, which are found through the campaigns' pointers.
    assert unread == copied | {("refresh_outcome", "report"), ("error_correlations", "error_sketches")}


def test_a_partition_computes_its_own_projections_and_the_median_waits_for_all(plain, monkeypatch):
    published, medians = plain.home.results.resolve(), plain.sql("FROM median_att")
    plain.configure(settings={"projections": 52}, retired=["spring"])
    result = run(plain, partition_key="p01")
    assert plain.sql("SELECT DISTINCT projection FROM projection_att ORDER BY 1") == [(1,), (51,)]
    assert '"autumn" are missing or stale' in failure(result) and "p02" in failure(result)
    assert plain.home.results.resolve() == published and plain.sql("FROM median_att") == medians
    monkeypatch.setattr(stages, "WORTH_PREDICTING", 1000)
    seen = []
    assert plain.refresh(progress=seen.append).success
    assert [step.seconds > 0 for step in seen if step.seconds is not None] == [True]
    assert plain.sql("SELECT count(*) FROM projection_att") == [(2 * 52,)]


def test_running_the_last_step_again_says_what_to_run(plain):
    whole = plain.path("autumn").read_bytes()
    plain.frame("autumn").rename(columns={"exposed": "sent"}).to_parquet(plain.path("autumn"))
    first = failure(run(plain, tags=ALL_PARTITIONS)).splitlines()[0]
    assert first.startswith('autumn: campaigns/autumn.parquet has no column "exposed"')
    plain.path("autumn").write_bytes(whole)
    first = failure(run(plain, "refresh_outcome")).splitlines()[0]
    assert "files have changed" in first and "`rnnm refresh`" in first
    assert run(plain, tags=ALL_PARTITIONS).success


def test_old_runs_go_unless_an_asset_still_shows_them(calibrated, monkeypatch):
    monkeypatch.setattr(instances, "KEPT_RUNS", 2)
    with open_instance(calibrated.home) as instance:
        (whole,) = instance.get_runs()
        later = [run(calibrated, "lift_tests", instance=instance).run_id for _ in range(4)]
        assert [one.run_id for one in instance.get_runs()] == [later[3], later[2], whole.run_id]
        assert instance.get_latest_materialization_event(dg.AssetKey("corrected_lift")).run_id == whole.run_id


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


def test_a_run_that_compiles_says_so_on_the_step_and_to_whoever_started_it(empty, monkeypatch):
    def double(value):
        return 2 * value

    double.__module__, fit_scores = stages.__name__, stages.fit_scores

    def compiling(*given):
        numba.njit(double)(1)
        return fit_scores(*given)

    empty.write("spring", 1)
    empty.configure()
    assert empty.refresh().success  # which leaves no kernel of ours to compile
    monkeypatch.setattr(stages, "fit_scores", compiling)
    empty.configure(settings={"seed": 1})
    with dg.DagsterInstance.ephemeral() as instance:
        result = run(
            empty, "raw_campaigns", "campaigns", "encoded_covariates", "matching_scores", instance=instance
        )
        notices = [entry for entry in instance.all_logs(result.run_id) if entry.user_message == NOTICE]
    assert result.success and [entry.step_key for entry in notices] == ["matching_scores"]

    said = []
    empty.configure(settings={"seed": 2})
    assert empty.refresh(say=said.append).success and said == [NOTICE]
