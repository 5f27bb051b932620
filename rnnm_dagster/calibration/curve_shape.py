"""Whether a lift lasted or was only pulled forward. Most curves are too noisy to show either."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from rnnm_dagster.terms import KEY, Z95

# The peak is the best of several weeks, so it has to stand clearer than one that was named beforehand.
_PEAK_Z = 3
# With fewer of the sends followed to a week, a change in the curve may be a change of customers.
_SAME_SENDS = 0.9
_DAYS_AFTER = 14
LASTED, SOME, MOST = "lasted", "some", "most"


class Shape(NamedTuple):
    """The lift lasted, or some or most of it was pulled forward, as the curve on these two days shows."""

    name: str
    day: float
    last_day: float


class _Point(NamedTuple):
    day: float
    att: float
    se: float


def curve_shape(curve: Sequence[Any], window_days: float, lift: Any = None) -> Shape | None:
    """For the rows of `lift_curve` of a sum or a count. Whether anybody bought always evens out in time.

    Given the published `lift`, the shape must also hold after its correction.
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
    return Shape(*found, points[-1].day)


def pulled_forward(curves: pd.DataFrame, lifts: pd.DataFrame) -> set[str]:
    """The campaigns with a lift that fell back, unless that of their revenue clearly lasted.

    lifts: rows of `corrected_lift` for sums and counts, with the campaign's window_days and revenue.
    """
    rows, fell, lasted = dict(list(curves.groupby(KEY))), set(), set()
    lift: Any
    for lift in lifts[lifts["evidence"] != "withheld"].itertuples():
        curve = rows.get((lift.campaign, lift.outcome))
        if curve is not None and (shape := curve_shape(list(curve.itertuples()), lift.window_days, lift)):
            if shape.name != LASTED:
                fell.add(lift.campaign)
            elif lift.outcome == lift.revenue:
                lasted.add(lift.campaign)
    return fell - lasted


def _shape(points: Sequence[_Point], window_days: float) -> tuple[str, float] | None:
    """Its name, and the day that the last is compared with."""
    last, inside = points[-1], [point for point in points if point.day <= window_days]
    if last.day < window_days + _DAYS_AFTER:
        return None
    peak, end = max(inside, key=lambda point: point.att - _PEAK_Z * point.se), inside[-1]
    # Two totals that share their first weeks err alike, so this overstates the error of their difference.
    if peak.att > _PEAK_Z * peak.se and peak.att - last.att > Z95 * math.hypot(peak.se, last.se):
        return MOST if last.att + Z95 * last.se < peak.att / 2 else SOME, peak.day
    if end.att > Z95 * end.se and last.att - Z95 * last.se > max(peak.att, end.att) / 2:
        return LASTED, end.day
    return None


def _survives(shape: str, points: Sequence[_Point], window_days: float, lift: Any) -> bool:
    """A bias may pile up week by week, and so look like an effect that lasts or is paid back.

    The correction is known only for the window, so a lift that lasted is judged one more window on.
    """
    bias = next(point.att for point in points if point.day == window_days) - lift.lift
    corrected = [_Point(day, att - bias * day / window_days, se) for day, att, se in points]
    if shape != LASTED:
        other = _shape(corrected, window_days)
        return other is not None and other[0] in (shape, MOST)
    horizon = window_days + max(window_days, _DAYS_AFTER)
    later = next((point for point in corrected if point.day >= horizon), corrected[-1])
    return bool(lift.lift_low > 0 and later.att - Z95 * later.se > lift.lift / 2)
