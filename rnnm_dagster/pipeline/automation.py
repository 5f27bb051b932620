"""What starts a refresh without being asked, and what tells somebody when one fails."""

import json
import os
from html import escape
from http.client import HTTPException
from typing import Any
from urllib.request import Request, urlopen

import dagster as dg

from rnnm_dagster.config.settings import Settings
from rnnm_dagster.errors import RnnmError
from rnnm_dagster.home import Home
from rnnm_dagster.pipeline.ingestion import home_stamp
from rnnm_dagster.pipeline.partitions import PARTITIONS

ALL_PARTITIONS = {
    "dagster/asset_partition_range_start": PARTITIONS[0],
    "dagster/asset_partition_range_end": PARTITIONS[-1],
}
ALERT_URL = "RNNM_ALERT_URL"


def build_schedule(name: str, job: str, cron: str, timezone: str) -> dg.ScheduleDefinition:
    return dg.ScheduleDefinition(
        name=name,
        job_name=job,
        cron_schedule=cron,
        execution_timezone=timezone,
        execution_fn=lambda _: dg.RunRequest(tags=ALL_PARTITIONS),
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description="Refreshes whatever has changed, and publishes.",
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


def build_alert_sensor(name: str, job: str) -> dg.SensorDefinition:
    status = dg.DefaultSensorStatus.RUNNING if os.environ.get(ALERT_URL) else dg.DefaultSensorStatus.STOPPED

    @dg.run_failure_sensor(name=name, default_status=status, monitor_all_code_locations=True)
    def alert(context: dg.RunFailureSensorContext) -> None:
        """Posts {"text": ...} to the webhook in RNNM_ALERT_URL when a run of the job fails."""
        if context.dagster_run.job_name == job:
            post_alert(failure_text(context.instance, context.dagster_run.run_id))

    return alert


def failure_text(instance: dg.DagsterInstance, run_id: str) -> str:
    """Our own messages only: a library's might quote data."""
    causes = []
    kinds = {dg.DagsterEventType.STEP_FAILURE}
    for entry in instance.all_logs(run_id, of_type=kinds):
        data: Any = entry.get_dagster_event().event_specific_data
        if failure := getattr(data, "user_failure_data", None):
            causes.append(failure.description)
    lines = [f"The rnnm-dagster refresh {run_id[:8]} failed.", *(causes[:10] or ["See the run in Dagster."])]
    # Chat tools read <, > and & as markup.
    return escape("\n".join(lines), quote=False)


def post_alert(text: str) -> None:
    try:
        body = json.dumps({"text": text}).encode()
        urlopen(
            Request(os.environ[ALERT_URL], body, {"Content-Type": "application/json"}), timeout=20
        ).close()
    except (KeyError, ValueError, OSError, HTTPException) as error:
        # A webhook's address is its password, and some of these errors quote it.
        raise RnnmError(
            f"The alert could not be posted ({type(error).__name__}). Check {ALERT_URL}."
        ) from None
