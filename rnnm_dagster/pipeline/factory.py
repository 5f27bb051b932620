"""One call that gives a Dagster project everything that we define."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path

import dagster as dg

from rnnm_dagster.errors import InputError
from rnnm_dagster.home import Home
from rnnm_dagster.inputs.config import read_config
from rnnm_dagster.inputs.settings import Settings
from rnnm_dagster.pipeline.assets import Naming, build_assets, build_final_check
from rnnm_dagster.pipeline.automation import build_alert_sensor, build_file_sensor, build_schedule
from rnnm_dagster.pipeline.resource import warehouse_resource

JOB = "refresh"

Upstream = str | dg.AssetKey | dg.AssetSpec | dg.AssetsDefinition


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
    settings = _settings(home)
    freshness = dg.FreshnessPolicy.time_window(
        fail_window=max(timedelta(hours=settings.freshness_hours), timedelta(minutes=1))
    )
    assets = build_assets(naming, {name: _keys(given) for name, given in (upstream or {}).items()}, freshness)
    name = naming.name(JOB)
    job = dg.define_asset_job(
        name,
        selection=assets,
        executor_def=dg.in_process_executor,
        description="Measure whatever has changed, calibrate, and publish results.duckdb and the report.",
    )
    cron = settings.schedule
    return dg.Definitions(
        assets=assets,
        asset_checks=[build_final_check(naming)],
        jobs=[job],
        schedules=[build_schedule(naming.name("daily_refresh"), name, cron, settings.timezone)]
        if cron
        else [],
        sensors=[
            build_file_sensor(naming.name("files_changed"), name, home, settings),
            build_alert_sensor(naming.name("alert_on_failure"), name),
        ],
        resources={naming.resource: warehouse_resource(home)},
    )


def _settings(home: Home) -> Settings:
    """The UI must load whatever state campaigns.yaml is in. The next run says what is wrong with it."""
    try:
        return read_config(home)[0].settings
    except InputError:
        return Settings.model_validate({})


def _keys(given: Upstream | Iterable[Upstream]) -> list[dg.AssetKey]:
    if isinstance(given, dg.AssetsDefinition):
        return sorted(given.keys)
    if isinstance(given, str):
        return [dg.AssetKey.from_user_string(given)]
    if isinstance(given, dg.AssetKey | dg.AssetSpec):
        return [given if isinstance(given, dg.AssetKey) else given.key]
    return [key for each in given for key in _keys(each)]
