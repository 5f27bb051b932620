"""The top of the report: what paid off, what lost most, and what needs attention."""

from collections import Counter
from operator import attrgetter
from typing import NamedTuple

from rnnm_dagster.report import formatting, logs
from rnnm_dagster.report.payoff import STALE, VERDICTS, break_even, lacks_margin
from rnnm_dagster.report.results import Results, Row
from rnnm_dagster.report.totals import without_margin
from rnnm_dagster.terms import TRUSTED

SET_ASIDE = (
    "Other campaigns are corrected without it, which can move their lifts and verdicts too. Check how the "
    "holdout was drawn and exported, mend that and refresh. If it cannot be mended, run a new one."
)


class Headline(NamedTuple):
    title: str
    detail: str


class SetAside(NamedTuple):
    name: str
    fault: str


def headline(results: Results) -> Headline:
    """The strongest claim that the evidence allows: on money, on lift, or none."""
    count = len(results.statuses)
    lifts = [row for row in results.rows("lifts") if not row.stale]
    verdicts = Counter(row.verdict for row in results.rows("campaign_money") if row.verdict)
    if verdicts:
        return _payoff(verdicts, _unjudged(results), count)
    if results.rows("lifts") and not lifts:
        return Headline(
            "No result is up to date", "Every campaign failed in this refresh. The reasons are below."
        )
    if results.rows("campaign_money", no_verdict="pulled forward") and not results.provisional:
        return Headline("No payoff can be claimed yet", "The lift fell back after the window.")
    if results.row("portfolio_totals", measure="profit"):
        return Headline(
            "No verdict yet",
            "These figures are provisional. A campaign gets its verdict once all of its windows have closed.",
        )
    if total := results.row("portfolio_totals", measure="break_even_margin"):
        return _margin_needed(total, without_margin(results), count)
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


def _unjudged(results: Results) -> dict[tuple[str, str], int]:
    """How many campaigns have no verdict for each plain reason, which is given for one and for several."""
    money = results.rows("campaign_money")
    waiting = results.provisional | results.due.keys()
    open_ = [row for row in money if not row.verdict and row.no_verdict != STALE]
    ripe = [row for row in open_ if row.campaign not in waiting]
    return {
        ("has no margin set", "have no margin set"): sum(map(lacks_margin, ripe)),
        ("has no cost set", "have no cost set"): sum(row.left_out == "no cost" for row in ripe),
        ("is still maturing", "are still maturing"): len(open_) - len(ripe),
        ("is stale", "are stale"): sum(row.no_verdict == STALE for row in money),
    }


def _payoff(verdicts: Counter[str], unjudged: dict[tuple[str, str], int], count: int) -> Headline:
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
        **{texts[number != 1]: number for texts, number in unjudged.items()},
        "cannot be judged yet": count - verdicts.total() - sum(unjudged.values()),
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


def losers(results: Results) -> list[Row]:
    """The campaigns that lost money, or likely did, with the largest loss first."""
    lost = [row for verdict in VERDICTS[:2] for row in results.rows("campaign_money", verdict=verdict)]
    return sorted(lost, key=attrgetter("profit"))


def set_aside(results: Results) -> list[SetAside]:
    """Holdouts that are not used, once for each fault. A randomised campaign corrects no other."""
    found = [
        SetAside(row.campaign, row.holdout_fault)
        for row in results.rows("holdout_lift")
        if row.holdout_fault and row.design != "randomised"
    ]
    if problem := results.refresh.control_group_problem:
        found.insert(0, SetAside("The global control group", problem))
    return list(dict.fromkeys(found))


def problems(results: Results) -> dict[str, list[Row]]:
    """By kind, what needs attention."""
    return {
        "failed": [row for row in results.statuses if row.status == "failed"],
        "withheld": [
            row for row in results.rows("lifts", evidence="withheld") if row.campaign not in results.due
        ],
        "set_aside": set_aside(results),
        "logs": logs.findings(results.rows("logs")),
        "model": [row for row in results.rows("model_checks") if not row.passed],
    }
