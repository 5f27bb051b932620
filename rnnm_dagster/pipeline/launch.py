"""Running the one job in this process, as `rnnm refresh` does."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import dagster as dg

from rnnm_dagster.errors import RnnmError
from rnnm_dagster.home import Home
from rnnm_dagster.inputs.config import load_config
from rnnm_dagster.inputs.wording import showing_values
from rnnm_dagster.pipeline.assets import Naming
from rnnm_dagster.pipeline.automation import ALL_PARTITIONS
from rnnm_dagster.pipeline.batch import explain
from rnnm_dagster.pipeline.factory import JOB, build_definitions
from rnnm_dagster.pipeline.instance import open_instance
from rnnm_dagster.pipeline.progress import Listener
from rnnm_dagster.pipeline.resource import warehouse_resource
from rnnm_dagster.pipeline.session import Journal
from rnnm_dagster.warehouse.faults import explaining_full_disk

# The caller reports what happened. The full log is on the run, in the UI.
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass(frozen=True)
class Outcome:
    """How a refresh went.

    published: results.duckdb now shows this refresh, which it does even when some campaigns failed.
    error: why the run stopped. failed: the campaigns that failed, with the reasons.
    problems: what else needs attention, such as lift tests that cannot be read.
    recomputed: for each asset that had work to do, the campaigns that it worked on.
    """

    published: bool = False
    error: str | None = None
    failed: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    recomputed: dict[str, list[str]] = field(default_factory=dict)

    @property
    def success(self) -> bool:
        return self.published and not (self.error or self.failed or self.problems)


@showing_values(False)
def refresh(home: Home, *, progress: Listener | None = None) -> Outcome:
    """Run the job that the schedule and the UI run, on the home's Dagster instance."""
    journal = Journal(progress)
    try:
        if not home.config.exists():
            # Says so, before a mistyped --home gets a warehouse.
            load_config(home)
        with _collecting_less_often(), explaining_full_disk(home.output), open_instance(home) as instance:
            result = (
                build_definitions(home)
                .resolve_job_def(JOB)
                .execute_in_process(
                    run_config=_QUIET,
                    instance=instance,
                    tags=ALL_PARTITIONS,
                    resources={Naming().resource: warehouse_resource(home, journal)},
                    raise_on_error=False,
                )
            )
        error = journal.error or _unexpected(result, journal)
    except RnnmError as failure:
        error = journal.error or str(failure)
    except PermissionError as failure:
        error = f"{failure.filename} cannot be written. Refresh as the user who owns {home.output}."
    except Exception as failure:
        error = journal.error or explain(failure)
    return Outcome(journal.published, error, journal.failed, journal.problems, dict(journal.recomputed))


@contextmanager
def _collecting_less_often() -> Iterator[None]:
    """Dagster makes many small objects. At the usual rate, collecting them slows a quiet refresh markedly."""
    usual = gc.get_threshold()
    gc.set_threshold(50_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _unexpected(result: dg.ExecuteInProcessResult, journal: Journal) -> str | None:
    if result.success or journal.failed or journal.problems:
        return None
    for event in result.get_step_failure_events():
        cause = event.step_failure_data.error_display_string.strip().splitlines()
        if dg.DagsterExecutionInterruptedError.__name__ in cause[0]:
            raise KeyboardInterrupt  # Dagster has recorded it, and the caller still has to stop.
        root = event.step_failure_data.error
        while root and root.cause:
            root = root.cause
        place = root.stack[-1].strip().splitlines()[0] if root and root.stack else "place unknown"
        return (
            f"{event.step_key} failed with {root.cls_name if root else 'an error'} ({place}). "
            f"Run {result.run_id[:8]} in `rnnm ui` has the details."
        )
    return f"The refresh was interrupted. Run {result.run_id[:8]} in `rnnm ui` has the details."
