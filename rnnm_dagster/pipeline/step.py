"""What an asset's function is given: the assets that it declares, and the ways to fill its own table."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import pandas as pd

from rnnm_dagster.config.settings import Settings
from rnnm_dagster.pipeline.asset import Asset
from rnnm_dagster.pipeline.progress import Progress
from rnnm_dagster.pipeline.resources import Warehouse
from rnnm_dagster.pipeline.side_by_side import SMALL_BYTES
from rnnm_dagster.pipeline.workers import KILLED, Call, Failed, InProcess, Workers
from rnnm_dagster.warehouse.cache import PORTFOLIO, AssetState, Rows, digest
from rnnm_dagster.warehouse.faults import RefreshError
from rnnm_dagster.warehouse.schema import Table


class Job(NamedTuple):
    """`here` keeps a call in this process. `forecast` says how many seconds the campaign's work will take.

    size: the bytes of the campaign's file, where that is known.
    """

    campaign: str
    call: Call
    here: bool = False
    forecast: Call | None = None
    size: int | None = None

    @property
    def small(self) -> bool:
        return not self.here and self.size is not None and self.size <= SMALL_BYTES


@dataclass
class Step:
    """The asset's table changes only in `finish`, and all at once."""

    asset: Asset
    warehouse: Warehouse
    run_id: str
    log: logging.Logger
    partitions: Sequence[str] = ()
    keys: dict[str, str] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    recomputed: list[str] | None = None

    def __post_init__(self) -> None:
        self.home, self.cache = self.warehouse.home, self.warehouse.cache
        self.previous = self.cache.state(self.asset.name)
        # A mixture of results from older and newer data would look like any other.
        for ancestor in self.asset.ancestors:
            basis = self.cache.state(ancestor.name).basis
            if basis != self._basis(ancestor) and (basis or not ancestor.optional):
                raise RefreshError(
                    f"{ancestor.name} is missing or out of date. Materialise it first, or refresh everything."
                )

    def finish(self) -> None:
        state = AssetState(self.keys, self.failures, self.facts, self._basis(self.asset))
        self.cache.show(self.asset.name, state)
        if self.recomputed is not None:
            self.warehouse.result.recomputed[self.asset.name] = self.recomputed

    @cached_property
    def settings(self) -> Settings:
        """As they were when the campaigns were read, whatever has been edited since."""
        return Settings(**self.cache.state("raw_campaigns").facts["settings"])

    @property
    def workers(self) -> Workers:
        return self.warehouse.workers(self.settings.dask_address)

    def state(self, dep: Asset) -> AssetState:
        return self.cache.state(self._declared(dep).name)

    def read(self, dep: Asset) -> pd.DataFrame:
        """A declared asset's table, as that asset last left it."""
        table = self._declared(dep).table
        if table.scope != "portfolio":
            return self.cache.store.read(table)
        # Five assets read the draws, and there are 4,000 of them for each campaign and outcome.
        held, shown = self.warehouse.tables, (table.name, self.state(dep).keys.get(PORTFOLIO))
        if shown not in held:
            held[shown] = self.cache.store.read(table)
        return held[shown].copy()

    def last_good(self, dep: Asset, table: Table | None = None) -> pd.DataFrame:
        """Its rows, or those of a by-product, from each campaign's last complete set."""
        self._declared(dep)
        return self.cache.store.read(table or dep.table, settled=True)

    def take_from(self, dep: Asset) -> None:
        """Show the rows that `dep` computed for this table along with its own."""
        self.keys = dict(self.state(dep).keys)
        if self.keys != self.previous.keys and self.asset.table.scope == "campaign":
            self.recomputed = [name for name, key in self.keys.items() if self.previous.keys.get(name) != key]
        elif self.keys != self.previous.keys:
            self.recomputed = self._changed()

    def derive(self, function: Callable[..., pd.DataFrame | Rows], *inputs: Any) -> None:
        """The table is `function(*inputs)`, which is called only if the cache lacks that result.

        An input that is an asset stands for its table.
        """
        known = [self.state(value).fingerprint if isinstance(value, Asset) else value for value in inputs]
        key = self.keys[PORTFOLIO] = self.key_for(*known)
        if key not in self.cache.entries:
            self.warehouse.tell(Progress(self.asset.name))
            self.put(key, function(*(self.read(one) if isinstance(one, Asset) else one for one in inputs)))
            self.cache.save()
            self.recomputed = self._changed()

    def each_campaign(
        self,
        task: Callable[..., pd.DataFrame | Rows],
        *deps: Asset,
        settings: Mapping[str, Any] | None = None,
        stores: bool = True,
    ) -> None:
        """For each campaign that has come through `deps`, the rows are `task(key, *their keys, files)`.

        settings: one more argument, for the campaigns that are wanted.
        stores: the task also puts a file under `key`.
        """
        files, jobs = self.cache.files.names(), []
        for name, inputs in self.campaigns(*deps).items():
            if settings is not None and name not in settings:
                continue
            arguments = inputs if settings is None else (*inputs, settings[name])
            key = self.keys[name] = self.key_for(*arguments)
            if key not in self.cache.entries or (stores and key not in files):
                jobs.append(Job(name, partial(task, key, *arguments), size=self.size_of(name)))
        for job, rows in self.run(jobs):
            self.put(self.keys[job.campaign], rows, job.campaign)

    def campaigns(self, *deps: Asset) -> dict[str, tuple[str, ...]]:
        """The campaigns that have a result in all these assets, with its key in each."""
        keys = [self.state(dep).keys for dep in deps]
        return {name: tuple(of[name] for of in keys) for name in keys[0] if all(name in of for of in keys)}

    def size_of(self, campaign: str) -> int | None:
        """The bytes of its stored customers."""
        return self.cache.files.size(self.cache.state("raw_campaigns").keys[campaign])

    def key_for(self, *inputs: Any) -> str:
        return self.asset.key_for(*inputs)

    def put(self, key: str, rows: pd.DataFrame | Rows, campaign: str | None = None) -> None:
        tables = {self.asset.table: rows} if isinstance(rows, pd.DataFrame) else rows
        if campaign is not None:
            self.recomputed = self.recomputed or []
            if self.recomputed[-1:] != [campaign]:
                self.recomputed.append(campaign)
        self.cache.put(key, tables, **({} if campaign is None else {"campaign": campaign}))

    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Any]]:
        """The results of the jobs that succeed. One that fails fails its campaign, and no other."""
        marker = self.warehouse.busy_marker(self.asset.name)
        if not all(job.here for job in jobs):
            marker.touch()
        try:
            for done, (job, wait) in enumerate(self._submit(jobs)):
                if job.campaign in self.failures:
                    continue
                self.warehouse.tell(
                    Progress(self.asset.name, job.campaign, done, len(jobs), self._seconds(job))
                )
                if isinstance(result := wait(), Failed):
                    self.fail(job.campaign, result.reason)
                else:
                    yield job, result
        finally:
            if KILLED.reason not in self.failures.values():
                marker.unlink(missing_ok=True)
            self.cache.save()
        if jobs:
            self.warehouse.tell(Progress(self.asset.name, None, len(jobs), len(jobs)))

    def fail(self, campaign: str, reason: str) -> None:
        self.log.error("%s failed in %s: %s", campaign, self.asset.name, reason)
        self.keys.pop(campaign, None)
        self.failures[campaign] = reason

    def _submit(self, jobs: Sequence[Job]) -> list[tuple[Job, Callable[[], Any]]]:
        """Each job, with what waits for its result. Small ones come first if they run side by side."""
        small, together, here = [job for job in jobs if job.small], [], InProcess(self.cache.files)
        pool = self.warehouse.side_by_side
        if small and isinstance(self.workers, InProcess) and pool.takes([job.size or 0 for job in small]):
            waits = pool.submit_all([job.call for job in small], self.warehouse.has_compiled)
            together = [(job._replace(forecast=None), wait) for job, wait in zip(small, waits, strict=True)]
            jobs = [job for job in jobs if not job.small]
        return together + [(job, (here if job.here else self.workers).submit(job.call)) for job in jobs]

    def _seconds(self, job: Job) -> float | None:
        """A trial in this process says nothing about a cluster, and must not get the process killed again."""
        if not job.forecast or not isinstance(workers := self.workers, InProcess):
            return None
        return None if isinstance(seconds := workers.submit(job.forecast)(), Failed) else seconds

    def _declared(self, dep: Asset) -> Asset:
        if dep not in self.asset.deps:
            raise LookupError(f"{self.asset.name} reads {dep.name}, and must list it in deps.")
        return dep

    def _basis(self, asset: Asset) -> str:
        return digest(asset.code_version, [self.cache.state(dep.name).fingerprint for dep in asset.deps])

    def _changed(self) -> list[str]:
        """The campaigns whose rows differ between the portfolio's earlier result and its new one."""
        table = self.asset.table
        if "campaign" not in table.names:
            return []
        rows = f"SELECT {table.selection} FROM cache.{table.name} WHERE cache_key = ?"
        query = f"SELECT DISTINCT campaign FROM ({rows} EXCEPT {rows}) ORDER BY 1"
        keys = self.keys[PORTFOLIO], self.previous.keys.get(PORTFOLIO)
        return [name for (name,) in self.cache.store.rows(query, *keys)]
