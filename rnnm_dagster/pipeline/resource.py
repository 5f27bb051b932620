"""The warehouse as a Dagster resource."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import dagster as dg

from rnnm_dagster.errors import RnnmError
from rnnm_dagster.home import Home
from rnnm_dagster.pipeline.batch import explain
from rnnm_dagster.pipeline.instance import close_killed_runs, forget_old_runs
from rnnm_dagster.pipeline.progress import Progress
from rnnm_dagster.pipeline.session import Journal, Session
from rnnm_dagster.pipeline.turns import take_turn
from rnnm_dagster.warehouse.faults import explaining_full_disk
from rnnm_dagster.warehouse.store import Store
from rnnm_dagster.warehouse.vault import Vault


class Warehouse:
    """Opened by a run's first asset, so that a fault shows on a step, and held until the run ends."""

    def __init__(self, home: Home, journal: Journal, held: ExitStack) -> None:
        self._home, self._journal, self._held = home, journal, held
        self._session: Session | None = None

    @contextmanager
    def session(self, context: dg.OpExecutionContext) -> Iterator[Session]:
        """An error fails the step in our own words: Dagster would log a library's, which may quote data."""
        try:
            with explaining_full_disk(self._home.output):
                self._session = self._session or self._open(context)
                yield self._session
        except Exception as error:
            self._journal.error = self._journal.error or explain(error)
            raise dg.Failure(explain(error), allow_retries=not isinstance(error, RnnmError)) from None

    def _open(self, context: dg.OpExecutionContext) -> Session:
        home, run_id = self._home, context.run.run_id

        def on_wait() -> None:
            context.log.info("Waiting for another refresh to finish.")
            self._journal.tell(Progress("waiting"))

        with ExitStack() as opening:
            close_killed_runs(
                context.instance, opening.enter_context(take_turn(home.output / "turns", run_id, on_wait))
            )
            store = Store(home.warehouse)
            opening.callback(store.close)
            session = Session(home, run_id, store, Vault(home), self._journal, context.log)
            opening.callback(session.close)
            forget_old_runs(context.instance, home)
            self._held.enter_context(opening.pop_all())
        return session


def warehouse_resource(home: Home, journal: Journal | None = None) -> dg.ResourceDefinition:
    @dg.resource(description=f"The DuckDB warehouse in {home.output}. One run has it at a time.")
    def warehouse() -> Iterator[Warehouse]:
        with ExitStack() as held:
            yield Warehouse(home, journal or Journal(), held)

    return warehouse
