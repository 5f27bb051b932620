"""What changed since the refresh before, in the report and the terminal alike. Money comes before lifts."""

import math
from operator import attrgetter
from typing import NamedTuple

from rnnm_dagster.report import formatting
from rnnm_dagster.report.results import Results, Row

_LEADING = 3
# The reasons that would be unclear beside a campaign's name.
_CAUSES = {
    "new data": "its data",
    "holdouts changed": "a change in the holdouts",
    "other campaigns": "other campaigns’ results",
    "code": "a new version of rnnm-dagster",
}


class Change(NamedTuple):
    """Read as "campaign, outcome: before → after (cause)". Money has no outcome, the total no campaign."""

    campaign: str | None
    outcome: str | None
    before: str
    after: str
    cause: str
    importance: tuple[int, float]

    @property
    def opening(self) -> str:
        """What stands between the campaign's name and `after`."""
        subject = f", {self.outcome}" if self.outcome else "" if self.campaign else "Total profit"
        if self.before == self.after:
            return f"{subject}: still about "
        return f"{subject}: {self.before} → " if self.before else f"{subject}: "

    def __str__(self) -> str:
        return f"{self.campaign or ''}{self.opening}{self.after}" + (f" ({self.cause})" if self.cause else "")


class Changes(NamedTuple):
    """Those of the last refresh that changed anything. `leading` is empty unless that is the latest one."""

    refresh: Row | None
    every: list[Change]
    leading: list[Change]
    sentence: str


def what_changed(results: Results) -> Changes:
    """The first refresh only adds things, and so changes nothing."""
    money, lifts = results.rows("money_changes"), results.rows("lift_changes")
    number = max((row.refresh_id for row in (*money, *lifts)), default=1)
    every = []
    if number > 1:
        every = [*(_money(results, row) for row in money), *(_lift(results, row) for row in lifts)]
        every = sorted([*_total(results, number), *every], key=attrgetter("importance"), reverse=True)
    leading: dict[str | None, Change] = {}
    for change in every if number == results.refresh.refresh_id else ():
        if len(leading.keys() - {None}) < _LEADING:
            leading.setdefault(change.campaign, change)
    sentence = _sentence(results, len(every) if leading else 0)
    return Changes(results.row("refreshes", refresh_id=number), every, list(leading.values()), sentence)


def _sentence(results: Results, count: int) -> str:
    if results.refresh.refresh_id == 1:
        return "This is the first refresh."
    earlier = results.refreshes[-2:-1]
    since = formatting.moment(earlier[0].refreshed_at) if earlier else "the last refresh"
    compared = (results.tables["money_history"]["refresh_id"] == results.refresh.refresh_id - 1).any()
    if count:
        sentence = f"{formatting.plural(count, 'change')} since {since}."
    else:
        sentence = f"No {'verdict, profit or ' if compared else ''}lift has moved since {since}."
    return sentence if compared else f"{sentence} That refresh kept no profits or verdicts to compare with."


def _total(results: Results, number: float) -> list[Change]:
    old, new = (results.row("total_history", refresh_id=at, measure="profit") for at in (number - 1, number))
    # A refresh that has left the history had a total all the same.
    if not results.rows("money_changes") or not (old or results.row("refreshes", refresh_id=number - 1)):
        return []
    totals = [row.total if row else math.nan for row in (old, new)]
    if not (known := new or old) or math.isclose(*totals, rel_tol=1e-9):
        return []
    before, after = (_profit(results, total, known.total_low, known.total_high) or "none" for total in totals)
    cause = ""
    if old and new and old.n_campaigns != new.n_campaigns:
        cause = f"from {formatting.plural(new.n_campaigns, 'campaign')}, not {old.n_campaigns:,.0f}"
    return [Change(None, None, before, after, cause, (4, 0))]


def _money(results: Results, row: Row) -> Change:
    """A new verdict matters most, and then the size of the move."""
    now = results.row("campaign_money", campaign=row.campaign)
    ends = (now.profit_low, now.profit_high) if now else (math.nan, math.nan)
    first, second = (_profit(results, profit, *ends) for profit in (row.previous_profit, row.profit))
    judged = row.verdict != row.previous_verdict
    before, after = first or "no profit figure", second or "no profit figure"
    if judged:
        before = f"{row.previous_verdict or 'no verdict'} {first}".strip()
        after = f"{row.verdict or 'no verdict'} {second}".strip()
    elif not first and not second:
        before, after = "", "still no verdict"
    cause = _cause(row.reason, _terms(results, row))
    if row.reason == "added":
        before, after, cause = "", f"new, {after}", ""
    elif row.reason == "removed":
        after, cause = "removed", ""
    old, new = (profit if math.isfinite(profit) else 0 for profit in (row.previous_profit, row.profit))
    return Change(row.campaign, None, before, after, cause, (3 if judged else 2, abs(new - old)))


def _profit(results: Results, value: float, low: float, high: float) -> str:
    unit = formatting.money(results.currency, signed=True)
    return unit.text(value, formatting.precision_of(low, high)) if math.isfinite(value) else ""


def _terms(results: Results, row: Row) -> dict[str, str]:
    """By term, its old and new value."""
    terms = {
        "cost": (formatting.money(results.currency).exact, row.previous_cost, row.cost),
        "margin": (lambda share: f"{100 * share:.3g}%", row.previous_margin, row.margin),
    }
    return {
        term: f", {write(old)} → {write(new)}" if math.isfinite(old) else f", now {write(new)}"
        for term, (write, old, new) in terms.items()
        if math.isfinite(new)
    }


def _cause(reason: str, terms: dict[str, str]) -> str:
    return "; ".join(_CAUSES.get(one, one) + terms.get(one.split()[-1], "") for one in reason.split(", "))


def _lift(results: Results, row: Row) -> Change:
    """A new grade matters most, and then a move that is large against the lift's own uncertainty."""
    now = results.row("lifts", campaign=row.campaign, outcome=row.outcome)
    precision = formatting.precision_of(now.lift_low, now.lift_high) if now else None
    size = abs(row.change) / now.lift_sd if now and now.lift_sd > 0 else math.nan
    unit = results.units.get(row.outcome, formatting.Unit(signed=True))
    missing = "no lift" if results.rows("log_campaigns", campaign=row.campaign) else "withheld"
    before = unit.text(row.previous_lift, precision) if math.isfinite(row.previous_lift) else missing
    after = unit.text(row.lift, precision) if math.isfinite(row.lift) else "withheld"
    cause = _cause(row.reason, {})
    if row.reason == "removed":
        before, after, cause = "", "removed", ""
    elif row.campaign in results.due:
        before, after, cause = "", f"lift due on {results.due[row.campaign]}", ""
    elif row.reason == "added":
        before, after, cause = "", f"new, at {after}" if math.isfinite(row.lift) else "new", row.evidence
    elif row.evidence not in (row.previous_evidence, "withheld"):
        cause += f"; now {row.evidence}"
    importance = int(row.evidence != row.previous_evidence), size if math.isfinite(size) else math.inf
    return Change(row.campaign, row.outcome, before, after, cause, importance)
