"""The one cache. A result is stored once, under the hash of its inputs and its stage's version.

What an asset shows is only a set of keys, so a result can be taken up or left behind without being copied.
"""

import hashlib
import json
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow as pa

from rnnm_dagster.home import Home
from rnnm_dagster.warehouse.artifact_store import ArtifactStore
from rnnm_dagster.warehouse.schema import Table
from rnnm_dagster.warehouse.store import Store, typed
from rnnm_dagster.warehouse.tables.bookkeeping import ASSET_KEYS, CACHE_ENTRIES
from rnnm_dagster.warehouse.tables.catalogue import CACHED

Rows = Mapping[Table, pd.DataFrame]

# In place of a campaign's name, for a result that is about all of them.
PORTFOLIO = ""
# Among an asset's facts: the keys of results that it does not show, but needs again.
KEPT = "kept"
# The most finished work that a kill can cost. A commit for each campaign would cost more than small ones do.
SAVE_SECONDS = 2.0
_AMONG = "cache_key IN (SELECT unnest(?::VARCHAR[]))"


def digest(*values: Any) -> str:
    """A short hash of JSON values and frames."""

    def plain(value: Any) -> Any:
        return value.to_dict("list") if isinstance(value, pd.DataFrame) else str(value)

    text = json.dumps(values, sort_keys=True, default=plain)
    return hashlib.blake2b(text.encode(), digest_size=10).hexdigest()


def now() -> datetime:
    """In UTC, without a zone, as the tables keep it."""
    return datetime.now(UTC).replace(tzinfo=None)


@dataclass(frozen=True)
class AssetState:
    """What an asset showed when it last ran.

    keys, failures: by campaign, its result or why it has none. facts: anything else that it passes on.
    basis: a hash of its version and of the states that it read, which tells whether it is out of date.
    """

    keys: Mapping[str, str] = field(default_factory=dict)
    failures: Mapping[str, str] = field(default_factory=dict)
    facts: Mapping[str, Any] = field(default_factory=dict)
    basis: str = ""

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.keys, self.failures, self.facts)


class Cache:
    """Rows are in DuckDB, and customer-level values in `files`. `entries` says when each key was stored."""

    def __init__(self, home: Home) -> None:
        home.customers.mkdir(mode=0o700, exist_ok=True)
        self.files = ArtifactStore(home.customers)
        self.store = Store(home.warehouse)
        self.entries: dict[str, datetime] = dict(self.store.rows("FROM cache_entries"))
        self.states = self._load_states()
        self._unsaved: dict[str, dict[Table, pa.Table]] = {}
        self._saved = time.monotonic()

    def put(self, key: str, rows: Rows, **constants: Any) -> None:
        """Rows are saved within a few seconds, and at the latest when an asset's state is."""
        self._unsaved[key] = {
            table: typed(table, frame, **constants).append_column(
                "cache_key", pa.array([key] * len(frame), pa.string())
            )
            for table, frame in rows.items()
        }
        if time.monotonic() - self._saved > SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        unsaved, self._unsaved, self._saved = self._unsaved, {}, time.monotonic()
        if not unsaved:
            return
        parts = defaultdict(list)
        for rows in unsaved.values():
            for table, values in rows.items():
                parts[table].append(values)
        # A key comes again only when its file was lost.
        again, entries = list(unsaved.keys() & self.entries.keys()), dict.fromkeys(unsaved, now())
        with self.store.transaction():
            if again:
                self._delete(again)
            for table, values in parts.items():
                self.store.append(f"cache.{table.name}", pa.concat_tables(values))
            self.store.append(
                CACHE_ENTRIES.name, pa.table([list(entries), list(entries.values())], CACHE_ENTRIES.names)
            )
        self.entries |= entries

    def read(self, table: Table, key: str | None) -> pd.DataFrame:
        """One result's rows, whether or not any asset shows them."""
        query = f"SELECT {table.selection} FROM cache.{table.name} WHERE cache_key = ? ORDER BY {table.order}"
        return self.store.frame(query, key)

    def state(self, asset: str) -> AssetState:
        return self.states.get(asset, AssetState())

    def show(self, asset: str, state: AssetState) -> None:
        """Make these results the asset's table."""
        self.save()
        before = self.states.get(asset)
        if state == before:
            return
        with self.store.transaction():
            if not before or (state.keys, state.failures) != (before.keys, before.failures):
                names = [*state.keys, *state.failures]
                rows = [(asset, name, state.keys.get(name), state.failures.get(name)) for name in names]
                self.store.replace(
                    ASSET_KEYS, pd.DataFrame(rows, columns=ASSET_KEYS.names), "asset = ?", asset
                )
            self.store.rows("DELETE FROM asset_states WHERE asset = ?", asset)
            self.store.rows(
                "INSERT INTO asset_states VALUES (?, ?, ?)", asset, state.basis, json.dumps(state.facts)
            )
        self.states[asset] = state

    def evict(self) -> None:
        """Delete the results that no asset shows and no campaign points to."""
        used = {key for state in self.states.values() for key in state.keys.values()}
        used |= {key for state in self.states.values() for key in state.facts.get(KEPT, ())}
        used |= {key for (key,) in self.store.rows("SELECT input_hash FROM campaign_stages")}
        if unused := [key for key in self.entries if key.partition(".")[0] not in used]:
            with self.store.transaction():
                self._delete(unused)
            for key in unused:
                del self.entries[key]
        self.files.keep_only(used)

    def _delete(self, keys: list[str]) -> None:
        for name in (*(f"cache.{table.name}" for table in CACHED), CACHE_ENTRIES.name):
            self.store.rows(f"DELETE FROM {name} WHERE {_AMONG}", keys)

    def _load_states(self) -> dict[str, AssetState]:
        keys, failures = defaultdict[str, dict](dict), defaultdict[str, dict](dict)
        for asset, campaign, key, failure in self.store.rows("FROM asset_keys ORDER BY asset, campaign"):
            (keys if key else failures)[asset][campaign] = key or failure
        return {
            asset: AssetState(keys[asset], failures[asset], json.loads(facts), basis)
            for asset, basis, facts in self.store.rows("FROM asset_states")
        }
