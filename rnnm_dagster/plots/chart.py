"""What a chart shows, apart from how it is drawn.

A refresh draws thousands of charts for a large portfolio, and matplotlib takes about a tenth of a second
for each. So a chart is plain data: `svg` draws it for the report and the Dagster UI, `figure` for Python.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import Any, Literal, NamedTuple

import pandas as pd

# Charts only iterate over columns, so a dict of lists serves as well as a frame, and is much cheaper to make.
Columns = pd.DataFrame | Mapping[str, Sequence[Any]]
Point = tuple[float, float]

INK = "#1b2433"
MUTED = "#5b6575"
GRID = "#e4e7ec"
_WORD = re.compile(r"[^\W\d_]+|\d+")


class Style(NamedTuple):
    """Series differ in shape as well as colour, so that they read in greyscale and with colour blindness."""

    colour: str
    marker: Literal["circle", "ring", "square", "diamond"] = "circle"
    width: float = 1.5
    dashed: bool = False


NAIVE = Style("#79828f", "ring")
MATCHED = Style("#cc6f0a", "square")
HOLDOUT = Style("#0b8f7b", "diamond")
CORRECTED = Style("#2748c9", "circle", width=3)
ZERO = Style(INK, width=1)
GUIDE = Style("#79828f", width=1, dashed=True)


class Layer(NamedTuple):
    """Marks of one style. A layer with a label appears in the legend.

    `segments` joins the points two by two, and `area` fills the polygon that they outline. `vertical` and
    `horizontal` draw a rule through each point, right across the chart.
    """

    kind: Literal["dots", "segments", "line", "area", "vertical", "horizontal"]
    style: Style
    points: Sequence[Point]
    label: str = ""


@dataclass(frozen=True)
class Axis:
    """A range, and the labels along it. `low` is drawn at the left or at the bottom.

    `names` has the whole text of each tick, where the ticks may be shortened.
    """

    low: float
    high: float
    ticks: Sequence[tuple[float, str]] = ()
    label: str = ""
    names: Sequence[str] = ()


@dataclass(frozen=True)
class Chart:
    """With `row_height` (the least, in pixels) the y ticks are names, and the chart grows with them."""

    title: str
    x: Axis
    y: Axis
    layers: Sequence[Layer]
    row_height: int = 0

    @property
    def legend(self) -> list[Layer]:
        return [layer for layer in self.layers if layer.label and layer.points]


def number_axis(values: Iterable[float], label: str = "", *, scale: float = 1, suffix: str = "") -> Axis:
    """An axis that holds every finite value, with round ticks. Ticks read `scale` times the value."""
    finite = [value * scale for value in values if math.isfinite(value)] or [0.0]
    low, high = min(finite), max(finite)
    margin = 0.05 * (high - low) if high - low > 1e-9 * abs(high) else 0.5 * abs(high) or 1.0
    low, high = low - margin, high + margin
    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(power * size for size in (1, 2, 5, 10, 20) if (high - low) / (power * size) <= 6)
    text = _tick_format(step)
    ticks = range(math.ceil(low / step), math.floor(high / step) + 1)
    return Axis(
        low / scale, high / scale, [(i * step / scale, text(i * step) + suffix) for i in ticks], label
    )


def _tick_format(step: float) -> Callable[[float], str]:
    size, unit = next(pair for pair in ((1e9, "bn"), (1e6, "M"), (1e3, "k"), (0, "")) if step >= pair[0])
    return lambda value: f"{value / (size or 1):,.10g}{unit}".replace("-", "−") if value else "0"


def lift_axis(values: Iterable[float], label: str, binary: bool) -> Axis:
    """An axis of lifts that includes zero. Lifts of a yes/no outcome read in percentage points."""
    unit = "percentage points" if binary else "per customer"
    return number_axis([0.0, *values], f"{label}, {unit}", scale=100 if binary else 1)


def name_axis(names: Iterable[object], longest: int = 26) -> Axis:
    """Row i is at y = i, with the first at the top."""
    whole = [_printable(str(name)) for name in names]
    labels = _distinct(whole, longest)
    ticks = [(float(row), labels[name]) for row, name in enumerate(whole)]
    return Axis(max(len(ticks), 1) - 0.5, -0.5, ticks, names=whole)


def _distinct(names: Iterable[str], longest: int) -> dict[str, str]:
    """A short label for each name. Those that would look the same keep the words that tell them apart."""
    alike, labels = defaultdict(list), {}
    for name in dict.fromkeys(names):
        labels[name] = shorten(name, longest)
        alike[labels[name]].append(name)
    for group in alike.values():
        words = {name: Counter(_WORD.findall(name)) for name in group}
        shared = reduce(and_, words.values())
        for name in group:
            if own := shorten(" ".join(words[name] - shared), longest // 2):
                labels[name] = f"{name[: longest - len(own) - 2]}…{own}…"
    return labels


def _printable(text: str) -> str:
    return text if text.isprintable() else "".join(one if one.isprintable() else " " for one in text)


def shorten(text: str, longest: int) -> str:
    """One printable line, cut in the middle, since names in a series tend to differ at the end."""
    text, head = _printable(text), (longest - 1) // 2
    return text if len(text) <= longest else f"{text[:head]}…{text[head + 1 - longest :]}"


def dots(style: Style, x: Iterable[float], y: Iterable[float], label: str = "") -> Layer:
    """Markers, leaving out those with a missing coordinate."""
    return Layer("dots", style, [(a, b) for a, b in zip(x, y, strict=True) if math.isfinite(a + b)], label)


def intervals(style: Style, low: Iterable[float], high: Iterable[float], y: Iterable[float]) -> Layer:
    """Horizontal bars, leaving out those with a missing end."""
    bars = [bar for bar in zip(low, high, y, strict=True) if math.isfinite(sum(bar))]
    return Layer("segments", style, [point for a, b, at in bars for point in ((a, at), (b, at))])


def rule(style: Style, x: float, label: str = "") -> Layer:
    return Layer("vertical", style, [(x, 0.0)] if math.isfinite(x) else [], label)


def histogram(
    style: Style, low: Iterable[float], high: Iterable[float], y: Iterable[float], label: str
) -> Layer:
    """The outline of adjoining bars."""
    top = [point for a, b, height in zip(low, high, y, strict=True) for point in ((a, height), (b, height))]
    return Layer("area", style, [(top[0][0], 0), *top, (top[-1][0], 0)] if top else [], label)
