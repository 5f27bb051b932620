"""Charts as Markdown, for the Dagster UI."""

from base64 import b64encode

from rnnm_dagster.plots import svg
from rnnm_dagster.plots.chart import Chart


def markdown_image(chart: Chart) -> str:
    """An inline image. The title is inside the picture, so no user's text is read as Markdown."""
    return f"![Chart](data:image/svg+xml;base64,{b64encode(svg.draw(chart, 560).encode()).decode()})"
