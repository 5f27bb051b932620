import base64
import subprocess
import sys
from math import inf, nan
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rnnm_dagster.plots import svg
from rnnm_dagster.plots.chart import MATCHED, Axis, Chart, Layer, name_axis, number_axis
from rnnm_dagster.plots.embed import markdown_image
from rnnm_dagster.plots.estimate import balance_chart, projections_chart
from rnnm_dagster.plots.figure import figure
from rnnm_dagster.plots.forest import readings
from rnnm_dagster.plots.model import bias_chart
from rnnm_dagster.plots.portfolio import forest_chart, plot_correction
from tests.report.published import HOSTILE, matched


def lifts(campaigns, evidence="calibrated"):
    lift = np.arange(len(campaigns), dtype=float)
    figures = {"lift": lift, "lift_low": lift - 1, "lift_high": lift + 1, "naive_att": lift + 3}
    return pd.DataFrame({"campaign": campaigns, "evidence": evidence, **figures})


def layer(chart, label):
    return next(layer for layer in chart.layers if layer.label == label)


@pytest.mark.parametrize("values", [[0, 1], [-3e9, 8e9], [1e-9, 3e-9], [5, 5], [0], [], [nan, inf, -2, 7]])
def test_an_axis_holds_its_values_and_its_ticks_say_where_they_are(values):
    axis = number_axis(values)
    assert all(axis.low < value < axis.high for value in values if np.isfinite(value))
    assert 2 <= len(axis.ticks) <= 7
    for at, text in axis.ticks:
        assert float(text.replace("−", "-").replace("bn", "e9")) == pytest.approx(at, rel=1e-9, abs=0)


def test_long_names_get_labels_that_differ_and_a_tooltip():
    long = [
        f"2026 spring loyalty {a} reactivation email to the {b} lapsed customers" for a in "AB" for b in "XY"
    ]
    axis = name_axis(long)
    assert len({text for _, text in axis.ticks if len(text) <= 26}) == 4
    drawing = ElementTree.fromstring(svg.draw(Chart("", Axis(0, 1), axis, [])))
    assert [title.text for title in drawing.findall(".//{*}title")] == long


def test_both_drawings_put_a_point_where_the_axes_say():
    x, y = Axis(0, 10, [(2, "two"), (8, "eight")]), Axis(0, 10, [(1, "one"), (9, "nine")])
    chart = Chart("", x, y, [Layer("line", MATCHED, [(2, 9), (8, 1)])])
    drawing = ElementTree.fromstring(svg.draw(chart))
    texts = {text.text: text.attrib for text in drawing.findall(".//{*}text")}
    path = [float(number) for number in drawing.findall("{*}path")[-1].get("d")[1:].split()]
    expected = [texts["two"]["x"], texts["nine"]["y"], texts["eight"]["x"], texts["one"]["y"]]
    assert path == pytest.approx([float(place) for place in expected], abs=5)
    assert path[1] < path[3]
    assert figure(chart).axes[0].lines[0].get_xydata().tolist() == [[2, 9], [8, 1]]


def test_a_love_plot_of_many_features_keeps_the_one_that_matching_left_worst():
    before, after = np.linspace(0, 1, 200), np.full(200, 0.01)
    after[3] = -0.4
    chart = balance_chart({"feature": [f"x{i}" for i in range(200)], "before": before, "after": after})
    rows = {name: row for row, name in chart.y.ticks}
    assert (0.4, rows["x3"]) in layer(chart, "After").points
    assert (1.0, rows["x199"]) in layer(chart, "Before").points
    assert "of 200" in chart.x.label


def test_the_forest_calls_no_uncalibrated_lift_corrected_and_shows_no_withheld_one():
    found = readings(lifts(["a", "b", "c"], ["calibrated", "uncalibrated", "withheld"]))
    assert [set(row) for row in found] == [{"Naive", "Corrected"}, {"Naive", "Matched"}, set()]


def test_a_long_forest_says_that_it_keeps_the_largest():
    chart = forest_chart(lifts([f"c{i}" for i in range(500)]))
    assert chart.y.ticks[0][1] == "c499"
    assert "25 of 500" in chart.title


@pytest.mark.parametrize(("spread", "prior"), [(False, stats.norm(0, 0.5)), (True, stats.halfnorm(0, 0.5))])
def test_the_prior_and_the_posterior_are_densities_on_one_scale(spread, prior):
    chart = bias_chart(np.random.default_rng(0).normal(0.4, 0.05, 5000), 0.5, "relative", spread=spread)
    x, y = np.transpose(layer(chart, "Prior").points)
    assert y == pytest.approx(prior.pdf(x))
    x, y = np.transpose(chart.layers[-1].points)
    assert np.trapezoid(y, x) == pytest.approx(1, abs=0.01)


def test_an_outcome_that_never_varies_still_draws():
    assert "nan" not in svg.draw(projections_chart([0.0] * 50, 0.0, 0.0, 0.0))


def test_names_stay_text_in_markdown_images():
    image = markdown_image(forest_chart(lifts(["<b>&</b>", "bell\x07"]), title="](x) <i>"))
    assert "(x)" not in image
    drawing = ElementTree.fromstring(base64.b64decode(image.partition("base64,")[2][:-1]))
    assert {"<b>&</b>", "bell ", "](x) <i>"} <= {text.text for text in drawing.findall(".//{*}text")}


def test_figures_show_in_a_notebook_and_save(tmp_path):
    # As mathematics, the last name would not parse.
    assert plot_correction(lifts([*HOSTILE[:5], r"$\oops{$"]))._repr_png_().startswith(b"\x89PNG")
    matched().plot().savefig(tmp_path / "estimate.pdf")
    assert (tmp_path / "estimate.pdf").read_bytes().startswith(b"%PDF")


def test_the_report_does_not_load_matplotlib():
    code = "import sys, rnnm_dagster.report.page; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
