"""Why a campaign has no lift or no verdict, and what its owner can do about that."""

import math
from typing import NamedTuple

from rnnm_dagster.report.payoff import HELD_BACK, STALE
from rnnm_dagster.report.results import Results, Row
from rnnm_dagster.terms import TRUSTED

_HOLD_OUT = "Hold out a random share next time."
# By blocking check. A cause comes before its symptoms: poor overlap also spoils the balance.
REMEDIES = {
    "post_treatment": "The campaign seems to have changed a covariate. Use only columns from before it.",
    "overlap": f"Nearly everyone of its kind was targeted, so look-alikes are missing. {_HOLD_OUT}",
    "exposure": f"Its look-alikes were sent it soon afterwards. {_HOLD_OUT}",
    "events": "The outcome is too rare to measure. Use a larger audience or a more common outcome.",
    "effective_sample": "Too few customers can be compared. Add more customers, or use a holdout.",
    "balance": f"No unexposed customers are enough like those it reached. {_HOLD_OUT}",
}
_LONGEST_IN_A_ROW = 200


class NoVerdict(NamedTuple):
    brief: str
    full: str


def why_no_lift(results: Results, status: Row, lift: Row | None) -> str:
    """Whole sentences that fit in a row of the table."""
    if status.campaign in results.due:
        return f"Lift due on {results.due[status.campaign]}"
    if lift:
        return _remedy(results, lift)
    if status.reason:
        return _if_short(status.reason, "It failed in this refresh. Open it to see what to fix.")
    return "It has other outcomes than this one."


def remedy_by_check(checks: list[Row]) -> str | None:
    failed = {check.name for check in checks if check.blocking and not check.passed}
    return next((text for name, text in REMEDIES.items() if name in failed), None)


def _remedy(results: Results, lift: Row) -> str:
    if found := remedy_by_check(
        results.rows("matching_checks", campaign=lift.campaign, outcome=lift.outcome)
    ):
        return found
    logged = results.row("log_campaigns", campaign=lift.campaign)
    action = (
        "Check its logs, or hold out a random share next time." if logged and logged.reason else _HOLD_OUT
    )
    return _if_short(f"{lift.reason} {action}", f"It cannot be measured: open it to see why. {action}")


def _if_short(text: str, otherwise: str) -> str:
    return text if len(text) <= _LONGEST_IN_A_ROW else otherwise


def current_money(results: Results, status: Row) -> Row | None:
    """None for a stale campaign, whose cost and margin may have changed since they were last read."""
    return None if status.stale else results.row("campaign_money", campaign=status.campaign)


def why_no_verdict(results: Results, status: Row) -> NoVerdict | None:
    """None if it has a verdict, or no lift to judge."""
    if status.stale:
        return NoVerdict(*HELD_BACK[STALE])
    money = results.row("campaign_money", campaign=status.campaign)
    lifts = results.rows("lifts", campaign=status.campaign)
    if not money or money.verdict or all(lift.evidence == "withheld" for lift in lifts):
        return None
    if money.no_verdict in HELD_BACK:
        brief, full = HELD_BACK[money.no_verdict]
        return NoVerdict(brief, full.replace("`", ""))
    if math.isfinite(money.profit):
        return NoVerdict("until its windows close", "It gets a verdict once all its windows have closed.")
    terms = {"cost": money.cost, "margin": _margin(results, money)}
    if missing := [name for name, value in terms.items() if math.isnan(value)]:
        return NoVerdict(
            f"no {' or '.join(missing)} is set",
            f"It has no {' or '.join(missing)}, so it gets no verdict. "
            f"Set its {' and '.join(missing)} in campaigns.yaml.",
        )
    if money.evidence == "withheld":
        return NoVerdict(
            "its revenue is withheld", "It gets no verdict while its lift in revenue is withheld."
        )
    if money.evidence and money.evidence not in TRUSTED:
        return NoVerdict(
            "no holdout yet", f"It gets no verdict until a holdout measures the bias. {_HOLD_OUT}"
        )
    return NoVerdict(
        "no revenue is set",
        "It has no revenue, so it gets no verdict. Set revenue or value_per_conversion in campaigns.yaml.",
    )


def break_even_return(results: Results, money: Row | None) -> float:
    """The return on spend at which the profit is zero, or NaN where no profit is worked out."""
    if not money or not math.isfinite(money.profit):
        return math.nan
    margin = _margin(results, money)
    return 1 / margin if margin else math.inf


def _margin(results: Results, money: Row) -> float:
    return next((row.margin for row in results.rows("campaigns", campaign=money.campaign)), math.nan)
