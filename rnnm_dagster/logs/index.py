"""What the logs hold, from their parts' summaries alone: customers, campaigns, spans, gaps and joins."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from rnnm_dagster import limits
from rnnm_dagster.config.logs import Logs
from rnnm_dagster.connections import connect
from rnnm_dagster.errors import InputError
from rnnm_dagster.logs.columns import DAY, NEVER
from rnnm_dagster.logs.coverage import Coverage, coverage
from rnnm_dagster.logs.parts import CUSTOMERS, Files, Part
from rnnm_dagster.matching.levels import RARE_BELOW
from rnnm_dagster.messages import label_key, quote

_MEMBERS = pa.schema(
    {"customer": pa.uint64(), "id": pa.int64(), "label": pa.string(), "known": pa.int64(), "log": pa.int64()}
)


@dataclass(frozen=True)
class Index:
    """customers: customer, id, label and `known`, the first moment at which the logs knew of them.

    parts, days: by log. campaigns: each one's attributes, by the name that it is published under.
    timed: the sends, the withheld sends and every kind of event have times of day. summary: a row per log.
    """

    customers: pd.DataFrame
    parts: dict[str, list[str]]
    days: dict[str, pd.DataFrame]
    coverage: dict[str, Coverage]
    campaigns: dict[str, dict[str, str]]
    timed: bool
    summary: pd.DataFrame


def as_time(seconds: float) -> datetime:
    return datetime(1970, 1, 1) + timedelta(seconds=float(seconds))


def as_day(seconds: float) -> str:
    return f"{as_time(seconds):%Y-%m-%d}"


def index_logs(logs: Logs, keys: Mapping[str, Sequence[str]], files: Files) -> Index:
    """`keys` has each log's stored parts."""
    parts: dict[str, list[Part]] = {name: [files.get(key) for key in own] for name, own in keys.items()}
    labels = {name: source.file or f"the query for {quote(name)}" for name, source in logs.sources.items()}
    dated = ["sends", *logs.events]
    for name in dated:
        if not (rows := sum(part.rows for part in parts[name])):
            raise InputError(f"{labels[name]} has no rows with a customer's id. Check the export.")
        limits.refuse_above(limits.LOG_ROWS, rows, "rows", labels[name], "Leave out the oldest years")
    days = {name: _days(own) for name, own in parts.items()}
    timed = {name: _is_timed(own, name in logs.events) for name, own in days.items()}
    ordered = [name for name in parts if name != "customers" and (days[name]["first"] < NEVER).any()]
    _refuse_mixed_zones(logs, {name: parts[name] for name in ordered}, labels)
    customers = _customers(logs, keys, timed, files)
    _refuse_strangers(logs, customers["logs"].unique(), labels)
    lasts = {name: int(days[name]["last"].iloc[-1]) for name in dated}
    lasts = {name: last + (1 if timed[name] else DAY - last % DAY) for name, last in lasts.items()}
    horizon = max(lasts[name] for name in logs.events)
    covered = {
        name: coverage(
            days[name]["day"].to_numpy(), days[name]["rows"].to_numpy(), lasts[name], horizon, log.ignore_gaps
        )
        for name, log in logs.events.items()
    }
    campaigns, strays = _campaigns(parts["sends"])
    rows_of_summary = []
    for bit, name in enumerate(logs.sources):
        present = (customers["logs"].to_numpy() >> bit) & 1 == 1
        alone = int(np.count_nonzero(customers["logs"].to_numpy() == 1 << bit))
        span = covered.get(name) or (
            Coverage(days[name]["day"].iloc[0] * DAY, lasts[name], []) if name in lasts else None
        )
        rows_of_summary.append(
            {
                "log": name,
                "source": labels[name],
                "rows": sum(part.rows for part in parts[name]),
                "without_id": sum(part.without_id for part in parts[name]),
                "customers": int(present.sum()),
                "unjoined": alone,
                "starts_at": span and as_time(span.start),
                "ends_at": span and as_time(span.end),
                "gaps": ", ".join(f"{as_day(a)} to {as_day(b - DAY)}" for a, b in span.gaps) or None
                if span
                else None,
                "notes": strays if name == "sends" else _lag(span, horizon) if name in covered else None,
            }
        )
    return Index(
        customers.drop(columns="logs"),
        {name: list(own) for name, own in keys.items()},
        days,
        covered,
        campaigns,
        all(timed[name] for name in ordered),
        pd.DataFrame(rows_of_summary),
    )


def refuse_losses(before: Mapping[str, int], summary: pd.DataFrame, accepted: Sequence[str]) -> None:
    """`before` has each log's rows at the last good reading."""
    for name, source, rows in summary[["log", "source", "rows"]].to_numpy():
        code = hashlib.sha256(f"{name}{before.get(name)}".encode()).hexdigest()[:8]
        if 2 * rows < before.get(name, 0) and code not in accepted:
            raise InputError(
                f"{source} has {rows:,} rows, and had {before[name]:,} at the last good refresh. Check the "
                f"export. If the change is real, add `accept: {code}` to `logs` in campaigns.yaml."
            )


