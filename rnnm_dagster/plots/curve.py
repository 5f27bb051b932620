"""The lift of a campaign in the logs, week by week."""

from rnnm_dagster.plots.chart import (
    GUIDE,
    MATCHED,
    NAIVE,
    ZERO,
    Chart,
    Columns,
    Layer,
    Style,
    dots,
    lift_axis,
    number_axis,
    rule,
)


def curve_chart(
    curve: Columns, window_days: float, *, binary: bool = False, title: str = "Cumulative matched lift"
) -> Chart:
    """From day, att, ci_low and ci_high. Both sides add up away from the send, where they are zero."""
    rows = zip(curve["day"], curve["att"], curve["ci_low"], curve["ci_high"], strict=True)
    weeks = sorted([(0.0, 0.0, 0.0, 0.0), *((day / 7, *figures) for day, *figures in rows)])
    end = [row for row in weeks if row[0] == window_days / 7]
    layers = [
        Layer("horizontal", ZERO, [(0, 0)]),
        rule(ZERO, 0),
        *_band(MATCHED, [row for row in weeks if row[0] >= 0], "Lift", "95% interval"),
        *_band(NAIVE, [row for row in weeks if row[0] <= 0], "Before", ""),
        rule(GUIDE, window_days / 7, "Window ends"),
        dots(MATCHED, [row[0] for row in end], [row[1] for row in end]),
    ]
    x = number_axis([window_days / 7, *(row[0] for row in weeks)], "Weeks from the send")
    return Chart(title, x, lift_axis([value for row in weeks for value in row[1:]], "Lift", binary), layers)


def _band(style: Style, rows: list[tuple[float, ...]], line: str, area: str) -> list[Layer]:
    outline = [(row[0], row[2]) for row in rows] + [(row[0], row[3]) for row in reversed(rows)]
    return [
        Layer("area", style, outline, area),
        Layer("line", style._replace(width=2), [(row[0], row[1]) for row in rows], line),
    ]
