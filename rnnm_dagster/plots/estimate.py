"""Charts about one campaign and outcome. `binary` shows lifts in percentage points."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from rnnm_dagster.plots.chart import (
    CORRECTED,
    GUIDE,
    MATCHED,
    NAIVE,
    ZERO,
    Axis,
    Chart,
    Columns,
    Layer,
    dots,
    histogram,
    intervals,
    lift_axis,
    name_axis,
    number_axis,
    rule,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BALANCE_GUIDE = 0.1
BALANCE_ROWS = 10
SEGMENT_ROWS = 24


def balance_chart(balance: Columns, *, title: str = "Balance before and after matching") -> Chart:
    """A Love plot of feature, before and after. Of many features, it keeps the worst on either count."""
    rows = [
        (feature, abs(before), abs(after))
        for feature, before, after in zip(
            balance["feature"], balance["before"], balance["after"], strict=True
        )
    ]
    label = "Standardised difference"
    if len(rows) > BALANCE_ROWS:
        label += f" (worst {BALANCE_ROWS} of {len(rows):,})"
        rows.sort(key=lambda row: -row[2])
        half = BALANCE_ROWS // 2
        rows = rows[:half] + sorted(rows[half:], key=lambda row: -row[1])[:half]
    rows.sort(key=lambda row: -row[1])
    before, after, places = [row[1] for row in rows], [row[2] for row in rows], range(len(rows))
    layers = [
        rule(ZERO, 0),
        dots(NAIVE, before, places, "Before"),
        dots(MATCHED, after, places, "After"),
        rule(GUIDE, BALANCE_GUIDE, f"Under {BALANCE_GUIDE} is good"),
    ]
    x = number_axis([0, BALANCE_GUIDE, *before, *after], label)
    return Chart(title, x, name_axis(row[0] for row in rows), layers, row_height=16)


def overlap_chart(overlap: Columns, *, title: str = "Overlap") -> Chart:
    """Each arm's share by propensity, back to back, from bin_low, bin_high, treated and control."""
    low, high = list(overlap["bin_low"]), list(overlap["bin_high"])
    treated, control = _shares(overlap["treated"], 1), _shares(overlap["control"], -1)
    layers = [
        histogram(MATCHED, low, high, treated, "Exposed"),
        histogram(NAIVE, low, high, control, "Not exposed"),
        Layer("horizontal", ZERO, [(0, 0)]),
    ]
    y = number_axis([0, *treated, *control], "Share of the group", scale=100, suffix="%")
    y = replace(y, ticks=[(at, text.lstrip("−")) for at, text in y.ticks])
    x = number_axis([*low, *high], "Chance of being exposed", scale=100, suffix="%")
    return Chart(title, x, y, layers)


def _shares(counts: Iterable[float], sign: int) -> list[float]:
    counts = list(counts)
    total = sum(counts) or 1
    return [sign * count / total for count in counts]


def projections_chart(
    projection_atts: Iterable[float],
    att: float,
    ci_low: float,
    ci_high: float,
    *,
    binary: bool = False,
    title: str = "Spread over projections",
) -> Chart:
    """A histogram of the projections' estimates, inside the interval that sampling noise gives."""
    atts = [value for value in projection_atts if math.isfinite(value)]
    label = lift_axis([], "Matched lift", binary).label
    x = number_axis([*atts, ci_low, ci_high], label, scale=100 if binary else 1)
    width = (x.high - x.low) / 40
    counts = Counter(int((value - x.low) / width) for value in atts)
    bins = range(min(counts, default=0), max(counts, default=-1) + 1)
    edges = [x.low + width * index for index in bins]
    tallest = max(counts.values(), default=1)
    layers = [
        histogram(MATCHED, edges, [edge + width for edge in edges], [counts[i] for i in bins], "Projections"),
        rule(MATCHED, att, "Median"),
        rule(GUIDE, ci_low, "95% interval"),
        rule(GUIDE, ci_high),
    ]
    y = number_axis([0, max(tallest, 4)], "Projections")
    return Chart(title, x, replace(y, low=0, ticks=[tick for tick in y.ticks if tick[0] >= 0]), layers)


def segments_chart(segments: Columns, overall: float, *, binary: bool = False) -> Chart:
    """The lift of the largest levels, from the columns of `segment_lift`."""
    sizes = list(segments["n_treated"])
    kept = sorted(sorted(range(len(sizes)), key=lambda row: -sizes[row])[:SEGMENT_ROWS])
    segment, level, lift, low, high = (
        [values[row] for row in kept]
        for values in (list(segments[name]) for name in ("segment", "level", "lift", "lift_low", "lift_high"))
    )
    places, style = range(len(kept)), MATCHED if "uncalibrated" in segments["evidence"] else CORRECTED
    layers = [
        rule(ZERO, 0),
        intervals(style, low, high, places),
        dots(style, lift, places, "Segment, 95% interval"),
        rule(GUIDE, overall, "Everyone"),
    ]
    title = "Lift by segment" + (
        f" (largest {len(kept)} of {len(sizes):,})" if len(kept) < len(sizes) else ""
    )
    names = name_axis(f"{name}: {value}" for name, value in zip(segment, level, strict=True))
    x = lift_axis([*low, *high, overall], "Lift", binary)
    return Chart(title, x, names, layers, row_height=16)


def history_chart(history: Columns, *, binary: bool = False) -> Chart:
    """The published lift at each refresh, oldest first, from refreshed_at, lift, lift_low and lift_high."""
    times, lift, low, high = (
        list(history[name]) for name in ("refreshed_at", "lift", "lift_low", "lift_high")
    )
    known = [row for row in range(len(times)) if math.isfinite(lift[row] + low[row] + high[row])]
    band = [(row, low[row]) for row in known] + [(row, high[row]) for row in reversed(known)]
    layers = [
        Layer("horizontal", ZERO, [(0, 0)]),
        Layer("area", CORRECTED, band, "95% interval"),
        Layer("line", CORRECTED._replace(width=2), [(row, lift[row]) for row in known], "Lift"),
        dots(CORRECTED, known[-1:], [lift[row] for row in known[-1:]]),
    ]
    last = len(times) - 1
    same_day = times[0].date() == times[-1].date()
    ticks = [
        (row, f"{times[row]:%H:%M}" if same_day else f"{times[row].day} {times[row]:%b}")
        for row in sorted({round(last * step / 3) for step in range(4)})
    ]
    x = Axis(-0.04 * last - 0.01, 1.04 * last + 0.01, ticks, "Refresh")
    return Chart("Lift over time", x, lift_axis([*low, *high], "Lift", binary), layers)


def plot_estimate(
    balance: Columns,
    overlap: Columns,
    projection_atts: Iterable[float],
    att: float,
    ci_low: float,
    ci_high: float,
) -> "Figure":
    """Balance, overlap and the spread over projections, side by side."""
    from rnnm_dagster.plots.figure import figure

    spread = projections_chart(projection_atts, att, ci_low, ci_high)
    return figure(balance_chart(balance), overlap_chart(overlap), spread)
