"""The top of the report: what paid off, what changed, and what needs attention."""

import math
from collections import Counter
from operator import attrgetter
from typing import NamedTuple

from rnnm_dagster.report import words
from rnnm_dagster.report.results import Results, Row

TRUSTED = ("experiment", "calibrated")


class Headline(NamedTuple):
    title: str
    detail: str


class Total(NamedTuple):
    label: str
    figure: words.Ranged
    row: Row


class Change(NamedTuple):
    row: Row
    before: str
    after: str
    importance: tuple[bool, float]


def headline(results: Results) -> Headline:
    """The strongest claim that the evidence allows: on money, on lift, or none."""
    count = len(results.statuses)
    lifts = results.rows("lifts")
    verdicts = Counter(row.verdict for row in results.rows("campaign_money") if row.verdict)
    if verdicts:
        return _payoff(verdicts, count)
    for outcome in results.outcomes:
        if trusted := [row for row in lifts if row.outcome == outcome and row.evidence in TRUSTED]:
            raised = sum(row.lift_low > 0 for row in trusted)
            return Headline(
                f"{raised:,} of {words.plural(count, 'campaign')} clearly raised “{outcome}”",
                "A break-even verdict needs a campaign’s cost and revenue in campaigns.yaml, and a revenue "
                "lift that a holdout backs.",
            )
    if any(row.evidence == "uncalibrated" for row in lifts):
        return Headline(
            "No payoff can be claimed yet",
            "There is no usable holdout, so these lifts may still hold the effect of who was targeted. The "
            "table shows how much of that hidden bias would erase each one. A holdout would measure it.",
        )
    if count:
        return Headline(
            "No lift can be shown", "Every campaign failed or was withheld. The reasons are below."
        )
    return Headline("No campaigns yet", "Add one to campaigns.yaml, then refresh.")


def _payoff(verdicts: Counter[str], count: int) -> Headline:
    paid, close = verdicts["paid off"], verdicts["too close to call"]
    rule = "A verdict takes at least 90% certainty."
    if count == 1:
        return Headline(f"The campaign {'is ' if close else ''}{next(iter(verdicts))}", rule)
    others = {
        "lost money": verdicts["lost money"],
        f"{'is' if close == 1 else 'are'} too close to call": close,
        "cannot be judged yet": count - verdicts.total(),
    }
    rest = ", ".join(f"{number:,} {text}" for text, number in others.items() if number)
    title = f"{paid:,} of {count:,} campaigns paid off" if paid else "No campaign has clearly paid off"
    return Headline(title, f"{rest}. {rule}" if rest else rule)


def totals(results: Results) -> list[Total]:
    money = words.money(results.currency)
    measures = {
        "profit": ("Profit", words.money(results.currency, signed=True)),
        "incremental_revenue": ("Extra revenue", money),
        "iroas": ("Return on spend", words.MULTIPLE),
        "incremental_conversions": ("Extra conversions", words.COUNT),
    }
    return [
        Total(label, unit.ranged(row.total, row.total_low, row.total_high), row)
        for measure, (label, unit) in measures.items()
        if (row := results.row("portfolio_totals", measure=measure)) and math.isfinite(row.total)
    ]


def margin(results: Results) -> str:
    """What part of the extra revenue counts towards profit, without which the totals seem not to add up."""
    judged = {row.campaign for row in results.rows("campaign_money") if row.verdict}
    margins = [row.margin for row in results.rows("campaigns") if row.campaign in judged]
    if all(math.isnan(margin) for margin in margins):
        return "all of the extra revenue (no margin is set)"
    if all(margin == margins[0] for margin in margins):
        return f"a {100 * margins[0]:.3g}% margin on the extra revenue"
    return "each campaign’s margin on its extra revenue"


def changes(results: Results) -> list[Change]:
    """From the last refresh that changed a lift, apart from the first, which only adds them."""
    found = [_change(results, row) for row in results.rows("lift_changes") if row.refresh_id > 1]
    return sorted(found, key=attrgetter("importance"), reverse=True)


def _change(results: Results, row: Row) -> Change:
    """A new grade matters most, and then a move that is large against the lift's own uncertainty."""
    now = results.row("lifts", campaign=row.campaign, outcome=row.outcome)
    precision = words.precision_of(now.lift_low, now.lift_high) if now else None
    size = abs(row.change) / now.lift_sd if now and now.lift_sd > 0 else math.nan
    importance = row.evidence != row.previous_evidence, size if math.isfinite(size) else math.inf
    unit = results.units.get(row.outcome, words.Unit(signed=True))
    return Change(row, unit.text(row.previous_lift, precision), unit.text(row.lift, precision), importance)


def problems(results: Results) -> dict[str, list[Row]]:
    """Campaigns that failed, lifts that are withheld, and checks of the bias model that failed."""
    return {
        "failed": [row for row in results.statuses if row.status == "failed"],
        "withheld": results.rows("lifts", evidence="withheld"),
        "model": [row for row in results.rows("model_checks") if not row.passed],
    }
