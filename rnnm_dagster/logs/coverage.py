"""Which days an event log really covers. A feed that stalls must not read as customers who stopped buying."""

from collections import deque
from dataclasses import dataclass
from statistics import median

import numpy as np
from numpy.typing import NDArray

from rnnm_dagster.logs.columns import DAY

# A day is missing when it has under this share of the usual events for its weekday.
_MISSING_BELOW = 0.1
# Missing days count once they should have held this many events, which chance leaves out once in 100,000.
_EXPECTED = 12
_WEEKS = 8


@dataclass(frozen=True)
class Coverage:
    """In seconds: the log runs from `start` up to `end`, but for its `gaps` of two days or more."""

    start: int
    end: int
    gaps: list[tuple[int, int]]


def coverage(days: NDArray, rows: NDArray, last: int, horizon: int, ignore_gaps: bool) -> Coverage:
    """days, rows: the days that have events, in order. last: where the log stops. horizon: where any does."""
    counts = np.bincount(days - days[0], rows, -(-horizon // DAY) - days[0])
    weekly = np.convolve(counts, np.ones(7))[6:]
    # A few stray rows from long before, or dated far ahead, are not part of the log's span.
    busy = np.flatnonzero((weekly >= 0.02 * np.quantile(weekly[weekly > 0], 0.75)) & (counts > 0))
    first = int(busy[0])
    start = int(days[0] + first)
    if ignore_gaps:
        return Coverage(start * DAY, min(last, int(days[0] + busy[-1] + 1) * DAY), [])
    runs = [(start + a, start + b) for a, b in _missing_runs(counts[first:])]
    end = horizon
    if runs and runs[-1][1] * DAY >= horizon:
        end = runs.pop()[0] * DAY
    # A log that was exported some hours before the others is short of those hours.
    if (end - last) * rows.sum() >= _EXPECTED * max(last - start * DAY, DAY):
        end = last
    return Coverage(start * DAY, end, [(a * DAY, b * DAY) for a, b in runs if b - a > 1])


def _missing_runs(counts: NDArray) -> list[tuple[int, int]]:
    """Each day is judged by the same weekday in the weeks before, so a shop may close on Sundays."""
    recent = [deque[float](maxlen=_WEEKS) for _ in range(7)]
    runs: list[tuple[int, int]] = []
    began, expected, skipped = 0, 0.0, []
    for day, count in enumerate([*counts.tolist(), np.inf]):
        earlier = recent[day % 7]
        usual = median(earlier) if earlier and count else sum(earlier) / max(len(earlier), 1)
        # In a small shop one stray row is a tenth of a day's, so it takes a week's to end a run.
        trickle = (
            expected >= _EXPECTED
            and count < usual
            and (counts[day : day + 7].sum() <= _MISSING_BELOW * sum(median(own) for own in recent if own))
        )
        if trickle or count <= _MISSING_BELOW * usual:
            expected += usual
            skipped.append(count)
            continue
        if expected >= _EXPECTED:
            runs.append((began, day))
        else:
            for quiet, seen in enumerate(skipped, began):
                recent[quiet % 7].append(seen)
        earlier.append(count)
        began, expected, skipped = day + 1, 0.0, []
    return runs
