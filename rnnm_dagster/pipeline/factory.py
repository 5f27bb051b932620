"""One call that gives a Dagster project everything that we define."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import groupby
from pathlib import Path
from typing import Any

import dagster as dg

from rnnm_dagster.config.settings import Settings
from rnnm_dagster.home import Home
from rnnm_dagster.pipeline import metadata
from rnnm_dagster.pipeline.alerts import build_alert_sensor
from rnnm_dagster.pipeline.asset import Asset
from rnnm_dagster.pipeline.assets import ASSETS
from rnnm_dagster.pipeline.automation import build_file_sensor, build_schedule, settings_at_load
from rnnm_dagster.pipeline.checks import CHECKS, AssetCheck
from rnnm_dagster.pipeline.lineage import describe_columns
from rnnm_dagster.pipeline.resources import warehouse_resource
from rnnm_dagster.pipeline.step import Step
from rnnm_dagster.warehouse.tables.catalogue import TABLES

JOB = "refresh"
Upstream = str | dg.AssetKey | dg.AssetSpec | dg.AssetsDefinition


@dataclass(frozen=True)
class Naming:
    """Keeps our names apart from those of a project that includes us."""

    prefix: tuple[str, ...] = ()

    def key(self, asset: str) -> dg.AssetKey:
        return dg.AssetKey([*self.prefix, asset])

    def name(self, name: str) -> str:
        return self.key(name).to_python_identifier().replace("__", "_")

    @property
    def resource(self) -> str:
        return self.name("rnnm_warehouse")


def build_definitions(
    home: Home | str | Path | None = None,
    *,
    key_prefix: str | Sequence[str] = (),
    upstream: Mapping[str, Upstream | Iterable[Upstream]] | None = None,
) -> dg.Definitions:
    """The assets, checks, job, schedule and sensors of one home, to merge into a project's own definitions.

    home: the folder with campaigns.yaml; else `RNNM_HOME`, else ./data.
    key_prefix: goes before every asset key, and before the names of the job, schedule and sensors.
    upstream: for a campaign's name, the project's own assets that produce its data.
    """
    home = home if isinstance(home, Home) else Home.find(home)
    naming = Naming(
        tuple(key_prefix.split("/") if isinstance(key_prefix, str) and key_prefix else key_prefix)
    )
    settings, warning = settings_at_load(home)
    feeding = {campaign: _keys(given) for campaign, given in (upstream or {}).items()}
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):  # About backfill policies.
        assets = [_define_asset(asset, naming, settings, {} if asset.deps else feeding) for asset in ASSETS]
    name = naming.name(JOB)
    job = dg.define_asset_job(
        name,
        selection=assets,
        executor_def=dg.in_process_executor,
        description="Measure whatever has changed, calibrate, and publish results.duckdb and the report.",
    )
    return dg.Definitions(
        assets=assets,
        asset_checks=[_define_checks(list(own), naming) for _, own in groupby(CHECKS, lambda one: one.asset)],
        jobs=[job],
        schedules=[build_schedule(naming.name("daily_refresh"), name, settings, warning)]
        if settings.schedule
        else [],
        sensors=[
            build_file_sensor(naming.name("files_changed"), name, home, settings),
            build_alert_sensor(naming.name("alert_on_failure"), name, {one.key for one in assets}),
        ],
        resources={naming.resource: warehouse_resource(home)},
    )


def _define_asset(
    asset: Asset, naming: Naming, settings: Settings, feeding: Mapping[str, list[dg.AssetKey]]
) -> dg.AssetsDefinition:
    table = TABLES.get(asset.name)
    described: dict[str, Any] = describe_columns(asset, naming.key) if table else {}
    if feeding:
        names = {campaign: [key.to_user_string() for key in keys] for campaign, keys in feeding.items()}
        described["upstream of each campaign"] = names
    overdue = max(timedelta(hours=settings.freshness_hours), timedelta(minutes=1))

    @dg.asset(
        key=naming.key(asset.name),
        deps=[
            *(naming.key(dep.name) for dep in asset.deps),
            *{key for keys in feeding.values() for key in keys},
        ],
        description=table.description if table else asset.compute.__doc__,
        group_name=naming.name(asset.group),
        code_version=asset.code_version,
        kinds={"html"} if asset.name == "report" else {"duckdb"},
        metadata=described,
        partitions_def=dg.StaticPartitionsDefinition(asset.partitions) if asset.partitions else None,
        backfill_policy=dg.BackfillPolicy.single_run(),
        freshness_policy=dg.FreshnessPolicy.time_window(overdue)
        if asset.name in ("corrected_lift", "results")
        else None,
        required_resource_keys={naming.resource},
    )
    def materialise(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
        chosen = asset.partitions and (context.has_partition_key or context.has_partition_key_range)
        partitions = context.partition_keys if chosen else asset.partitions
        with getattr(context.resources, naming.resource).open(context.op_execution_context) as warehouse:
            step = Step(asset, warehouse, context.run.run_id, context.log, partitions)
            asset.compute(step)
            step.finish()
            for partition, shown in metadata.by_partition(step).items() if chosen else ():
                context.add_asset_metadata(shown, partition_key=partition)
            # In the result, it would be stored with the step's output as well.
            context.add_asset_metadata(metadata.describe(step))
            return dg.MaterializeResult()

    return materialise


def _define_checks(checks: Sequence[AssetCheck], naming: Naming) -> dg.AssetChecksDefinition:
    key = naming.key(checks[0].asset)

    @dg.multi_asset_check(
        name=naming.name(f"check_{checks[0].asset}"),
        specs=[
            dg.AssetCheckSpec(
                one.name,
                asset=key,
                description=one.description,
                additional_deps=list(map(naming.key, one.reads)),
            )
            for one in checks
        ],
        can_subset=True,
        required_resource_keys={naming.resource},
    )
    def evaluate(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        selected = [
            one for one in checks if dg.AssetCheckKey(key, one.name) in context.selected_asset_check_keys
        ]
        with getattr(context.resources, naming.resource).open(context.op_execution_context) as warehouse:
            results = [one.evaluate(warehouse.cache.store, key) for one in selected]
        yield from results

    return evaluate


def _keys(given: Upstream | Iterable[Upstream]) -> list[dg.AssetKey]:
    if isinstance(given, dg.AssetsDefinition):
        return sorted(given.keys)
    if isinstance(given, str):
        return [dg.AssetKey.from_user_string(given)]
    if isinstance(given, dg.AssetKey | dg.AssetSpec):
        return [given if isinstance(given, dg.AssetKey) else given.key]
    return [key for each in given for key in _keys(each)]
