"""Running the one job in this process, as `rnnm refresh` does."""

from collections.abc import Callable

import dagster as dg

from rnnm_dagster.config.schema import load_config
from rnnm_dagster.home import Home
from rnnm_dagster.messages import showing_values
from rnnm_dagster.pipeline.automation import ALL_PARTITIONS
from rnnm_dagster.pipeline.factory import JOB, Naming, build_definitions
from rnnm_dagster.pipeline.instance import open_instance
from rnnm_dagster.pipeline.progress import Listener, RefreshResult
from rnnm_dagster.pipeline.resources import Caller, warehouse_resource
from rnnm_dagster.warehouse.faults import explain, explaining_full_disk

# The caller reports what happened. The full log is on the run, in the UI.
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@showing_values(False)
def refresh(
    home: Home, *, progress: Listener | None = None, say: Callable[[str], object] | None = None
) -> RefreshResult:
    """Run the job that the schedule and the UI run, on the home's Dagster instance."""
    result = RefreshResult()
    try:
        if not home.config.exists():
            # Says so, before a mistyped --home gets a warehouse.
            load_config(home)
        with explaining_full_disk(home.output), open_instance(home) as instance:
            run = (
                build_definitions(home)
                .resolve_job_def(JOB)
                .execute_in_process(
                    run_config=_QUIET,
                    instance=instance,
                    tags=ALL_PARTITIONS,
                    resources={Naming().resource: warehouse_resource(home, Caller(result, progress, say))},
                    raise_on_error=False,
                )
            )
        if not (run.success or result.error or result.failed or result.problems):
            result.error = _unexpected(run)
    except PermissionError as failure:
        result.error = f"{failure.filename} cannot be written. Refresh as the user who owns {home.output}."
    except Exception as failure:
        result.error = result.error or explain(failure)
    return result


def _unexpected(run: dg.ExecuteInProcessResult) -> str:
    details = f"Run {run.run_id[:8]} in `rnnm ui` has the details."
    for event in run.get_step_failure_events():
        root = event.step_failure_data.error
        if root and root.cls_name == dg.DagsterExecutionInterruptedError.__name__:
            raise KeyboardInterrupt  # Dagster has recorded it, and the caller still has to stop.
        while root and root.cause:
            root = root.cause
        place = root.stack[-1].strip().splitlines()[0] if root and root.stack else "place unknown"
        return f"{event.step_key} failed with {root.cls_name if root else 'an error'} ({place}). {details}"
    return f"The refresh was interrupted. {details}"
