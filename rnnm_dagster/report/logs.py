"""What is said of the logs and their campaigns, in the report, the terminal and the Dagster UI alike."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

import pandas as pd

from rnnm_dagster.report.formatting import day, percent

# In the reason of a campaign that only has to wait. One that can never be measured may have open windows too.
DUE = "lift is due when"
_NOT_EVENTS = ("sends", "customers", "holdouts")
_BEHIND = timedelta(days=2)
_UNJOINED = 0.1


class Finding(NamedTuple):
    log: str
    text: str


def due_dates(log_campaigns: pd.DataFrame) -> dict[str, str]:
    """By campaign with no lift yet, the day that the logs must reach."""
    rows = log_campaigns.dropna(subset=["due_at", "reason"]).itertuples()
    return {str(row.campaign): day(row.due_at) for row in rows if DUE in str(row.reason)}


def is_provisional(lift: Any) -> bool:
    """For a row of corrected_lift. One that is withheld has no figure to qualify."""
    return lift.provisional is True and lift.evidence != "withheld"


def gaps(logs: Sequence[Any]) -> Iterator[Finding]:
    """Each of these takes the rows of `logs`."""
    for row in logs:
        if pd.notna(row.gaps):
            yield Finding(
                row.log,
                f"It has next to no rows from {row.gaps}, so sends near those days are not measured. "
                "Fill the gap or, if it is real, set `ignore_gaps`.",
            )


def stalls(logs: Sequence[Any]) -> Iterator[Finding]:
    """By the other logs and not the clock, since an export of last year is not late."""
    latest = max((row.ends_at for row in logs if pd.notna(row.ends_at)), default=None)
    for row in logs:
        if row.log not in _NOT_EVENTS and (latest - row.ends_at >= _BEHIND or pd.notna(row.notes)):
            yield Finding(
                row.log,
                f"It stops on {last_day(row)}, though the logs have later rows. No window closes after that "
                "until it catches up. Check the export.",
            )


def unjoined(logs: Sequence[Any]) -> Iterator[Finding]:
    """Buyers who were sent nothing are ordinary, unless a list of all customers should have them."""
    listed = any(row.log == "customers" for row in logs)
    for row in logs:
        expected = row.log in ("sends", "holdouts") or (listed and row.log != "customers")
        if expected and row.unjoined > _UNJOINED * row.customers:
            yield Finding(
                row.log,
                f"{percent(row.unjoined / row.customers)} of its {row.customers:,.0f} ids are in no other "
                "log. Check that the logs write their ids alike.",
            )


def findings(logs: Sequence[Any]) -> list[Finding]:
    return [*stalls(logs), *gaps(logs), *unjoined(logs)]


def last_day(log: Any) -> str:
    """`ends_at` is the first moment that is not covered."""
    return day(log.ends_at - timedelta(seconds=1))
