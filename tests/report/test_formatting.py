from math import nan

import pytest

from rnnm_dagster.report import formatting

DOLLARS = formatting.money("$", signed=True)


@pytest.mark.parametrize(
    ("unit", "figures", "expected"),
    [
        (formatting.POINTS, (0.01234, 0.0051, 0.0196), ("+1.23\u00a0pts", "0.51 to 1.96")),
        (DOLLARS, (-12_345.6, -20_111, 3_049), ("−$12,300", "−$20,100 to $3,000")),
        (DOLLARS, (1.52, -0.74, 3.81), ("+$1.52", "−$0.74 to $3.81")),
        (DOLLARS, (2_345_678, 1_912_000, 2_804_000), ("+$2.35M", "$1.91M to $2.80M")),
        (formatting.money("CHF"), (120, 100, 140), ("CHF\u00a0120", "CHF\u00a0100 to CHF\u00a0140")),
        (formatting.COUNT, (1000.25, 1000.1, 1000.4), ("1,000.25", "1,000.10 to 1,000.40")),
        (formatting.MULTIPLE, (-0.0001, -0.5, 0.5), ("0.00×", "−0.50× to 0.50×")),
        (formatting.CHANGE, (0.254, 0.031, nan), ("+25.4%", "+3.10% or more")),
        (formatting.CHANGE, (0.7, -0.03, 3.3), ("+70%", "−3% to 330%")),
        (formatting.COUNT, (0, 0, 0), ("0", "0 to 0")),
        (formatting.COUNT, (nan, nan, nan), ("–", "")),
    ],
)
def test_a_figure_has_the_digits_that_its_interval_supports(unit, figures, expected):
    assert unit.ranged(*figures) == expected


def test_a_known_cost_is_not_rounded_like_an_estimate():
    assert [formatting.money("$").exact(cost) for cost in (123_456, 12.5, 0)] == ["$123,456", "$12.50", "$0"]


def test_a_chance_is_never_rounded_to_certainty():
    assert [formatting.percent(p) for p in (0, 0.004, 0.5, 0.996, 1)] == ["<1%", "<1%", "50%", ">99%", ">99%"]
