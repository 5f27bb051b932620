"""The report's section on all marketing together."""

from typing import NamedTuple

from rnnm_dagster.plots.chart import Chart
from rnnm_dagster.plots.programme import programme_chart
from rnnm_dagster.report.results import Results, Row, columns


class Programme(NamedTuple):
    whole: Row
    disagreeing: list[str]
    chart: Chart


def programmes(results: Results) -> list[Programme]:
    """For each published outcome that the global control group measures."""
    found = []
    for outcome in results.outcomes:
        if rows := results.rows("programme_lift", outcome=outcome):
            *quarters, whole = sorted(rows, key=lambda row: row.quarter)
            apart = [row.quarter for row in quarters if not row.agrees]
            apart += ["the whole time"] * (not whole.agrees)
            found.append(Programme(whole, apart, programme_chart(columns(quarters))))
    return found
