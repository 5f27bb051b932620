"""The logs in memory: a timeline for each kind of event and for the sends, and who was withheld when."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnnm_dagster.config.definition import Definition
from rnnm_dagster.config.logs import Logs
from rnnm_dagster.errors import InputError
from rnnm_dagster.logs.columns import COVARIATE, DAY, NEVER
from rnnm_dagster.logs.index import Index
from rnnm_dagster.logs.parts import CUSTOMERS, ROWS, Files
from rnnm_dagster.logs.timeline import (
    Numbers,
    Timeline,
    count_repeats,
    merge_events,
    open_episodes,
    runs,
    sort_events,
)
from rnnm_dagster.matching.threads import pieces, thread_map
from rnnm_dagster.messages import label_key

GLOBAL, UNKNOWN = -1, -2
# With this share of rows told from the one before only by their amount, a log holds line items.
_LINE_ITEMS = 0.02
_CUSTOMERS_PER_PIECE = 100_000


@dataclass(frozen=True)
class Records:
    """Customers are numbered by their place in the index, and campaigns by their place in `names`.

    sends: the value is the campaign, and the last number stands for those too small to be named.
    opens: which sends begin an episode. windows: each campaign's, in seconds.
    holdouts: who, campaign (or GLOBAL), at, from and until. profiles: the customers' covariates, by number.
    signed_up: from when each one's profile was known, or 0 if the logs do not say.
    dropping: the logs whose duplicates were dropped. notes: by log, what was left out.
    """

    logs: Logs
    index: Index
    names: list[str]
    windows: Numbers
    events: dict[str, Timeline]
    sends: Timeline
    opens: NDArray[np.bool_]
    holdouts: pd.DataFrame
    profiles: pd.DataFrame
    signed_up: Numbers
    dropping: list[str]
    notes: dict[str, str]

    @cached_property
    def known(self) -> Numbers:
        return self.index.customers["known"].to_numpy()

    @cached_property
    def hashes(self) -> NDArray[np.uint64]:
        return self.index.customers["customer"].to_numpy()

    @cached_property
    def end(self) -> int:
        """Where the first of the event logs stops."""
        return min(span.end for span in self.index.coverage.values())

    def lagging(self) -> str | None:
        """The event log that windows are waiting for, if it is days behind another."""
        ends = {name: span.end for name, span in self.index.coverage.items()}
        return min(ends, key=ends.__getitem__) if max(ends.values()) - self.end >= 2 * DAY else None

    @cached_property
    def first_sends(self) -> list[int]:
        return [int(self.sends_of(number)[1].min()) for number in range(len(self.names))]

    def sends_of(self, campaign: int) -> tuple[Numbers, Numbers, NDArray[np.bool_]]:
        """Who was sent it, when, and whether that opens an episode."""
        order, bounds, owners = self._by_campaign
        places = order[bounds[campaign] : bounds[campaign + 1]]
        return owners[places], self.sends.at[places].astype(np.int64), self.opens[places]

    @cached_property
    def _by_campaign(self) -> tuple[Numbers, Numbers, Numbers]:
        codes = self.sends.value.astype(np.uint16)
        bounds = np.r_[0, np.bincount(codes, minlength=len(self.windows)).cumsum()]
        return np.argsort(codes, kind="stable"), bounds, self.sends.owners()


def load_records(logs: Logs, index: Index, definitions: Mapping[str, Definition], files: Files) -> Records:
    window_days = {name: one.window_days for name, one in definitions.items() if one.window_days}
    names, dropping, notes, events = list(index.campaigns), [], {}, {}
    numbers = {label_key(name): number for number, name in enumerate(names)}
    windows = np.array([*(window_days.get(name, logs.window_days) for name in names), logs.window_days]) * DAY

    def campaigns(rows: pd.DataFrame, unnamed: int, unknown: int) -> NDArray:
        if "campaign" not in rows:
            return np.full(len(rows), unnamed)
        found = [numbers.get(label_key(label), unknown) for label in rows["campaign"].cat.categories]
        return np.array([*found, unnamed])[rows["campaign"].cat.codes]

    for name, log in logs.events.items():
        starts, at, value, rest = _gather(index, name, files, lambda rows: rows["value"])
        same, by_value, otherwise = count_repeats(starts, at, value, rest)
        # Where no column tells an order's lines apart, two at one price are alike without being duplicates.
        lines = by_value > max(_LINE_ITEMS * len(at), otherwise)
        drop = log.duplicates == "drop" or (log.duplicates is None and not lines)
        dropping += [name] * drop
        if same:
            done = "were dropped as duplicates" if drop else "were kept, as line items of the same price"
            notes[name] = f"{same:,} rows that repeat another in every column {done}."
        kept = merge_events(starts, at, value, rest, drop, True)
        events[name] = Timeline(starts, at[:kept], value[:kept])
    starts, at, value, rest = _gather(
        index, "sends", files, lambda rows: campaigns(rows, len(names), len(names))
    )
    kept = merge_events(starts, at, value, rest, True, False)
    sends = Timeline(starts, at[:kept], value[:kept])
    withheld = [
        rows[["who", "at", "from", "until"]].assign(campaign=campaigns(rows, GLOBAL, UNKNOWN))
        for rows in _with_customers(index, "holdouts", files)
    ]
    holdouts = pd.concat(withheld or [pd.DataFrame(columns=["who", "at", "from", "until", "campaign"])])
    holdouts = holdouts.astype(np.int64).drop_duplicates().replace({"from": {NEVER: 0}})
    if strays := int((holdouts["campaign"] == UNKNOWN).sum()):
        notes["holdouts"] = f"{strays:,} rows name a campaign that is not in the sends, and are left out."
    members, signed_up = _with_customers(index, "customers", files), np.zeros(len(index.customers), np.int64)
    for rows in members:
        since = rows[rows["at"] != NEVER].groupby("who")["at"].min()
        signed_up[since.index] = since
    return Records(
        logs,
        index,
        names,
        windows,
        events,
        sends,
        open_episodes(*sends, windows),
        holdouts,
        _profiles(logs, members),
        signed_up,
        dropping,
        notes,
    )


def _members(index: Index, key: str, files: Files) -> tuple[NDArray, NDArray]:
    """A part's customers, and how many rows each has in it."""
    members = files.get(f"{key}.{CUSTOMERS}")
    who = index.customers["customer"].to_numpy().searchsorted(members["customer"].to_numpy())
    return who.astype(np.int32), members["rows"].to_numpy(np.int32)


