"""A campaign's segments: whether their levels differ, and which of them lose money."""

import math
from collections import defaultdict
from typing import NamedTuple

from rnnm_dagster.report.advice import current_money
from rnnm_dagster.report.results import Results, Row

_SIGNIFICANT = 0.05


class Segment(NamedTuple):
    name: str
    levels: list[Row]
    finding: str
    priced: bool


def segments_of(results: Results, lift: Row) -> list[Segment]:
    """Empty for a withheld lift, and for one that was stored before levels had a lift of their own."""
    found = defaultdict(list)
    for row in results.rows("segment_lift", campaign=lift.campaign, outcome=lift.outcome):
        if math.isfinite(row.lift) and lift.evidence != "withheld":
            found[row.segment].append(row)
    return [
        Segment(
            name,
            sorted(levels, key=lambda row: row.position),
            _finding(levels[0]),
            math.isfinite(levels[0].profit) and not lift.stale,
        )
        for name, levels in sorted(found.items())
    ]


def _finding(row: Row) -> str:
    if math.isnan(row.heterogeneity_p):
        return "Too few of its levels could be measured to tell whether they differ."
    p_value = "p < 0.001" if row.heterogeneity_p < 0.001 else f"p = {row.heterogeneity_p:.2g}"
    if row.heterogeneity_p >= _SIGNIFICANT:
        return f"No clear difference between its levels ({p_value}), so do not choose between them on this."
    caveat = ", but hidden bias alone could do that" if row.evidence == "uncalibrated" else ""
    return f"The lift differs between its levels ({p_value}){caveat}."


def losing_levels(results: Results, status: Row) -> list[str]:
    """The levels that clearly lost money, in a campaign that as a whole did not."""
    worth = current_money(results, status)
    if not worth or worth.verdict == "lost money":
        return []
    return [
        f"{row.segment}: {row.level}"
        for row in results.rows("segment_lift", campaign=status.campaign, verdict="lost money")
        if row.heterogeneity_p < _SIGNIFICANT
    ]
