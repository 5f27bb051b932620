"""What came after each moment beside the outcome: the weeks around it, and the sends that followed."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnnm_dagster.customers import FollowUp
from rnnm_dagster.logs.cohort import Cohort, Moments
from rnnm_dagster.logs.columns import DAY
from rnnm_dagster.logs.covariates import measure, sends_known_until
from rnnm_dagster.logs.timeline import Numbers, Timeline

_WEEKS_BEFORE, _WEEKS_AFTER, _MOST_POINTS = 4, 12, 26


def curve_days(window_days: int) -> Numbers:
    """Week by week until well after the window, and the window's own end."""
    weeks = max(_WEEKS_AFTER, -(-2 * window_days // 7))
    step = -(-weeks // _MOST_POINTS)
    return np.union1d(7 * np.r_[-_WEEKS_BEFORE:0, step : weeks + step : step], [window_days])


def exposure(cohort: Cohort, rows: Moments, days: Numbers) -> NDArray[np.float64]:
    """(days, rows): the effect on each row by then, as a share of that on one sent it at the moment.

    A control who is sent it later has part of it. The effect is taken to build up evenly over the window.
    """
    sent = cohort.episodes
    own = Timeline.of(len(cohort.records.known), sent.who, sent.when, np.zeros(len(sent.who)))
    row, place = own.within(rows.who, rows.when, rows.when + days.max() * DAY)
    delay = own.at[place] - rows.when[row]
    shares = (np.clip((day * DAY - delay) / min(day * DAY, cohort.window), 0, 1) for day in days)
    return np.array([np.bincount(row, share, len(rows.who)) for share in shares])


def other_sends(cohort: Cohort, rows: Moments) -> pd.DataFrame:
    """Other campaigns' episodes that overlap a row's window.

    row, campaign, share (of that episode's window which lies inside), and later (it is no covariate).
    """
    records, sends = cohort.records, cohort.records.sends
    row, place = sends.within(rows.who, rows.when - records.windows.max(), rows.when + cohort.window)
    other, start, when = sends.value[place].astype(int), sends.at[place].astype(np.int64), rows.when[row]
    length = records.windows[other]
    share = (np.minimum(start + length, when + cohort.window) - np.maximum(start, when)) / length
    kept = records.opens[place] & (share > 0) & (other != cohort.number) & (other < len(records.names))
    campaigns = pd.Categorical.from_codes(other[kept], records.names).remove_unused_categories()
    later = start >= sends_known_until(cohort, when)
    return pd.DataFrame({"row": row[kept], "campaign": campaigns, "share": share[kept], "later": later[kept]})


def follow_up(cohort: Cohort, rows: Moments, outcomes: tuple[str, ...], others: pd.DataFrame) -> FollowUp:
    records, days = cohort.records, curve_days(cohort.window // DAY)
    values = {}
    for name in outcomes:
        outcome = records.logs.outcomes[name]
        span = records.index.coverage[outcome.events]
        ends = np.array([*(first for first, _ in span.gaps), span.end])
        covered = ends[np.minimum(ends.searchsorted(rows.when), len(ends) - 1)] - rows.when
        totals = measure(records, outcome, rows, days).astype(np.float32)
        totals[days[:, None] * DAY > covered] = np.nan
        values[name] = _by_day(totals, days)
    after = days[days > 0]
    later = others.loc[others["later"], ["row", "campaign", "share"]].reset_index(drop=True)
    return FollowUp(cohort.window // DAY, values, _by_day(exposure(cohort, rows, after), after), later)


def _by_day(values: NDArray, days: Numbers) -> pd.DataFrame:
    return pd.DataFrame(
        values.astype(np.float32, copy=False).T, columns=[str(day) for day in days], copy=False
    )
