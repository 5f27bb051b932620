"""The published tables as plain rows. Slicing frames for each of hundreds of campaigns would take seconds."""

import math
from collections import Counter, defaultdict, namedtuple
from collections.abc import Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any

import pandas as pd

from rnnm_dagster.plots.forest import Mark, readings
from rnnm_dagster.report import formatting
from rnnm_dagster.report.curve import PULLED_FORWARD, curve_sentence
from rnnm_dagster.report.lifts import lift_table
from rnnm_dagster.report.logs import due_dates, is_provisional

HISTORY = ["campaign", "outcome", "refreshed_at", "lift", "lift_low", "lift_high"]
HISTORY_POINTS = 40

Row = Any  # a named tuple with the columns of one table: a missing number is NaN, and missing text None


class Results:
    """Look-ups over the tables, with the history thinned and only the latest changes."""

    def __init__(self, tables: Mapping[str, pd.DataFrame]) -> None:
        self.tables = {
            **tables,
            "lifts": lift_table(tables),
            "lift_history": _thinned(tables["lift_history"]),
        }
        changes = {name: tables[name] for name in ("lift_changes", "money_changes")}
        latest = max((rows["refresh_id"].max() for rows in changes.values() if len(rows)), default=0)
        self.tables |= {name: rows[rows["refresh_id"] == latest] for name, rows in changes.items()}
        self._groups: dict[tuple[str, ...], dict[Any, list[Row]]] = {}
        self.refreshes = sorted(self.rows("refreshes"), key=attrgetter("refresh_id"))
        self.refresh = self.refreshes[-1]
        self.currency = self.refresh.currency or ""
        self.statuses = sorted(self.rows("campaign_status"), key=lambda row: row.campaign.casefold())
        self.anchors = {row.campaign: f"campaign-{index}" for index, row in enumerate(self.statuses)}
        self.due = due_dates(tables["log_campaigns"])
        self.provisional = {row.campaign for row in self.rows("lifts") if is_provisional(row)}

    def rows(self, table: str, **key: object) -> list[Row]:
        """The rows whose columns have the values given."""
        index = (table, *key)
        if index not in self._groups:
            self._groups[index] = groups = defaultdict(list)
            frame = self.tables[table]
            record = namedtuple("Record", frame.columns)  # type: ignore[misc]
            columns = {name: _values(frame[name]) for name in frame}
            positions = [frame.columns.get_loc(name) for name in key]
            for row in map(record._make, zip(*columns.values(), strict=True)):
                groups[tuple([row[position] for position in positions])].append(row)
        return self._groups[index].get(tuple(key.values()), [])

    def row(self, table: str, **key: object) -> Row | None:
        return next(iter(self.rows(table, **key)), None)

    @cached_property
    def outcomes(self) -> list[str]:
        """Those of the most campaigns first and, among equals, conversions before revenue."""
        campaigns = self.rows("campaigns")
        measured = Counter(row.outcome for row in self.rows("lifts"))
        conversion, revenue = Counter(r.conversion for r in campaigns), Counter(r.revenue for r in campaigns)
        return sorted(measured, key=lambda name: (-measured[name], -conversion[name], -revenue[name], name))

    def lifts_of(self, campaign: str) -> list[Row]:
        return sorted(self.rows("lifts", campaign=campaign), key=lambda row: self.outcomes.index(row.outcome))

    @cached_property
    def readings(self) -> dict[tuple[str, str], dict[str, Mark]]:
        """What the forest plot shows, by campaign and outcome."""
        lifts = self.tables["lifts"]
        return dict(zip(zip(lifts["campaign"], lifts["outcome"], strict=True), readings(lifts), strict=True))

    @cached_property
    def curve_sentences(self) -> dict[tuple[str, str], str]:
        """By campaign and outcome, what the lift curve clearly shows."""
        found = {}
        for logged in self.rows("log_campaigns"):
            for lift in self.lifts_of(logged.campaign):
                if (
                    lift.evidence == "withheld"
                    or not math.isfinite(lift.obs_att)
                    or self.binary(lift.outcome)
                ):
                    continue
                curve = self.rows("lift_curve", campaign=lift.campaign, outcome=lift.outcome)
                if text := curve_sentence(curve, logged.window_days, self.units[lift.outcome], lift):
                    found[lift.campaign, lift.outcome] = text
        return found

    @cached_property
    def pulled_forward(self) -> dict[str, str]:
        """By campaign. Its verdict counts only the window, so this must be seen beside it."""
        sentences = self.curve_sentences.items()
        return {name: f"{outcome}: {text}" for (name, outcome), text in sentences if PULLED_FORWARD in text}

    @cached_property
    def series(self) -> set[str]:
        return {name for shown in self.readings.values() for name in shown}

    @cached_property
    def units(self) -> dict[str, formatting.Unit]:
        """How each outcome's lift is written."""
        revenues = {row.revenue for row in self.rows("campaigns")}
        units = {}
        for outcome in self.outcomes:
            if (read := self.rows("raw_campaigns", outcome=outcome)) and all(row.binary for row in read):
                units[outcome] = formatting.POINTS
            else:
                money = formatting.money(self.currency, signed=True)
                units[outcome] = money if outcome in revenues else formatting.Unit(signed=True)
        return units

    def binary(self, outcome: str) -> bool:
        return self.units[outcome] is formatting.POINTS

    def total_unit(self, outcome: str) -> formatting.Unit:
        """How a sum of the outcome over customers is written."""
        return formatting.COUNT if self.binary(outcome) else self.units[outcome]._replace(signed=False)


def columns(rows: Sequence[Row]) -> dict[str, Sequence[Any]]:
    """Rows, of which there must be some, in the form that charts take."""
    return dict(zip(rows[0]._fields, zip(*rows, strict=True), strict=True))


def _thinned(history: pd.DataFrame) -> pd.DataFrame:
    """Evenly spaced refreshes, oldest first. The latest two are always among them."""
    ids = sorted(history["refresh_id"].unique())
    kept = ids[-2 :: -max(1, math.ceil(len(ids) / HISTORY_POINTS))] + ids[-1:]
    return history.loc[history["refresh_id"].isin(kept), HISTORY].sort_values("refreshed_at", kind="stable")


def _values(column: pd.Series) -> list[Any]:
    if column.dtype.kind in "fiu":
        return column.to_numpy(float, na_value=math.nan).tolist()
    return [None if missing else value for value, missing in zip(column.tolist(), column.isna(), strict=True)]
