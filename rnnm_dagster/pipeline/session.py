"""What the assets of one run share."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from rnnm_dagster.home import Home
from rnnm_dagster.inputs.settings import Settings
from rnnm_dagster.inputs.wording import listing
from rnnm_dagster.pipeline.plans import Plan, finished, healthy_plans
from rnnm_dagster.pipeline.progress import Listener, Progress
from rnnm_dagster.pipeline.workers import Local, Workers
from rnnm_dagster.warehouse.faults import RefreshError
from rnnm_dagster.warehouse.format import LAST_GOOD
from rnnm_dagster.warehouse.store import Store
from rnnm_dagster.warehouse.vault import Vault


@dataclass
class Journal:
    """What a run tells its caller. `recomputed` lists, for each asset, the campaigns it worked on."""

    listener: Listener | None = None
    recomputed: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    failed: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    published: bool = False
    error: str | None = None

    def tell(self, progress: Progress) -> None:
        if self.listener:
            self.listener(progress)


@dataclass
class Session:
    """Whatever one asset needs of another is in the warehouse, so assets may as well run in separate runs."""

    home: Home
    run_id: str
    store: Store
    vault: Vault
    journal: Journal
    log: logging.Logger
    shared: dict[str, Any] = field(default_factory=dict)
    _workers: Workers | None = None

    def close(self) -> None:
        if self._workers:
            self._workers.close()

    def fact(self, name: str) -> Any:
        rows = self.store.rows("SELECT value FROM facts WHERE name = ?", name)
        return json.loads(rows[0][0]) if rows else None

    def note(self, name: str, value: Any) -> None:
        if self.store.rows("UPDATE facts SET value = ? WHERE name = ?", json.dumps(value), name) == [(0,)]:
            self.store.rows("INSERT INTO facts VALUES (?, ?)", name, json.dumps(value))

    @property
    def settings(self) -> Settings:
        """As they were when the campaigns were read, whatever has been edited since."""
        settings = self.fact("settings")
        if settings is None:
            raise out_of_date("raw_campaigns")
        return Settings(**settings)

    @property
    def workers(self) -> Workers:
        """Connects on first use, so a refresh with nothing to compute needs no cluster."""
        if self._workers is None:
            if address := self.settings.dask_address:
                from rnnm_dagster.pipeline.cluster import Cluster

                self._workers = Cluster(address, self.vault)
            else:
                self._workers = Local(self.vault)
        return self._workers

    def plans(self, after: str) -> list[Plan]:
        """The healthy campaigns, provided that the stage `after` is up to date for them all."""
        if self.fact("settings") is None:
            raise out_of_date("raw_campaigns")
        plans, done = healthy_plans(self.store), finished(self.store, after)
        if behind := [plan.name for plan in plans if done.get(plan.name) != plan.hashes[after]]:
            raise out_of_date(after, behind)
        return plans

    def discard_unused_files(self) -> None:
        used = (
            f"SELECT input_hash FROM campaign_stages UNION SELECT input_hash FROM {LAST_GOOD}.campaign_stages"
        )
        self.vault.keep_only({name for (name,) in self.store.rows(used)})


def out_of_date(asset: str, campaigns: Iterable[str] = ()) -> RefreshError:
    which = f" for {listing(list(campaigns))}" if campaigns else ""
    return RefreshError(
        f"{asset} is missing or out of date{which}. Materialise it first, or refresh everything."
    )


def now() -> datetime:
    """In UTC, without a zone, as the tables keep it."""
    return datetime.now(UTC).replace(tzinfo=None)
