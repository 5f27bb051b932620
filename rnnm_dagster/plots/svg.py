"""Draws a chart as SVG text. Each layer is one path, which keeps a page of thousands of charts light."""

from functools import lru_cache
from html import escape
from itertools import zip_longest
from unicodedata import east_asian_width

from rnnm_dagster.plots.chart import GRID, INK, MUTED, Chart, Layer, Style, shorten

WIDTH = 380
PLOT_HEIGHT = 160
# Text cannot be measured here. These are widths at size 11 in DejaVu Sans, the widest of the usual fonts.
LETTER, CAPITAL, FULL_WIDTH = 7.0, 8.7, 14.0
WIDTHS = {
    **dict.fromkeys(" .,:;'ijlI", 3.7),
    **dict.fromkeys("frt-()/", 4.6),
    **dict.fromkeys("csz_", 6.1),
    **dict.fromkeys("w+−=<>#&~×", 9.3),
    **dict.fromkeys("mMW%@…—œæŒÆ", 11.5),
}
TITLE_SCALE = 1.36  # bold, at size 13
NAMES_SHARE = 0.5
MARKERS = {
    "circle": "m-4 0a4 4 0 108 0 4 4 0 10-8 0",
    "ring": "m-3 0a3 3 0 106 0 3 3 0 10-6 0",
    "square": "m-3-3h6v6h-6z",
    "diamond": "m0-4.5 4.5 4.5-4.5 4.5-4.5-4.5z",
}
Box = tuple[float, float, float, float]  # left, top, right, bottom


def draw(chart: Chart, width: int = WIDTH) -> str:
    """The whole chart, valid both inside HTML and as a file."""
    legend, top = _legend(chart, width)
    room = min(max((_width(text) for _, text in chart.y.ticks), default=0), NAMES_SHARE * width)
    left = 10 + room + 18 * bool(chart.y.label)
    bottom = top + max(chart.row_height * len(chart.y.ticks), PLOT_HEIGHT)
    box = (round(left), top, width - 14, bottom)
    height = bottom + 40
    title = shorten(chart.title, width // 7)
    fit = _squeeze(TITLE_SCALE * _width(title), width - 8)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'height="{height}" role="img" aria-label="{escape(title)}" font-family="system-ui,Arial,sans-serif" '
        f'font-size="11" fill="{MUTED}"><path d="M0 0H{width}V{height}H0" fill="#fff"/>'
        f'<text x="4" y="15" font-size="13" font-weight="600" fill="{INK}"{fit}>{escape(title)}</text>'
        f"{legend}{_x_labels(chart, box, bottom + 15)}{_y_labels(chart, box, room)}{_marks(chart, box)}</svg>"
    )


def draw_row(chart: Chart, width: int, height: int) -> str:
    """The marks alone, for a table cell under a heading made by `draw_scale`."""
    return (
        f'<svg viewBox="0 0 {width} {height}" role="img" aria-label="{escape(chart.title)}">'
        f"{_marks(chart, (8, 0, width - 8, height))}</svg>"
    )


def draw_scale(chart: Chart, width: int) -> str:
    """The x ticks alone."""
    labels = _x_labels(chart, (8, 0, width - 8, 0), 11, caption=False)
    return f'<svg viewBox="0 0 {width} 14" font-size="11" fill="{MUTED}" aria-hidden="true">{labels}</svg>'


def draw_key(style: Style) -> str:
    """One marker, for a legend in HTML."""
    marker = _path("dots", style, f"M6 6{MARKERS[style.marker]}")
    return f'<svg viewBox="0 0 12 12" width="12" height="12" aria-hidden="true">{marker}</svg>'


@lru_cache(maxsize=4096)
def _width(text: str) -> float:
    return sum(
        WIDTHS.get(one)
        or (FULL_WIDTH if east_asian_width(one) in "WF" else CAPITAL if one.isupper() else LETTER)
        for one in text
    )


def _squeeze(width: float, room: float) -> str:
    """The attributes that keep a text within its room, whatever the reader's font."""
    return f' textLength="{room:.0f}" lengthAdjust="spacingAndGlyphs"' if width > room else ""


