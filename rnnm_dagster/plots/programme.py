"""What all marketing added in each quarter, by the global control group and by the campaigns' lifts."""

from rnnm_dagster.plots.chart import (
    CORRECTED,
    HOLDOUT,
    ZERO,
    Chart,
    Columns,
    dots,
    intervals,
    name_axis,
    number_axis,
    rule,
)

_SERIES = (
    (HOLDOUT, "Against the control group", ("total", "total_low", "total_high"), -0.15),
    (CORRECTED, "Sum of the campaigns", ("campaigns_total", "campaigns_low", "campaigns_high"), 0.15),
)


def programme_chart(quarters: Columns) -> Chart:
    """From rows of `programme_lift`."""
    layers, ends = [rule(ZERO, 0)], [0.0]
    for style, label, (value, low, high), offset in _SERIES:
        rows = [row + offset for row in range(len(quarters["quarter"]))]
        layers += [
            intervals(style, quarters[low], quarters[high], rows),
            dots(style, quarters[value], rows, label),
        ]
        ends += [*quarters[low], *quarters[high]]
    x = number_axis(ends, "Added in total, with 95% intervals")
    return Chart("All marketing, by quarter", x, name_axis(quarters["quarter"]), layers, row_height=36)