def _is_timed(days: pd.DataFrame, events: bool) -> bool:
    """Sends may all go at one hour. Events that share one time all day have been stamped with their date."""
    days = days[days["first"] < NEVER]
    if not events:
        return bool((days["midnight"] < days["rows"]).any())
    stamped = (days["first"] == days["last"]) & (days["rows"] > 1)
    return bool(2 * days["rows"].where(stamped, days["midnight"]).sum() < days["rows"].sum())


def _refuse_strangers(logs: Logs, memberships: NDArray, labels: Mapping[str, str]) -> None:
    """`memberships` has a bit for each log that a customer is in."""
    present = {name: (memberships >> bit) & 1 == 1 for bit, name in enumerate(logs.sources)}
    shared = np.sum(list(present.values()), axis=0) > 1
    alone = [name for name, own in present.items() if own.any() and not (own & shared).any()]
    if len(alone) == 1:
        raise InputError(
            f"{labels[alone[0]]} has no id in common with the other logs. Check that "
            f"{quote(logs.sources[alone[0]].id)} is the same customer id as theirs."
        )
    # Each may join to a third log, and every lift would still read as exactly zero.
    for name in (*(outcome.events for outcome in logs.outcomes.values()), *alone):
        if name != "sends" and not (present[name] & present["sends"]).any():
            raise InputError(
                f"{labels[name]} has no id in common with {labels['sends']}. Check that its "
                f"{quote(logs.sources[name].id)} is the same customer id as {quote(logs.sends.id)} there."
            )


def _refuse_mixed_zones(logs: Logs, parts: Mapping[str, list[Part]], labels: Mapping[str, str]) -> None:
    kinds = {
        part.zoned: name for name, own in parts.items() for part in own if (part.days["first"] < NEVER).any()
    }
    if len(kinds) > 1 and not logs.timezone:
        raise InputError(
            f"Times in {labels[kinds[True]]} name their zone, and some in {labels[kinds[False]]} do not, so "
            "their order is unknown. Set `timezone` under `logs` to the zone of those that do not."
        )


def _customers(
    logs: Logs, keys: Mapping[str, Sequence[str]], timed: Mapping[str, bool], files: Files
) -> pd.DataFrame:
    """In order of their hash, which is a random order that no later customer disturbs."""

    def batches() -> Iterator[pa.RecordBatch]:
        for bit, name in enumerate(logs.sources):
            # A trace counts from just after it. A sign-up does at once, or else when its day is over.
            delay = NEVER if name == "holdouts" else 1 if name != "customers" else 0 if timed[name] else DAY
            for key in keys[name]:
                members = files.get(f"{key}.{CUSTOMERS}")
                known = np.minimum(members["at"].to_numpy(np.int64) + delay, NEVER)
                labels = pa.array(members["label"]) if "label" in members else pa.nulls(len(members))
                columns = [
                    members["customer"],
                    members["id"],
                    labels.cast(pa.string()),
                    known,
                    np.full(len(known), 1 << bit),
                ]
                yield from pa.table(columns, schema=_MEMBERS).to_batches()

    # In memory, with no folder to spill customers' rows into.
    with connect(temp_directory="") as connection:
        connection.register("members", pa.RecordBatchReader.from_batches(_MEMBERS, batches()))
        query = """SELECT customer, any_value(id) AS id, min(label) AS label, min(known) AS known,
            bit_or(log) AS logs FROM members GROUP BY customer ORDER BY customer"""
        return connection.sql(query).to_arrow_table().to_pandas()


def _days(parts: Sequence[Part]) -> pd.DataFrame:
    rules = {"rows": "sum", "midnight": "sum", "first": "min", "last": "max", "digest": "sum"}
    days = pd.concat([part.days for part in parts] or [pd.DataFrame(columns=["day", *rules])])
    return days.astype(np.int64).groupby("day", as_index=False).agg(rules)


def _campaigns(parts: Sequence[Part]) -> tuple[dict[str, dict[str, str]], str | None]:
    """Each campaign's commonest spelling and attributes, and a note on those too small to be named."""
    rows = pd.concat(part.campaigns for part in parts)
    rows = rows.assign(key=rows["campaign"].map(label_key))
    totals = rows[rows["attribute"] == ""].groupby(["key", "campaign"], as_index=False)["rows"].sum()
    sizes = totals.groupby("key")["rows"].sum()
    # A name that so few rows share may be a cell of a shifted row, and so a customer's own.
    small = sizes[sizes < RARE_BELOW]
    names = totals[~totals["key"].isin(small.index)].sort_values("rows", ascending=False, kind="stable")
    names = names.drop_duplicates("key").set_index("key")["campaign"].sort_index()
    limits.refuse_above(limits.CAMPAIGNS, len(names), "campaigns", "The sends", "Leave out the oldest")
    values = (
        rows[rows["attribute"] != ""].groupby(["key", "attribute", "value"], as_index=False)["rows"].sum()
    )
    campaigns: dict[str, dict[str, str]] = {name: {} for name in names}
    for key, attribute, value, count in values.sort_values("rows", kind="stable").to_numpy():
        if key in names and count >= RARE_BELOW:
            campaigns[names[key]][attribute] = value
    note = f"{len(small):,} campaigns with under {RARE_BELOW} sends each are left out."
    return campaigns, note if len(small) else None


def _lag(span: Coverage | None, horizon: int) -> str | None:
    if span is None or horizon - span.end < 2 * DAY:
        return None
    return f"It has next to no rows from {as_day(span.end)}, and is taken to have stopped there."
