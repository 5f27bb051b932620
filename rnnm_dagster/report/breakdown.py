"""The totals by quarter and by attribute."""

import json
import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from rnnm_dagster.report import formatting
from rnnm_dagster.report.results import Results, Row


class Line(NamedTuple):
    level: str
    counted: Row
    figures: list[formatting.Ranged | None]


class Breakdown(NamedTuple):
    dimension: str
    headings: list[str]
    lines: list[Line]


def measures(results: Results) -> dict[str, tuple[str, formatting.Unit]]:
    """The totals that are shown, with their labels and units."""
    return {
        "profit": ("Profit", formatting.money(results.currency, signed=True)),
        "incremental_revenue": ("Extra revenue", formatting.money(results.currency)),
        "iroas": ("Return on spend", formatting.MULTIPLE),
        "incremental_conversions": ("Extra conversions", formatting.COUNT),
    }


def breakdowns(results: Results) -> list[Breakdown]:
    """A dimension with one level would repeat the totals."""
    shown = {
        name: one for name, one in measures(results).items() if results.rows("group_totals", measure=name)
    }
    lines: dict[str, list[Line]] = {}
    for first in results.rows("group_totals", measure=next(iter(shown), "")):
        key = {"dimension": first.dimension, "level": first.level}
        rows = {row.measure: row for row in results.rows("group_totals", **key)}
        figures = [_figure(rows[name], unit) for name, (_, unit) in shown.items()]
        lines.setdefault(first.dimension, []).append(Line(first.level, first, figures))
    headings = [label for label, _ in shown.values()]
    return [Breakdown(name, headings, sorted(own, key=_order)) for name, own in lines.items() if len(own) > 1]


def notes(totals: Iterable[Row]) -> str:
    """Each caveat in these rows' notes, once. The page names the campaigns that are left out."""
    sentences = (one for row in totals if row.note for one in re.split(r"(?<=\.) ", row.note))
    return " ".join(dict.fromkeys(one for one in sentences if not one.startswith("Left out")))


def lacks_channel(results: Results) -> bool:
    """Whether one campaign's holdout corrects another, with nothing to tell their channels apart."""
    names = (name for row in results.rows("campaigns") for name in json.loads(row.attributes or "{}"))
    named = any("channel" in name.casefold() for name in names)
    return not named and bool(results.rows("lifts", evidence="calibrated"))


def _figure(row: Row, unit: formatting.Unit) -> formatting.Ranged | None:
    return unit.ranged(row.total, row.total_low, row.total_high) if math.isfinite(row.total) else None


def _order(line: Line) -> tuple[float, str]:
    number = re.match(r"-?\d+(\.\d+)?(e[-+]\d+)?", line.level)
    return float(number[0]) if number else math.inf, line.level
