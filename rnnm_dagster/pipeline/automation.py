"""What starts a refresh without being asked."""

import json
import os
from contextlib import suppress
from pathlib import Path

import dagster as dg

from rnnm_dagster.config.schema import read_config
from rnnm_dagster.config.settings import Settings
from rnnm_dagster.errors import InputError
from rnnm_dagster.home import Home
from rnnm_dagster.pipeline.ingestion import home_stamp
from rnnm_dagster.pipeline.partitions import PARTITIONS

ALL_PARTITIONS = {
    "dagster/asset_partition_range_start": PARTITIONS[0],
    "dagster/asset_partition_range_end": PARTITIONS[-1],
}
_AT_LOAD = {"schedule", "timezone", "sensor", "freshness_hours"}


def settings_at_load(home: Home) -> tuple[Settings, str | None]:
    """The settings that definitions are built from, and a warning if campaigns.yaml could not give them all.

    The UI must load whatever state the file is in, and a slip in it must not move the schedule.
    """
    saved, given = home.output / "schedule.json", {}
    with suppress(InputError):
        config, document = read_config(home)
        given = config.settings.model_dump(include=_AT_LOAD, exclude_unset=True)
        document.problems.stop_if_any()
        with suppress(OSError):  # Whoever loads the definitions may not be able to write to the home.
            _save(saved, json.dumps(given))
        return config.settings, None
    try:
        last, origin = json.loads(saved.read_bytes()), "its last good values"
    except (OSError, ValueError):
        last, origin = {}, "the defaults"
    warning = f"campaigns.yaml has errors, so the schedule falls back on {origin}. Runs will say why."
    return Settings.model_validate(last | given), warning


def _save(path: Path, text: str) -> None:
    if not path.exists() or path.read_bytes() != text.encode():
        path.parent.mkdir(exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)


def build_schedule(name: str, job: str, settings: Settings, warning: str | None) -> dg.ScheduleDefinition:
    return dg.ScheduleDefinition(
        name=name,
        job_name=job,
        cron_schedule=settings.schedule,
        execution_timezone=settings.timezone,
        execution_fn=lambda _: dg.RunRequest(tags=ALL_PARTITIONS),
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description=warning or "Refreshes whatever has changed, and publishes.",
    )


def build_file_sensor(name: str, job: str, home: Home, settings: Settings) -> dg.SensorDefinition:
    status = dg.DefaultSensorStatus.RUNNING if settings.sensor else dg.DefaultSensorStatus.STOPPED

    @dg.sensor(name=name, job_name=job, minimum_interval_seconds=30, default_status=status)
    def files_changed(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Refreshes when campaigns.yaml or one of its files has changed, and then been still for a tick."""
        state = home_stamp(home)
        seen, refreshed = json.loads(context.cursor or "[null, null]")
        settled = state == seen and state != refreshed
        context.update_cursor(json.dumps([state, state if settled else refreshed]))
        if settled:
            return dg.RunRequest(tags=ALL_PARTITIONS)
        return dg.SkipReason(
            "Nothing has changed." if state == refreshed else "Files may still be being written."
        )

    return files_changed
