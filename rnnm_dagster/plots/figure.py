"""Draws charts with matplotlib, for use from Python. Slow to import, so never used by a refresh."""

import io
import math
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rnnm_dagster.plots.chart import GRID, INK, MUTED, Chart, Layer

MARKERS = {"circle": "o", "ring": "o", "square": "s", "diamond": "D"}
THEME: dict[Any, Any] = {
    "text.parse_math": False,  # names are text, even with two dollar signs in them
    "text.usetex": False,
    "font.size": 9,
    "axes.labelcolor": MUTED,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
}


class NotebookFigure(Figure):
    """Shows in a notebook without pyplot, which would keep every figure alive and show this one twice."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def figure(*charts: Chart) -> Figure:
    """The charts side by side."""
    rows = max(chart.row_height * len(chart.y.ticks) for chart in charts)
    size = (max(4.6 * len(charts), 7), max(3.8, 1.4 + rows / 80))
    with mpl.rc_context(THEME):
        result = NotebookFigure(figsize=size, layout="constrained")
        for chart, axes in zip(charts, result.subplots(1, len(charts), squeeze=False)[0], strict=True):
            _draw(chart, axes)
    return result


def _draw(chart: Chart, axes: Axes) -> None:
    for layer in chart.layers:
        if layer.points:
            _draw_layer(layer, axes)
    axes.set_xticks([at for at, _ in chart.x.ticks], [text for _, text in chart.x.ticks])
    axes.set_yticks([at for at, _ in chart.y.ticks], [text for _, text in chart.y.ticks])
    axes.set(xlim=(chart.x.low, chart.x.high), ylim=(chart.y.low, chart.y.high), axisbelow=True)
    axes.set(xlabel=chart.x.label, ylabel=chart.y.label)
    axes.set_title(chart.title, loc="left", color=INK, fontweight="bold", pad=24)
    axes.grid(axis="x" if chart.row_height else "both", color=GRID)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if chart.legend:
        axes.legend(
            loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, borderaxespad=0, borderpad=0.2,
            columnspacing=1, handlelength=1.2, handletextpad=0.4,
        )  # fmt: skip


def _draw_layer(layer: Layer, axes: Axes) -> None:
    style = layer.style
    x, y = [point[0] for point in layer.points], [point[1] for point in layer.points]
    line: dict[str, Any] = {
        "color": style.colour,
        "linewidth": 0.8 * style.width,
        "linestyle": "--" if style.dashed else "-",
    }
    if layer.kind == "dots":
        face = "white" if style.marker == "ring" else style.colour
        axes.plot(x, y, MARKERS[style.marker], color=style.colour, mfc=face, markersize=5, label=layer.label)
    elif layer.kind == "area":
        axes.fill(x, y, color=style.colour, alpha=0.3, linewidth=0, label=layer.label)
    elif layer.kind == "line":
        axes.plot(x, y, label=layer.label, **line)
    elif layer.kind == "segments":
        axes.plot(_in_pairs(x), _in_pairs(y), label=layer.label, solid_capstyle="butt", **line)
    else:
        add_rule, places = (axes.axvline, x) if layer.kind == "vertical" else (axes.axhline, y)
        for index, place in enumerate(places):
            add_rule(place, label="" if index else layer.label, **line)


def _in_pairs(values: list[float]) -> list[float]:
    """matplotlib lifts the pen at a NaN."""
    return [value for pair in zip(values[::2], values[1::2], strict=True) for value in (*pair, math.nan)]
