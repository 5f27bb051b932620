"""What was known of each customer strictly before a moment, and what they did in the window from it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnnm_dagster.config.logs import LogOutcome
from rnnm_dagster.logs.cohort import Cohort, Moments
from rnnm_dagster.logs.columns import DAY, NEVER
from rnnm_dagster.logs.records import Records
from rnnm_dagster.logs.timeline import Numbers, Timeline

_NAMED_CAMPAIGNS = 24


def look_backs(cohort: Cohort, rows: Moments) -> pd.DataFrame:
    """Recency, tenure, and counts and amounts over doubling spans, of events and of other sends."""
    records, who, when = cohort.records, rows.who, rows.when
    history = (when.max() - min(span.start for span in records.index.coverage.values())) // DAY
    spans = 2 ** np.arange(max(int(history) - 1, 1).bit_length())
    labels = [*(f"last {span} days" if span > 1 else "last day" for span in spans), "all"]
    edges = np.r_[-NEVER, -spans[::-1] * DAY, 0]
    columns: dict[str, Any] = {"days as a customer": (when - records.known[who]) // DAY}
    if np.ptp(when // DAY):
        columns |= {"day": when // DAY, "weekday": (when // DAY + 3) % 7}
    for name, events in records.events.items():
        latest = events.latest(who, when)
        columns[f"{name}: days since last"] = np.where(latest < 0, np.nan, (when - events.at[latest]) // DAY)
        counts, sums = (
            each[::-1].cumsum(axis=0, dtype=each.dtype) for each in events.totals(who, when, edges)
        )
        columns |= {f"{name}: count, {label}": values for label, values in zip(labels, counts, strict=True)}
        if records.logs.events[name].amount:
            columns[f"{name}: last amount"] = np.where(latest < 0, 0.0, events.value[latest])
            columns |= {
                f"{name}: amount, {label}": values for label, values in zip(labels, sums, strict=True)
            }
    # A list that is mailed at the same moment was also chosen without knowing what this one would do.
    until = sends_known_until(cohort, when)
    own_who, own_at, _ = records.sends_of(cohort.number)
    own = Timeline.of(len(records.known), own_who, own_at, np.zeros(len(own_who)))
    others = (records.sends.totals(who, until, edges)[0] - own.totals(who, until, edges)[0])[::-1].cumsum(
        axis=0
    )
    columns |= {f"other sends: count, {label}": values for label, values in zip(labels, others, strict=True)}
    return pd.DataFrame(columns | dict(_recent_campaigns(cohort, who, until)), copy=False)


def sends_known_until(cohort: Cohort, when: Numbers) -> Numbers:
    """Other campaigns' sends before this are covariates, and those from it on are later sends."""
    return when + 1 if cohort.records.index.timed else when - cohort.delay + DAY


def _recent_campaigns(cohort: Cohort, who: Numbers, until: Numbers) -> Iterator[tuple[str, NDArray]]:
    """For the campaigns whose effects may still be running: 1 if just sent, down to 0 after two windows."""
    records, sends = cohort.records, cohort.records.sends
    rows, places = sends.within(who, until - 2 * records.windows.max(), until)
    other = sends.value[places].astype(int)
    left = 1 - (until[rows] - 1 - sends.at[places]) // DAY * DAY / (2 * records.windows[other])
    recent = records.opens[places] & (left > 0) & (other != cohort.number) & (other < len(records.names))
    rows, other, left = rows[recent], other[recent], left[recent]
    weight = np.bincount(other, left)
    for number in sorted(
        np.argsort(-weight, kind="stable")[: min(_NAMED_CAMPAIGNS, np.count_nonzero(weight))]
    ):
        own = other == number
        yield f"sent: {records.names[number]}", np.bincount(rows[own], left[own], len(who))


def measure(records: Records, outcome: LogOutcome, rows: Moments, days: Numbers) -> NDArray[np.float64]:
    """(days, rows): the outcome from the moment up to each of `days`, or back to a negative one."""
    zero = int(np.searchsorted(days, 0))
    counts, sums = records.events[outcome.events].totals(rows.who, rows.when, np.insert(days, zero, 0) * DAY)
    spans = sums if outcome.sum else counts
    totals = np.vstack([spans[:zero][::-1].cumsum(axis=0)[::-1], spans[zero:].cumsum(axis=0)])
    return (totals > 0 if outcome.any else totals).astype(float, copy=False)


def profiles(records: Records, rows: Moments) -> pd.DataFrame:
    """The covariates of the `customers` log, missing for those who are not in it yet.

    A guest who has a profile only because they signed up later would otherwise stand out as a future buyer.
    """
    who = np.where(records.signed_up[rows.who] <= rows.when, rows.who, -1)
    flags = records.profiles.select_dtypes(bool).columns
    return records.profiles.astype(dict.fromkeys(flags, np.float32)).reindex(who).reset_index(drop=True)
