"""The warehouse as a Dagster resource: what the assets of one run share."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dagster as dg
import pandas as pd

from rnnm_dagster.errors import RnnmError
from rnnm_dagster.home import Home
from rnnm_dagster.pipeline.instance import close_killed_runs, forget_old_runs
from rnnm_dagster.pipeline.progress import Listener, Progress, RefreshResult
from rnnm_dagster.pipeline.run_lock import run_lock
from rnnm_dagster.pipeline.side_by_side import SideBySide
from rnnm_dagster.pipeline.workers import Call, ChildProcess, InProcess, Workers, succeeded
from rnnm_dagster.warehouse.cache import Cache
from rnnm_dagster.warehouse.faults import UncleanRefreshError, explain, explaining_full_disk

# Numba is slow to import, so it is left alone until one of these has work to do.
_WITH_KERNELS = {
    *("log_campaigns", "encoded_covariates", "matching_scores", "projection_att", "median_att"),
    *("segment_estimates", "lift_curve", "experiments", "error_sketches", "bias_posterior"),
}


@dataclass
class Caller:
    """Whoever started the run in this process. A run from the UI or the schedule has nobody."""

    result: RefreshResult = field(default_factory=RefreshResult)
    progress: Listener | None = None
    say: Callable[[str], object] | None = None  # told if kernels have to be compiled


class Warehouse:
    """Opened by a run's first asset, so that a fault shows on a step, and held until the run ends."""

    cache: Cache
    side_by_side: SideBySide
    _log: logging.Logger  # of the step in hand

    def __init__(self, home: Home, caller: Caller, held: ExitStack) -> None:
        self.home, self.result, self._caller = home, caller.result, caller
        self._held, self._is_open, self._after_kill = held, False, False
        self._watches_kernels = self.has_compiled = False
        self._workers: Workers | None = None
        # The portfolio's tables that this run has read, by name and cache key.
        self.tables: dict[tuple[str, str | None], pd.DataFrame] = {}

    @contextmanager
    def open(self, context: dg.OpExecutionContext) -> Iterator["Warehouse"]:
        """An error fails the step in our own words: Dagster would log a library's, which may quote data."""
        self._log = context.log
        try:
            with explaining_full_disk(self.home.output):
                if not self._is_open:
                    self._open(context)
                yield self
        except Exception as error:
            if not isinstance(error, UncleanRefreshError):
                self.result.error = self.result.error or explain(error)
            raise dg.Failure(explain(error), allow_retries=not isinstance(error, RnnmError)) from None

    def tell(self, event: Progress) -> None:
        if event.stage in _WITH_KERNELS and not self._watches_kernels:
            from rnnm_dagster.compiling import announcing_compilation

            self._held.enter_context(announcing_compilation(self._on_compiling))
            self._watches_kernels = True
        if self._caller.progress:
            self._caller.progress(event)

    def workers(self, dask_address: str | None) -> Workers:
        """Connects on first use, so a refresh with nothing to compute needs no cluster."""
        if self._workers is None:
            if dask_address:
                from rnnm_dagster.pipeline.cluster import Cluster

                self._workers = Cluster(dask_address, self.home.customers)
            else:
                self._workers = (ChildProcess if self._after_kill else InProcess)(self.cache.files)
            self._held.callback(self._workers.close)
        return self._workers

    def share_out(self, calls: Sequence[Call]) -> list[Any]:
        """The results of work for all campaigns. It starts no helpers, but uses those that are running."""
        if self.side_by_side.started:
            waits = self.side_by_side.submit_all(calls)
        elif self._workers and self._workers.remote:
            waits = [self._workers.submit(call) for call in calls]
        else:
            return [call(self.cache.files) for call in calls]
        return [succeeded(wait()) for wait in waits]

    def busy_marker(self, asset: str) -> Path:
        """Outlives the asset's work only if that got a process killed, perhaps by filling the memory."""
        return self.home.output / "locks" / f"{asset}.busy"

    def _on_compiling(self, notice: str) -> None:
        self.has_compiled = True
        self._log.info(notice)
        if self._caller.say:
            self._caller.say(notice)

    def _open(self, context: dg.OpExecutionContext) -> None:
        def on_wait() -> None:
            context.log.info("Waiting for another refresh to finish.")
            self.tell(Progress("waiting"))

        locks = self.home.output / "locks"
        with ExitStack() as opening:
            killed = opening.enter_context(run_lock(locks, context.run.run_id, on_wait))
            close_killed_runs(context.instance, killed)
            self.cache = Cache(self.home)
            opening.callback(self.cache.store.close)
            self.side_by_side = SideBySide(self.cache.files)
            opening.callback(self.side_by_side.close)
            forget_old_runs(context.instance, self.home)
            self._held.enter_context(opening.pop_all())
        self._is_open, self._after_kill = True, any(locks.glob("*.busy"))


def warehouse_resource(home: Home, caller: Caller | None = None) -> dg.ResourceDefinition:
    @dg.resource(description=f"The DuckDB warehouse in {home.output}. One run has it at a time.")
    def warehouse() -> Iterator[Warehouse]:
        with ExitStack() as held:
            yield Warehouse(home, caller or Caller(), held)

    return warehouse