def _gather(
    index: Index, log: str, files: Files, values: Callable[[pd.DataFrame], NDArray | pd.Series]
) -> tuple[Numbers, NDArray, NDArray, NDArray]:
    """A counting sort of the parts' rows, of which a few parts are in memory at a time."""
    keys, totals = index.parts[log], np.zeros(len(index.customers), np.int64)
    members = list(thread_map(lambda key: _members(index, key, files), keys))
    for who, counts in members:
        totals[who] += counts
    starts = np.r_[0, totals.cumsum()]
    at, value, rest = (np.zeros(starts[-1], kind) for kind in (np.uint32, np.float64, np.uint32))
    free = starts[:-1].copy()
    for (who, counts), rows in zip(
        members, thread_map(lambda key: files.get(f"{key}.{ROWS}"), keys), strict=True
    ):
        places = runs(free[who], counts)
        at[places], value[places], rest[places] = rows["at"], values(rows), rows.get("rest", 0)
        free[who] += counts
    some = pieces(0, len(totals), _CUSTOMERS_PER_PIECE)
    list(thread_map(lambda piece: sort_events(starts[piece.start : piece.stop + 1], at, value, rest), some))
    return starts, at, value, rest


def _with_customers(index: Index, log: str, files: Files) -> list[pd.DataFrame]:
    keys = index.parts.get(log, ())
    return [files.get(f"{key}.{ROWS}").assign(who=np.repeat(*_members(index, key, files))) for key in keys]


def _profiles(logs: Logs, parts: list[pd.DataFrame]) -> pd.DataFrame:
    if not parts or not logs.customers:
        return pd.DataFrame()
    rows = parts[0].drop(columns="at").drop_duplicates().set_index("who")
    if repeats := int(rows.index.duplicated().sum()):
        raise InputError(
            f"{logs.customers.file or 'The query for the customers'} has {repeats:,} more rows than "
            "customers, with other covariates. Keep one row for each, as they were before any campaign."
        )
    return rows.rename(columns=lambda name: name.removeprefix(COVARIATE))
