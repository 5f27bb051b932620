"""What can be said of a campaign's money, in the report and in the terminal alike."""

import math
from typing import Any

from rnnm_dagster.report import formatting
from rnnm_dagster.terms import TRUSTED

VERDICTS = ("lost money", "likely lost money", "too close to call", "likely paid off", "paid off")
UNLIKE, STALE = "unlike tested", "stale"
# By `campaign_money.no_verdict`: in a few words, and in full.
HELD_BACK = {
    STALE: (
        "its result is stale",
        "No verdict, and not in the totals: its refresh failed, so its data and its cost may have changed. "
        "Mend the fault and refresh.",
    ),
    UNLIKE: (
        "unlike any tested",
        "No verdict, and not in the totals: the holdouts cannot vouch for a campaign unlike any that was "
        "tested. Give one of its kind a holdout.",
    ),
    "pulled forward": (
        "its lift fell back",
        "No verdict, and not in the totals: its profit counts purchases that were only pulled forward. "
        "Lengthen `window_days` to count the fall.",
    ),
}


def is_priced(money: Any) -> bool:
    """Whether a row of campaign_money sets a cost against revenue that a holdout backs."""
    backed = money.evidence in TRUSTED and money.no_verdict != UNLIKE
    return backed and math.isfinite(money.cost + money.incremental_revenue)


def lacks_margin(money: Any) -> bool:
    return is_priced(money) and not math.isfinite(money.profit)


def break_even(margin: float, low: float, high: float) -> formatting.Ranged:
    """A margin cannot pass 100%, so a figure beyond that, or an unbounded one, is put in words."""
    if not low <= 1:
        return formatting.Ranged("Never", "a loss even at 100%")
    ends = f"{_share(low)} to {_share(high) if high <= 1 else 'over 100%'}"
    return formatting.Ranged(_share(margin) if margin <= 1 else "Over 100%", ends)


def break_even_of(money: Any) -> formatting.Ranged:
    """For a row of campaign_money. A stale one may have been stored without the figure."""
    if math.isnan(money.break_even_margin_low) and money.incremental_revenue_high > 0:
        return formatting.Ranged(formatting.MISSING, "")
    return break_even(money.break_even_margin, money.break_even_margin_low, money.break_even_margin_high)


def _share(margin: float) -> str:
    return f"{100 * margin:.2g}%" if 0.0001 <= margin < 0.1 else f"{margin:.0%}"
