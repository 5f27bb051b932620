"""One stage for many campaigns: each one's failure is its own, and finished work is saved as it goes."""

import os
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa

from rnnm_dagster.errors import RnnmError
from rnnm_dagster.inputs.wording import HIDDEN
from rnnm_dagster.pipeline.plans import Plan, finished
from rnnm_dagster.pipeline.progress import Progress
from rnnm_dagster.pipeline.session import Session, now
from rnnm_dagster.warehouse.faults import RefreshError, is_disk_full
from rnnm_dagster.warehouse.schema import Table
from rnnm_dagster.warehouse.store import AMONG, typed
from rnnm_dagster.warehouse.tables.operation import CAMPAIGN_STAGES

Rows = Mapping[Table, pd.DataFrame]

# The most finished work that a kill can cost. A commit for each campaign would cost more than small ones do.
SAVE_SECONDS = 2.0


class Batch:
    """Collects a stage's rows, and commits them together with the record that they are finished.

    New rows replace all of their campaign's rows or, given `replacing`, those that agree on these columns.
    """

    def __init__(self, session: Session, stage: str, replacing: Sequence[str] = ()) -> None:
        self.session, self.stage, self.replacing = session, stage, replacing
        self._rows: dict[Table, dict[str, list[pa.Table]]] = {}
        self._records: dict[tuple[str, str], str] = {}
        self._saved = time.monotonic()

    def due(self, plans: Iterable[Plan], stored: bool = True) -> list[Plan]:
        """Those not yet done with their present hash, or whose `stored` file has gone."""
        done, files = finished(self.session.store, self.stage), self.session.vault.names() if stored else ()
        return [
            plan
            for plan in plans
            if done.get(plan.name) != plan.hashes[self.stage] or (stored and done[plan.name] not in files)
        ]

    def run(self, plans: Sequence[Plan], start: Callable[[Plan], Iterable[Rows]], ahead: int = 0) -> None:
        """`start` begins a campaign's work, `ahead` campaigns early, and returns its rows lazily."""
        waiting, started = deque(plans), deque[tuple[Plan, Iterable[Rows]]]()
        try:
            while waiting or started:
                while waiting and len(started) <= ahead:
                    plan = waiting.popleft()
                    with self.isolating(plan.name):
                        started.append((plan, ()))
                        self._announce(
                            started[0][0].name, len(plans) - len(waiting) - len(started), len(plans)
                        )
                        started[-1] = plan, start(plan)
                plan, work = started.popleft()
                with self.isolating(plan.name):
                    for rows in work:
                        self.add(plan, rows)
        finally:
            self.save()
        if plans:
            self._announce(None, len(plans), len(plans))

    def add(self, plan: Plan, rows: Rows, stage: str | None = None) -> None:
        ready = {table: typed(table, frame.assign(campaign=plan.name)) for table, frame in rows.items()}
        for table, values in ready.items():
            self._rows.setdefault(table, {}).setdefault(plan.name, []).append(values)
        stage = stage or self.stage
        self._records[plan.name, stage] = plan.hashes[stage]
        worked_on = self.session.journal.recomputed[stage]
        if worked_on[-1:] != [plan.name]:
            worked_on.append(plan.name)
        if time.monotonic() - self._saved > SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        store, tables, records = self.session.store, self._rows, self._records
        self._rows, self._records = {}, {}
        if records:
            done = pd.DataFrame(
                [(*key, value, now()) for key, value in records.items()], columns=CAMPAIGN_STAGES.names
            )
            with _stopping_the_refresh(), store.transaction():
                for table, rows in tables.items():
                    if not self.replacing:
                        store.delete(table, AMONG, list(rows))
                    together = pa.concat_tables(part for parts in rows.values() for part in parts)
                    store.append(table, together, self.replacing)
                store.append(CAMPAIGN_STAGES, typed(CAMPAIGN_STAGES, done), CAMPAIGN_STAGES.key)
        self._saved = time.monotonic()

    @contextmanager
    def isolating(self, campaign: str) -> Iterator[None]:
        """Record any error as this campaign's failure, unless it would stop every other campaign too."""
        try:
            yield
        except RefreshError:
            raise
        except Exception as error:
            if is_disk_full(error):
                raise
            self.fail(campaign, explain(error))

    def fail(self, campaign: str, reason: str) -> None:
        self.session.log.error("%s failed in %s: %s", campaign, self.stage, reason)
        update = "UPDATE listed_campaigns SET stage = ?, reason = ? WHERE campaign = ?"
        self.session.store.rows(update, self.stage, reason, campaign)

    def _announce(self, campaign: str | None, done: int, total: int) -> None:
        if not self.replacing:
            self.session.journal.tell(Progress(self.stage, campaign, done, total))


def explain(error: Exception) -> str:
    """Only our own messages are passed on: a library's might quote a customer's row or a password."""
    if isinstance(error, RnnmError):
        return str(error) + (" `rnnm validate` shows what is hidden." if HIDDEN in str(error) else "")
    if isinstance(error, MemoryError):
        return (
            "There was not enough memory. Close other programs, or use fewer covariates or a larger machine."
        )
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if "rnnm_dagster" in Path(frame.filename).parts]
    shown = [frame for frame in frames if frame in ours[-3:] or frame in frames[-2:]]
    places = ", ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in shown)
    if isinstance(error, OSError) and error.errno:
        places = f"{os.strerror(error.errno)}; {places}"
    advice = "Run `rnnm validate`; if it finds nothing, report this as a bug."
    return f"Unexpected {type(error).__name__} ({places}). {advice}"


@contextmanager
def _stopping_the_refresh() -> Iterator[None]:
    """A failed commit holds several campaigns' rows, so it must not be put down to the one in hand."""
    try:
        yield
    except Exception as error:
        raise RefreshError(f"The warehouse could not be written. {explain(error)}") from error
