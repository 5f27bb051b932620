"""What a lift curve shows, in a sentence. Most curves are too noisy to show anything, and get none."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from rnnm_dagster.plots.chart import Z95
from rnnm_dagster.report.formatting import Unit

# The peak is the best of several weeks, so it has to stand clearer than one that was named beforehand.
_PEAK_Z = 3
# With fewer of the sends followed to a week, a change in the curve may be a change of customers.
_SAME_SENDS = 0.9
_DAYS_AFTER = 14
PULLED_FORWARD = "only pulled forward"
_LASTED, _SOME, _MOST = "The lift lasted", "Some", "Most"


class _Point(NamedTuple):
    day: float
    att: float
    se: float


def curve_sentence(curve: Sequence[Any], window_days: float, unit: Unit, lift: Any = None) -> str | None:
    """For the rows of `lift_curve` of a sum or a count. Whether anybody bought always evens out in time.

    Given the published `lift`, the sentence must also hold after its correction.
    """
    rows = {row.day: row for row in curve if row.day > 0}
    if window_days not in rows:
        return None
    end = rows[window_days]
    points = [
        _Point(day, row.att, (row.ci_high - row.ci_low) / (2 * Z95))
        for day, row in sorted(rows.items())
        if row.n_treated >= _SAME_SENDS * end.n_treated
    ]
    found = _shape(points, window_days)
    if not found or (lift is not None and not _survives(found[0], points, window_days, lift)):
        return None
    first, last = (_figure(rows[day], unit) for day in (found[1], points[-1].day))
    if found[0] == _LASTED:
        return f"{_LASTED}: it was {first}, and {last}."
    return f"{found[0]} of the lift was {PULLED_FORWARD}: it reached {first}, and fell to {last}."


def _shape(points: Sequence[_Point], window_days: float) -> tuple[str, float] | None:
    """Its name, and the day that the last is compared with."""
    last, inside = points[-1], [point for point in points if point.day <= window_days]
    if last.day < window_days + _DAYS_AFTER:
        return None
    peak, end = max(inside, key=lambda point: point.att - _PEAK_Z * point.se), inside[-1]
    # Two totals that share their first weeks err alike, so this overstates the error of their difference.
    if peak.att > _PEAK_Z * peak.se and peak.att - last.att > Z95 * math.hypot(peak.se, last.se):
        return _MOST if last.att + Z95 * last.se < peak.att / 2 else _SOME, peak.day
    if end.att > Z95 * end.se and last.att - Z95 * last.se > max(peak.att, end.att) / 2:
        return _LASTED, end.day
    return None


def _survives(shape: str, points: Sequence[_Point], window_days: float, lift: Any) -> bool:
    """A bias may pile up week by week, and so look like an effect that lasts or is paid back.

    The correction is known only for the window, so a lift that lasted is judged one more window on.
    """
    bias = next(point.att for point in points if point.day == window_days) - lift.lift
    corrected = [_Point(day, att - bias * day / window_days, se) for day, att, se in points]
    if shape != _LASTED:
        other = _shape(corrected, window_days)
        return other is not None and other[0] in (shape, _MOST)
    horizon = window_days + max(window_days, _DAYS_AFTER)
    later = next((point for point in corrected if point.day >= horizon), corrected[-1])
    return bool(lift.lift_low > 0 and later.att - Z95 * later.se > lift.lift / 2)


def _figure(row: Any, unit: Unit) -> str:
    when = f"day {row.day:.0f}" if row.day % 7 else f"week {row.day / 7:.0f}"
    return "{} ({}) by {}".format(*unit.ranged(row.att, row.ci_low, row.ci_high), when)
