"""Charts about one outcome across campaigns. `binary` shows lifts in percentage points."""

from dataclasses import replace
from typing import TYPE_CHECKING

from rnnm_dagster.plots.chart import (
    GRID,
    GUIDE,
    HOLDOUT,
    MATCHED,
    Chart,
    Columns,
    Layer,
    Style,
    dots,
    intervals,
    lift_axis,
    name_axis,
)
from rnnm_dagster.plots.forest import forest_axis, forest_layers, readings
from rnnm_dagster.terms import Z95

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FOREST_ROWS = 25


def forest_chart(lift: Columns, outcome: str = "", *, binary: bool = False, title: str = "") -> Chart:
    """The campaigns with the largest lifts. Needs campaign, and the columns of `forest.readings`."""
    rows = list(zip(lift["campaign"], lift["lift"], lift["evidence"], readings(lift), strict=True))
    rows.sort(key=lambda row: (not row[3], -row[1] if row[3] else 0))
    title = title or (f"Lift in {outcome}" if outcome else "Lift by campaign")
    if len(rows) > FOREST_ROWS:
        title += f" (largest {FOREST_ROWS} of {len(rows):,})"
        rows = rows[:FOREST_ROWS]
    names = [f"{name} (withheld)" if evidence == "withheld" else name for name, _, evidence, _ in rows]
    shown = [row[3] for row in rows]
    x = forest_axis(shown, "Lift and 95% interval", binary)
    dividers = Layer("horizontal", Style(GRID, width=1), [(0, row - 0.5) for row in range(1, len(rows))])
    return Chart(title, x, name_axis(names, 32), [dividers, *forest_layers(shown, x)], row_height=40)


def agreement_chart(
    discrepancy: Columns, outcome: str = "", *, binary: bool = False, title: str = ""
) -> Chart:
    """Matched against holdout lift, from obs_att, obs_se, holdout_att and holdout_se."""
    obs, holdout = list(discrepancy["obs_att"]), list(discrepancy["holdout_att"])
    across = intervals(HOLDOUT._replace(width=1), *_bounds(holdout, discrepancy["holdout_se"]), obs)
    upright = intervals(MATCHED._replace(width=1), *_bounds(obs, discrepancy["obs_se"]), holdout)
    upright = upright._replace(points=[(y, x) for x, y in upright.points])
    x = lift_axis(
        [value for point in (*across.points, *upright.points) for value in point], "Holdout", binary
    )
    layers = [
        across,
        upright,
        dots(HOLDOUT, holdout, obs, "Campaign, 95% intervals"),
        Layer("line", GUIDE, [(x.low, x.low), (x.high, x.high)], "No bias"),
    ]
    title = title or "Matched against holdout lift" + (f": {outcome}" if outcome else "")
    return Chart(title, x, replace(x, label="Matched"), layers)


def _bounds(values: list[float], errors: list[float]) -> tuple[list[float], list[float]]:
    pairs = list(zip(values, errors, strict=True))
    return [value - Z95 * se for value, se in pairs], [value + Z95 * se for value, se in pairs]


def plot_correction(lift: Columns) -> "Figure":
    """The forest plot as a figure."""
    from rnnm_dagster.plots.figure import figure

    return figure(forest_chart(lift))
