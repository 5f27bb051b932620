"""The totals at the top: their figures, how they follow from each other, and whom they leave out."""

import math
from typing import NamedTuple

from rnnm_dagster.report import formatting
from rnnm_dagster.report.breakdown import measures
from rnnm_dagster.report.payoff import HELD_BACK, break_even, lacks_margin
from rnnm_dagster.report.results import Results, Row

# By `campaign_money.left_out`.
_LEFT_OUT = {
    "no cost": "No cost is set, so counted in the extra revenue but not in the profit or the return.",
    "no margin": "No margin is set, so counted in the extra revenue and the return but not in the profit.",
    "no revenue": "No revenue or value per conversion is set, so not in the money totals.",
    "uncalibrated": "Not in the totals: no holdout backs the lift.",
    "withheld": "Not in the totals: no lift can be shown.",
}


class Total(NamedTuple):
    label: str
    figure: formatting.Ranged
    row: Row


def without_margin(results: Results) -> list[Row]:
    return list(filter(lacks_margin, results.rows("campaign_money")))


def totals(results: Results) -> list[Total]:
    found = [
        Total(label, unit.ranged(row.total, row.total_low, row.total_high), row)
        for measure, (label, unit) in measures(results).items()
        if (row := results.row("portfolio_totals", measure=measure)) and math.isfinite(row.total)
    ]
    if without_margin(results) and (row := results.row("portfolio_totals", measure="break_even_margin")):
        needed = Total("Break-even margin", break_even(row.total, row.total_low, row.total_high), row)
        found.insert(sum(total.row.measure == "profit" for total in found), needed)
    return found


def basis(results: Results) -> str:
    """The sums behind the profit and the return, each over the campaigns that it counts."""
    cost, profit, revenue, iroas = (
        results.row("portfolio_totals", measure=measure)
        for measure in ("cost", "profit", "incremental_revenue", "iroas")
    )
    if not (cost and revenue):
        return ""
    unit = formatting.money(results.currency)
    spent = f"{unit.exact(cost.total)} spent"
    part = iroas and cost.n_campaigns < revenue.n_campaigns and math.isfinite(iroas.total)
    brought = f"{unit.text(iroas.total * cost.total)} of extra revenue" if iroas and part else ""
    if not profit:
        return f"The break-even margin is the {spent}, over the {brought or 'extra revenue'} that it brought."
    sentence = _profit_sum(results, profit, whole=profit.n_campaigns == revenue.n_campaigns)
    if profit.n_campaigns < cost.n_campaigns:
        sentence += f" The return and the break-even margin are on all {spent}"
        sentence += f", which brought {brought}." if brought else "."
    return sentence


def _profit_sum(results: Results, profit: Row, *, whole: bool) -> str:
    """whole: the profit counts every campaign that the extra revenue does."""
    counted = [
        row for row in results.rows("campaign_money") if math.isfinite(row.profit) and not row.left_out
    ]
    names, cost = {row.campaign for row in counted}, sum(row.cost for row in counted)
    margins = {row.margin for row in results.rows("campaigns") if row.campaign in names}
    unit, precision = (
        formatting.money(results.currency),
        formatting.precision_of(profit.total_low, profit.total_high),
    )
    if len(margins) == 1 and (margin := margins.pop()) > 0:
        revenue = unit.text((profit.total + cost) / margin, precision)
        source = "the extra revenue" if whole else f"{revenue} of the extra revenue"
        earned = f"a {100 * margin:.3g}% margin on {source}"
    else:
        earned = f"{unit.text(profit.total + cost, precision)} of margin, at each campaign’s own rate"
    return f"Profit is {earned}, less {unit.exact(cost)} spent."


def left_out(results: Results) -> dict[str, list[str]]:
    """By explanation, the campaigns that some total does not count. What holds for all is in the headline."""
    said = _LEFT_OUT | {reason: why for reason, (_, why) in HELD_BACK.items()}
    shown = {row.measure for row in results.rows("portfolio_totals")}
    found: dict[str, list[str]] = {}
    for row in results.rows("campaign_money"):
        reason = row.no_verdict if row.no_verdict in HELD_BACK else row.left_out
        needed = "profit" if reason == "no margin" else "cost"
        if reason in HELD_BACK or (reason and needed in shown and row.campaign not in results.due):
            why = said[reason].replace("No verdict, and not", "Not") if row.verdict else said[reason]
            found.setdefault(why, []).append(row.campaign)
    return found
