"""What a lift curve shows, in a sentence. Most curves are too noisy to show anything, and get none."""

from collections.abc import Sequence
from typing import Any

from rnnm_dagster.calibration.curve_shape import LASTED, curve_shape
from rnnm_dagster.report.formatting import Unit

PULLED_FORWARD = "only pulled forward"


def curve_sentence(curve: Sequence[Any], window_days: float, unit: Unit, lift: Any = None) -> str | None:
    """The arguments are those of `curve_shape`."""
    if not (shape := curve_shape(curve, window_days, lift)):
        return None
    rows = {row.day: row for row in curve}
    first, last = (_figure(rows[day], unit) for day in (shape.day, shape.last_day))
    if shape.name == LASTED:
        return f"The lift lasted: it was {first}, and {last}."
    return (
        f"{shape.name.capitalize()} of the lift was {PULLED_FORWARD}: it reached {first}, and fell to {last}."
    )


def _figure(row: Any, unit: Unit) -> str:
    when = f"day {row.day:.0f}" if row.day % 7 else f"week {row.day / 7:.0f}"
    return "{} ({}) by {}".format(*unit.ranged(row.att, row.ci_low, row.ci_high), when)
