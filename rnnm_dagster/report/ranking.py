"""The sortable table of campaigns, with a row of the forest plot beside each."""

import math
from typing import NamedTuple

from rnnm_dagster.plots import svg
from rnnm_dagster.plots.chart import Chart, name_axis
from rnnm_dagster.plots.forest import forest_axis, forest_layers
from rnnm_dagster.report import advice
from rnnm_dagster.report.formatting import common_precision
from rnnm_dagster.report.payoff import VERDICTS, is_priced, lacks_margin
from rnnm_dagster.report.results import Results, Row

FOREST_WIDTH, FOREST_HEIGHT = 320, 44


class Line(NamedTuple):
    status: Row
    money: Row | None
    lift: Row | None
    forest: str
    no_lift: str
    no_verdict: advice.NoVerdict | None
    break_even_return: float


class Ranking(NamedTuple):
    outcome: str
    lines: list[Line]
    scale: str
    has_money: bool
    has_verdicts: bool
    lacks_margins: bool
    has_uncalibrated: bool
    lift_precision: float
    return_precision: float
    shared_break_even: float | None


def rankings(results: Results) -> list[Ranking]:
    """A table per outcome. The first lists every campaign, so that none is hidden behind a tab."""
    return [_ranking(results, outcome, index == 0) for index, outcome in enumerate(results.outcomes)]


def _ranking(results: Results, outcome: str, everyone: bool) -> Ranking:
    lifts = {row.campaign: row for row in results.rows("lifts", outcome=outcome)}
    x = forest_axis([results.readings[name, outcome] for name in lifts], "Lift", results.binary(outcome))
    y, unit = name_axis([""]), results.units[outcome]
    lines = []
    for status in results.statuses:
        if everyone or status.campaign in lifts:
            forest = ""
            if shown := results.readings.get((status.campaign, outcome)):
                title = ", ".join(f"{name} {unit.text(reading.value)}" for name, reading in shown.items())
                chart = Chart(title, x, y, forest_layers([shown], x), FOREST_HEIGHT)
                forest = svg.draw_row(chart, FOREST_WIDTH, FOREST_HEIGHT)
            lines.append(_line(results, status, lifts.get(status.campaign), forest))
    lines.sort(key=lambda line: (*_merit(line), line.status.campaign in results.due), reverse=True)
    needed = {line.break_even_return for line in lines if line.money}
    return Ranking(
        outcome,
        lines,
        svg.draw_scale(Chart("", x, y, []), FOREST_WIDTH),
        any(line.money for line in lines),
        any(line.money and not lacks_margin(line.money) for line in lines),
        any(line.money and lacks_margin(line.money) for line in lines),
        any(row.evidence == "uncalibrated" for row in lifts.values()),
        common_precision((row.lift_low, row.lift_high) for row in lifts.values()),
        common_precision((line.money.iroas_low, line.money.iroas_high) for line in lines if line.money),
        needed.pop() if len(needed) == 1 and not any(map(math.isnan, needed)) else None,
    )


def _line(results: Results, status: Row, lift: Row | None, forest: str) -> Line:
    money = advice.current_money(results, status)
    priced = money if money and is_priced(money) else None
    return Line(
        status,
        priced,
        lift,
        forest,
        "" if forest else advice.why_no_lift(results, status, lift),
        advice.why_no_verdict(results, status),
        advice.break_even_return(results, priced),
    )


def _merit(line: Line) -> tuple[float, ...]:
    """By verdict and profit, then those with none by their return, then the rest by lift."""
    if money := line.money:
        if money.verdict:
            return VERDICTS.index(money.verdict), money.profit
        return -1, money.iroas if money.cost else math.copysign(math.inf, money.incremental_revenue)
    return -2, line.lift.lift if line.lift and math.isfinite(line.lift.lift) else -math.inf
