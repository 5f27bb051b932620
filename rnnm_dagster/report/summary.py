"""The top of the report: what paid off, what changed, and what needs attention."""

import math
from collections import Counter
from operator import attrgetter
from typing import NamedTuple

from rnnm_dagster.report import formatting, logs
from rnnm_dagster.report.breakdown import measures
from rnnm_dagster.report.payoff import TRUSTED, VERDICTS, break_even, lacks_margin
from rnnm_dagster.report.results import Results, Row


class Headline(NamedTuple):
    title: str
    detail: str


class Total(NamedTuple):
    label: str
    figure: formatting.Ranged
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
        return _payoff(verdicts, len(_without_margin(results)), count)
    if results.rows("campaign_money", no_verdict="pulled forward") and not results.provisional:
        return Headline("No payoff can be claimed yet", "The lift fell back after the window.")
    if results.row("portfolio_totals", measure="profit"):
        return Headline(
            "No verdict yet",
            "These figures are provisional. A campaign gets its verdict once all of its windows have closed.",
        )
    if total := results.row("portfolio_totals", measure="break_even_margin"):
        return _margin_needed(total, _without_margin(results), count)
    for outcome in results.outcomes:
        if trusted := [row for row in lifts if row.outcome == outcome and row.evidence in TRUSTED]:
            raised = sum(row.lift_low > 0 and not row.unlike_tested for row in trusted)
            return Headline(
                f"{raised:,} of {formatting.plural(count, 'campaign')} clearly raised “{outcome}”",
                "A verdict needs a campaign’s cost, revenue and margin in campaigns.yaml, and a revenue "
                "lift that a holdout backs.",
            )
    if any(row.evidence == "uncalibrated" for row in lifts):
        return Headline(
            "No payoff can be claimed yet",
            "There is no usable holdout, so these lifts may still hold the effect of who was targeted. The "
            "table shows how much of that hidden bias would erase each one. A holdout would measure it.",
        )
    if results.due:
        first = min(results.due, key=lambda name: results.rows("log_campaigns", campaign=name)[0].due_at)
        return Headline(
            f"The first lift is due on {results.due[first]}",
            "A send counts once its window has closed, and the logs do not reach that far yet.",
        )
    if count:
        return Headline(
            "No lift can be shown", "Every campaign failed or was withheld. The reasons are below."
        )
    return Headline("No campaigns yet", "Add one to campaigns.yaml, then refresh.")


def _without_margin(results: Results) -> list[Row]:
    return list(filter(lacks_margin, results.rows("campaign_money")))


def _payoff(verdicts: Counter[str], no_margin: int, count: int) -> Headline:
    rule = "“Likely” means at least 90% sure, with a 95% interval that still includes zero."
    rule = rule if any(verdict.startswith("likely") for verdict in verdicts) else ""
    if count == 1:
        verdict = next(iter(verdicts))
        title = f"The campaign {'is ' if verdict == 'too close to call' else ''}{verdict}"
        return Headline(title, rule or "The verdict follows the 95% interval of its profit.")
    best = next((verdict for verdict in ("paid off", "likely paid off") if verdicts[verdict]), None)
    others = {verdict: verdicts[verdict] for verdict in reversed(VERDICTS) if verdict != best}
    close = others.pop("too close to call")
    others |= {
        f"{'is' if close == 1 else 'are'} too close to call": close,
        f"{'has' if no_margin == 1 else 'have'} no margin set": no_margin,
        "cannot be judged yet": count - verdicts.total() - no_margin,
    }
    rest = ", ".join(f"{number:,} {text}" for text, number in others.items() if number)
    title = (
        f"{verdicts[best]:,} of {count:,} campaigns {best}" if best else "No campaign has clearly paid off"
    )
    return Headline(title, f"{rest}. {rule}".strip() if rest else rule)


def _margin_needed(total: Row, campaigns: list[Row], count: int) -> Headline:
    if not total.total_low <= 1:
        title = "No margin up to 100% would cover the total cost"
    elif not total.total <= 1:
        title = "Even a margin of 100% may not cover the total cost"
    else:
        needed = break_even(total.total, total.total_low, total.total_high)
        title = f"The spend breaks even at a margin of about {needed.value}"
    detail = "No margin is set in campaigns.yaml, so there is no profit or verdict."
    if count > 1 and (hopeless := sum(not row.break_even_margin_low <= 1 for row in campaigns)):
        detail += f" {hopeless:,} of {count:,} campaigns would not break even at any margin."
    return Headline(title, detail)


def totals(results: Results) -> list[Total]:
    found = [
        Total(label, unit.ranged(row.total, row.total_low, row.total_high), row)
        for measure, (label, unit) in measures(results).items()
        if (row := results.row("portfolio_totals", measure=measure)) and math.isfinite(row.total)
    ]
    if _without_margin(results) and (row := results.row("portfolio_totals", measure="break_even_margin")):
        needed = Total("Break-even margin", break_even(row.total, row.total_low, row.total_high), row)
        found.insert(sum(total.row.measure == "profit" for total in found), needed)
    return found


def basis(results: Results) -> str:
    """How the totals follow from the extra revenue, without which they seem not to add up."""
    cost, profit = (results.row("portfolio_totals", measure=measure) for measure in ("cost", "profit"))
    if not cost:
        return ""
    spent = f"{formatting.money(results.currency).exact(cost.total)} spent"
    if not profit:
        return f"The break-even margin is the {spent}, over the extra revenue that it brought."
    judged = {row.campaign for row in results.rows("campaign_money") if math.isfinite(row.profit)}
    margins = [row.margin for row in results.rows("campaigns") if row.campaign in judged]
    margin = "each campaign’s margin on its extra revenue"
    if margins and all(other == margins[0] for other in margins):
        margin = f"a {100 * margins[0]:.3g}% margin on the extra revenue"
    if profit.n_campaigns < cost.n_campaigns:
        return (
            f"Profit is {margin}, less the cost, and leaves out campaigns with no margin. "
            f"The return and the break-even margin are on all {spent}."
        )
    return f"Profit is {margin}, less {spent}."


def changes(results: Results) -> list[Change]:
    """From the last refresh that changed a lift, apart from the first, which only adds them."""
    found = [_change(results, row) for row in results.rows("lift_changes") if row.refresh_id > 1]
    return sorted(found, key=attrgetter("importance"), reverse=True)


def _change(results: Results, row: Row) -> Change:
    """A new grade matters most, and then a move that is large against the lift's own uncertainty."""
    now = results.row("lifts", campaign=row.campaign, outcome=row.outcome)
    precision = formatting.precision_of(now.lift_low, now.lift_high) if now else None
    size = abs(row.change) / now.lift_sd if now and now.lift_sd > 0 else math.nan
    importance = row.evidence != row.previous_evidence, size if math.isfinite(size) else math.inf
    unit = results.units.get(row.outcome, formatting.Unit(signed=True))
    return Change(row, unit.text(row.previous_lift, precision), unit.text(row.lift, precision), importance)


def problems(results: Results) -> dict[str, list[Row]]:
    """Campaigns that failed, lifts that are withheld, failed checks of the bias model, and faulty logs."""
    return {
        "failed": [row for row in results.statuses if row.status == "failed"],
        "withheld": [
            row for row in results.rows("lifts", evidence="withheld") if row.campaign not in results.due
        ],
        "logs": logs.findings(results.rows("logs")),
        "model": [row for row in results.rows("model_checks") if not row.passed],
    }
