"""The warehouse as a Dagster resource: what the assets of one run share."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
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


class Warehouse:
    """Opened by a run's first asset, so that a fault shows on a step, and held until the run ends."""

    cache: Cache
    side_by_side: SideBySide

    def __init__(self, home: Home, result: RefreshResult, listener: Listener | None, held: ExitStack) -> None:
        self.home, self.result, self.tell = home, result, listener or (lambda _: None)
        self._held, self._is_open, self._after_kill = held, False, False
        self._workers: Workers | None = None
        # The portfolio's tables that this run has read, by name and cache key.
        self.tables: dict[tuple[str, str | None], pd.DataFrame] = {}

    @contextmanager
    def open(self, context: dg.OpExecutionContext) -> Iterator["Warehouse"]:
        """An error fails the step in our own words: Dagster would log a library's, which may quote data."""
        try:
            with explaining_full_disk(self.home.output):
                if not self._is_open:
                    self._open(context)
                yield self
        except Exception as error:
            if not isinstance(error, UncleanRefreshError):
                self.result.error = self.result.error or explain(error)
            raise dg.Failure(explain(error), allow_retries=not isinstance(error, RnnmError)) from None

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


def warehouse_resource(
    home: Home, result: RefreshResult | None = None, listener: Listener | None = None
) -> dg.ResourceDefinition:
    @dg.resource(description=f"The DuckDB warehouse in {home.output}. One run has it at a time.")
    def warehouse() -> Iterator[Warehouse]:
        with ExitStack() as held:
            yield Warehouse(home, result or RefreshResult(), listener, held)

    return warehouse
