"""The forest plot: each campaign's naive, matched, holdout and corrected lift."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from rnnm_dagster.plots.chart import (
    CORRECTED,
    HOLDOUT,
    MATCHED,
    NAIVE,
    ZERO,
    Axis,
    Columns,
    Layer,
    lift_axis,
    rule,
)
from rnnm_dagster.terms import Z95

SERIES = {"Naive": NAIVE, "Matched": MATCHED, "Holdout": HOLDOUT, "Corrected": CORRECTED}
OFFSETS = dict(zip(SERIES, (-0.3, -0.1, 0.1, 0.3), strict=True))


class Mark(NamedTuple):
    value: float
    low: float = math.nan
    high: float = math.nan


def readings(lift: Columns) -> list[dict[str, Mark]]:
    """For each row, the estimates that it has, by the names in `SERIES`.

    Needs lift, lift_low, lift_high and evidence; uses naive_att, obs_att, obs_se, holdout_att and holdout_se
    where they are there. Only a lift that a holdout has informed is called corrected, and a withheld one
    shows nothing.
    """
    names = ("naive_att", "obs_att", "obs_se", "holdout_att", "holdout_se", "lift", "lift_low", "lift_high")
    grades = list(lift["evidence"])
    columns = [lift[name] if name in lift else [math.nan] * len(grades) for name in names]
    result = []
    for evidence, naive, obs, obs_se, holdout, holdout_se, *final in zip(grades, *columns, strict=True):
        row = {
            "Naive": Mark(naive),
            "Matched": Mark(obs, obs - Z95 * obs_se, obs + Z95 * obs_se),
            "Holdout": Mark(holdout, holdout - Z95 * holdout_se, holdout + Z95 * holdout_se),
            "Matched" if evidence == "uncalibrated" else "Corrected": Mark(*final),
        }
        shown = {name: reading for name, reading in row.items() if math.isfinite(reading.value)}
        result.append({} if evidence == "withheld" else shown)
    return result


def forest_axis(rows: Sequence[dict[str, Mark]], label: str, binary: bool) -> Axis:
    """Holds every estimate, and every interval but a holdout's, which can be wide enough to hide the rest."""
    values = [
        value
        for row in rows
        for name, reading in row.items()
        for value in (reading[:1] if name == "Holdout" else reading)
    ]
    return lift_axis(values, label, binary)


def forest_layers(rows: Sequence[dict[str, Mark]], x: Axis) -> list[Layer]:
    """Row i at y = i, with a lane for each series. Intervals stop at the edge of the axis."""
    layers = [rule(ZERO, 0)]
    for name, style in SERIES.items():
        found = [(row[name], place + OFFSETS[name]) for place, row in enumerate(rows) if name in row]
        ends = [
            (end, y)
            for reading, y in found
            if math.isfinite(reading.low + reading.high)
            for end in (max(reading.low, x.low), min(reading.high, x.high))
        ]
        layers.append(Layer("segments", style, ends))
        layers.append(Layer("dots", style, [(reading.value, y) for reading, y in found], name))
    return layers