def _legend(chart: Chart, width: int) -> tuple[str, int]:
    """The legend, wrapped to the width, and where the plot can start below it."""
    parts, x, y = [], 4, 31
    for layer in chart.legend:
        length = round(27 + _width(layer.label))
        if x > 4 and x + length > width + 10:
            x, y = 4, y + 15
        shapes = {"dots": f"M{x + 6} {y}{MARKERS[layer.style.marker]}", "area": f"M{x} {y - 4}h12v8h-12z"}
        parts.append(_path(layer.kind, layer.style, shapes.get(layer.kind, f"M{x} {y}h12")))
        parts.append(f'<text x="{x + 17}" y="{y + 4}">{escape(layer.label)}</text>')
        x += length
    return "".join(parts), y + 14 if parts else 28


def _x_labels(chart: Chart, box: Box, y: float, caption: bool = True) -> str:
    left, _, right, _ = box
    scale = (right - left) / (chart.x.high - chart.x.low)
    texts = [
        f'<text x="{left + (at - chart.x.low) * scale:.0f}" y="{y}">{escape(text)}</text>'
        for at, text in chart.x.ticks
    ]
    if caption:
        label, room = chart.x.label, right + 8
        centre = min((left + right) / 2, right + 12 - min(_width(label), room) / 2)
        texts.append(
            f'<text x="{centre:.0f}" y="{y + 17}"{_squeeze(_width(label), room)}>{escape(label)}</text>'
        )
    return f'<g text-anchor="middle">{"".join(texts)}</g>'


def _y_labels(chart: Chart, box: Box, room: float) -> str:
    left, top, _, bottom = box
    scale = (bottom - top) / (chart.y.high - chart.y.low)
    texts = []
    for (at, text), name in zip_longest(chart.y.ticks, chart.y.names):
        place = f'x="{left - 6}" y="{bottom + 4 - (at - chart.y.low) * scale:.0f}"'
        tooltip = f"<title>{escape(name)}</title>" if name and name != text else ""
        texts.append(f"<text {place}{_squeeze(_width(text), room)}>{escape(text)}{tooltip}</text>")
    if chart.y.label:
        place = f'transform="translate(13 {(top + bottom) // 2})rotate(-90)" text-anchor="middle"'
        texts.append(f"<text {place}>{escape(chart.y.label)}</text>")
    return f'<g text-anchor="end">{"".join(texts)}</g>'


def _marks(chart: Chart, box: Box) -> str:
    left, top, right, bottom = box
    x_scale = (right - left) / (chart.x.high - chart.x.low)
    y_scale = (top - bottom) / (chart.y.high - chart.y.low)
    x_zero, y_zero = left - chart.x.low * x_scale, bottom - chart.y.low * y_scale

    def outline(layer: Layer) -> str:
        if layer.kind == "vertical":
            return "".join([f"M{x_zero + x * x_scale:.1f} {top}V{bottom}" for x, _ in layer.points])
        if layer.kind == "horizontal":
            return "".join([f"M{left} {y_zero + y * y_scale:.1f}H{right}" for _, y in layer.points])
        if layer.kind == "line":
            return "M" + " ".join(
                [f"{x_zero + x * x_scale:.1f} {y_zero + y * y_scale:.1f}" for x, y in layer.points]
            )
        places = [f"{round(x_zero + x * x_scale)} {round(y_zero + y * y_scale)}" for x, y in layer.points]
        if layer.kind == "dots":
            marker = MARKERS[layer.style.marker]
            return "".join([f"M{place}{marker}" for place in dict.fromkeys(places)])
        if layer.kind == "segments":
            return "".join([f"M{a} {b}" for a, b in zip(places[::2], places[1::2], strict=True)])
        return f"M{' '.join(places)}"

    grid = [f"M{round(x_zero + at * x_scale)} {top}V{bottom}" for at, _ in chart.x.ticks]
    if not chart.row_height:
        grid += [f"M{left} {round(y_zero + at * y_scale)}H{right}" for at, _ in chart.y.ticks]
    layers = [_path(layer.kind, layer.style, outline(layer)) for layer in chart.layers if layer.points]
    return f'<path d="{"".join(grid)}" stroke="{GRID}"/>{"".join(layers)}'


def _path(kind: str, style: Style, outline: str) -> str:
    if kind == "area":
        paint = f'fill="{style.colour}" fill-opacity=".3"'
    elif kind != "dots":
        dashes = ' stroke-dasharray="4 3"' if style.dashed else ""
        paint = f'fill="none" stroke="{style.colour}" stroke-width="{style.width}"{dashes}'
    elif style.marker == "ring":
        paint = f'fill="#fff" stroke="{style.colour}" stroke-width="1.5"'
    else:
        paint = f'fill="{style.colour}"'
    return f'<path d="{outline}" {paint}/>'
