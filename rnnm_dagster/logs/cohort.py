"""Which of a campaign's sends can be measured yet, and from which moment."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rnnm_dagster.errors import InputError
from rnnm_dagster.logs.columns import DAY
from rnnm_dagster.logs.index import as_day
from rnnm_dagster.logs.records import Records
from rnnm_dagster.logs.timeline import Numbers

# A blast has nine in ten of its sends on this many days. Any other campaign is taken as triggered.
_BLAST_DAYS = 3
# What a trigger or a list reads is mostly this recent, so a gap here hides why a customer was picked.
_RECENT = 7 * DAY
# With this share of sends at the very second of the customer's own event, that event set them off.
_SIMULTANEOUS = 0.1


@dataclass(frozen=True)
class Moments:
    """Customers, each at a moment."""

    who: Numbers
    when: Numbers

    def __getitem__(self, rows: NDArray) -> "Moments":
        return Moments(self.who[rows], self.when[rows])


@dataclass(frozen=True)
class Cohort:
    """An episode is a send, with any repeats of it to that customer inside its window.

    episodes: all of them. measured: those whose history and window the logs cover. pending: how many wait.
    left_out: for each reason why some never will be measured, how many. delay: from a send to its moment.
    """

    records: Records
    number: int
    sends: int
    triggered: bool
    delay: int
    episodes: Moments
    measured: Moments
    pending: int
    left_out: dict[str, int]

    @property
    def window(self) -> int:
        return int(self.records.windows[self.number])

    def moment_of(self, at: Numbers) -> Numbers:
        return _moment(self.records, at, self.delay)

    def usable(self, moments: Moments) -> Moments:
        return moments[~np.any([*_obstacles(self.records, moments, self.window).values()], axis=0)]


def cohort_of(records: Records, number: int, same_day: str | None) -> Cohort:
    who, at, opens = records.sends_of(number)
    daily = np.sort(np.unique(at[opens] // DAY, return_counts=True)[1])
    triggered = bool(daily[-_BLAST_DAYS:].sum() < 0.9 * daily.sum())
    delay = _delay(records, number, Moments(who[opens], at[opens]), triggered, same_day)
    episodes = Moments(who[opens], _moment(records, at[opens], delay))
    left, counts = np.ones(len(episodes.who), bool), {}
    for reason, found in _obstacles(records, episodes, int(records.windows[number])).items():
        counts[reason], left = int((found & left).sum()), left & ~found
    pending = counts.pop("")
    left_out = {reason: count for reason, count in counts.items() if count}
    return Cohort(records, number, len(who), triggered, delay, episodes, episodes[left], pending, left_out)


def _moment(records: Records, at: Numbers, delay: int) -> Numbers:
    return (at if records.index.timed else at - at % DAY) + delay


def _delay(records: Records, number: int, sends: Moments, triggered: bool, same_day: str | None) -> int:
    """How far after a send its cause may be dated."""
    # One campaign's sends may have only their dates, in a log where others have times.
    if records.index.timed and (sends.when % DAY).any():
        for events in records.events.values():
            together = events.locate(sends.who, sends.when + 1) > events.locate(sends.who, sends.when)
            if together.mean() >= _SIMULTANEOUS:
                return 1
        return 0
    if triggered and not same_day:
        raise InputError(
            f'"{records.names[number]}" is sent on many days, and the logs have dates without times, so '
            "an event on the day of a send may be its cause or its effect. Set `same_day: before` if such "
            "events come before the send, or `same_day: after`, for the campaign or under `logs`."
        )
    return DAY if same_day == "before" else 0


def _obstacles(records: Records, moments: Moments, window: int) -> dict[str, NDArray[np.bool_]]:
    """By reason, which moments cannot be measured. Those under "" only have to wait."""
    spans, least, when = records.index.coverage, records.logs.min_history_days, moments.when
    start = max(spans[outcome.events].start for outcome in records.logs.outcomes.values())
    found = {
        f"the events begin on {as_day(start)}, under {least} days (`min_history_days`) before": (
            when < start + least * DAY
        ),
        "nothing was known of the customer before (a `customers` log with `since` helps)": (
            records.known[moments.who] > when
        ),
    }
    measured = {outcome.events for outcome in records.logs.outcomes.values()}
    waiting = np.zeros(len(when), bool)
    for name, span in spans.items():
        needed = when + window * (name in measured)
        waiting |= needed > span.end
        for first, stop in span.gaps:
            reason = f'"{name}" has a gap from {as_day(first)} to {as_day(stop - DAY)}'
            reason += " (if it is real, set `ignore_gaps`)"
            found[reason] = (needed > first) & (when - _RECENT < stop)
    return found | {"": waiting}
