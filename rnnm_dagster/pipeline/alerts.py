"""Telling somebody that a run of our assets failed."""

import json
import os
from collections.abc import Collection
from html import escape
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

import dagster as dg

from rnnm_dagster.errors import RnnmError

ALERT_URL = "RNNM_ALERT_URL"
_TIMEOUT_SECONDS = 20
_RUNS_PER_TICK = 50
_Kind = dg.DagsterEventType
_PLANNED = {_Kind.ASSET_MATERIALIZATION_PLANNED, _Kind.ASSET_CHECK_EVALUATION_PLANNED}


def build_alert_sensor(name: str, job: str, assets: Collection[dg.AssetKey]) -> dg.SensorDefinition:
    status = dg.DefaultSensorStatus.RUNNING if os.environ.get(ALERT_URL) else dg.DefaultSensorStatus.STOPPED

    # Not a run failure sensor, whose cursor passes a run even if its alert could not be posted.
    @dg.sensor(name=name, minimum_interval_seconds=10, default_status=status)
    def alert(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Posts {"text": ...} to the webhook in RNNM_ALERT_URL for each failed run of these assets."""
        instance, cursor = context.instance, context.cursor or ""
        if not cursor.isdigit():
            latest = instance.fetch_run_status_changes(_Kind.RUN_FAILURE, limit=1).records
            context.update_cursor(str(latest[0].storage_id if latest else 0))
            return dg.SkipReason("Watching for runs that fail from now on.")
        unseen = dg.RunStatusChangeRecordsFilter(_Kind.RUN_FAILURE, after_storage_id=int(cursor))
        for record in instance.fetch_run_status_changes(unseen, _RUNS_PER_TICK, ascending=True).records:
            if causes := _causes(instance, record.event_log_entry, assets):
                _post(f"The rnnm-dagster {job} {record.run_id[:8]} failed. {causes}")
            context.update_cursor(str(record.storage_id))
            # A later error would discard this tick's cursor, and so repeat the alert.
            if causes:
                return dg.SkipReason(f"Posted the alert for run {record.run_id[:8]}.")
        return dg.SkipReason("No run of these assets has failed since the last alert.")

    return alert


def _causes(
    instance: dg.DagsterInstance, failure: dg.EventLogEntry, assets: Collection[dg.AssetKey]
) -> str | None:
    """Nothing if no alert is due. Our own messages only: another step's, or a library's, might quote data."""
    ours, causes, others_failed = set(), [], False
    for entry in instance.all_logs(failure.run_id, {*_PLANNED, _Kind.STEP_FAILURE, _Kind.RUN_FAILURE}):
        event = entry.get_dagster_event()
        data: Any = event.event_specific_data
        if event.event_type in _PLANNED:
            if data.asset_key in assets:
                ours.add(event.step_key)
        elif event.event_type == _Kind.RUN_FAILURE:
            if entry.timestamp < failure.timestamp:
                return None  # Both the daemon and the next refresh may report a killed run.
        elif event.step_key not in ours:
            others_failed = True
        elif data.user_failure_data:
            causes.append(data.user_failure_data.description)
    if not ours:
        return None
    unexplained = "Another step of the job failed." if others_failed else "It was killed, or could not run."
    return "\n".join(list(dict.fromkeys(causes))[:10]) or f"{unexplained} See the run in Dagster."


class _NoRedirect(HTTPRedirectHandler):
    """urllib would follow with a GET, which drops the text and succeeds."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def _post(text: str) -> None:
    # Chat tools read <, > and & as markup.
    body = json.dumps({"text": escape(text, quote=False)}).encode()
    try:
        request = Request(os.environ[ALERT_URL], body, {"Content-Type": "application/json"})
        build_opener(_NoRedirect).open(request, timeout=_TIMEOUT_SECONDS).close()
    except (KeyError, ValueError, OSError, HTTPException) as error:
        cause = f"HTTP {error.code}" if isinstance(error, HTTPError) else type(error).__name__
    else:
        return
    # A webhook's address is its password, and some of those errors quote it. Dagster would log a chained one.
    raise RnnmError(f"The alert could not be posted ({cause}), and will be tried again. Check {ALERT_URL}.")
