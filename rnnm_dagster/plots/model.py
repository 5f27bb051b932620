"""Charts about the bias model of one outcome. `binary` shows lifts in percentage points."""

import numpy as np
from numpy.typing import ArrayLike

from rnnm_dagster.plots.chart import (
    CORRECTED,
    GUIDE,
    HOLDOUT,
    MATCHED,
    NAIVE,
    ZERO,
    Axis,
    Chart,
    Columns,
    Layer,
    dots,
    histogram,
    intervals,
    lift_axis,
    name_axis,
    number_axis,
    rule,
)

HOLDOUT_ROWS = 20
BANDS = 60
UNITS = {"relative": "share of the baseline", "log": "log scale", "additive": "per customer"}


def bias_chart(
    draws: ArrayLike, prior_sd: float, scale: str, *, spread: bool = False, title: str = ""
) -> Chart:
    """The average bias's posterior against its normal prior, or the spread's against its half-normal."""
    values = np.asarray(draws, float)
    low, high = np.quantile(values, [0.001, 0.999])
    ends = [0 if spread else min(low, -1.5 * prior_sd), max(high, 1.5 * prior_sd)]
    counts, edges = np.histogram(values, bins=BANDS // 2, range=(low, high))
    posterior = counts / len(values) / np.diff(edges)
    grid = np.linspace(ends[0], ends[1], BANDS)
    prior = (1 + spread) * np.exp(-0.5 * (grid / prior_sd) ** 2) / (prior_sd * np.sqrt(2 * np.pi))
    layers = [
        rule(ZERO, 0),
        Layer("line", GUIDE._replace(width=1.5), list(zip(grid, prior, strict=True)), "Prior"),
        histogram(CORRECTED, edges[:-1], edges[1:], posterior, "Posterior, given the holdouts"),
    ]
    name = "Spread of the bias between campaigns" if spread else "Average bias of the matched lift"
    y = Axis(0, 1.05 * max(posterior.max(), prior.max()))
    return Chart(title or name, _bias_axis(ends, "Bias", scale), y, layers)


def attributes_chart(parameters: Columns, scale: str) -> Chart:
    """The rows of `parameters` (parameter, mean, low, high) that are attributes' effects."""
    names = [name.removeprefix("attribute[").removesuffix("]") for name in parameters["parameter"]]
    low, high, places = parameters["low"], parameters["high"], range(len(names))
    layers = [
        rule(ZERO, 0),
        intervals(CORRECTED._replace(width=1.5), low, high, places),
        dots(CORRECTED, parameters["mean"], places, "Effect, 95% interval"),
    ]
    x = _bias_axis([0, *low, *high], "Extra bias", scale)
    return Chart("Bias by campaign attribute", x, name_axis(names), layers, row_height=16)


def _bias_axis(values: list[float], label: str, scale: str) -> Axis:
    percent = scale == "relative"
    return number_axis(values, f"{label}, {UNITS[scale]}", scale=100 if percent else 1, suffix="%" * percent)


def leave_one_out_chart(left_out: Columns, *, binary: bool = False) -> Chart:
    """Each holdout beside what the others predict for it. Of many, it keeps the worst misses."""
    names = ("campaign", "obs_att", "holdout_att", "predicted", "predicted_low", "predicted_high")
    rows = sorted(
        zip(*(left_out[name] for name in names), strict=True), key=lambda row: -abs(row[2] - row[3])
    )
    title = "Each holdout, predicted by the others"
    if len(rows) > HOLDOUT_ROWS:
        title += f" (worst {HOLDOUT_ROWS})"
    campaign, obs, holdout, predicted, low, high = zip(*rows[:HOLDOUT_ROWS], strict=True)
    places = range(len(campaign))
    layers = [
        rule(ZERO, 0),
        intervals(CORRECTED._replace(width=1.5), low, high, places),
        dots(MATCHED, obs, places, "Matched"),
        dots(CORRECTED, predicted, places, "Predicted, 95% interval"),
        dots(HOLDOUT, holdout, places, "Holdout"),
    ]
    x = lift_axis([*obs, *holdout, *low, *high], "Lift", binary)
    return Chart(title, x, name_axis(campaign), layers, row_height=16)


def sensitivity_chart(sensitivity: Columns) -> Chart:
    """How far each campaign's lift moves under each other prior, from prior and shift."""
    priors = list(dict.fromkeys(sensitivity["prior"]))
    shifts = list(sensitivity["shift"])
    layers = [rule(ZERO, 0), dots(NAIVE, shifts, map(priors.index, sensitivity["prior"]), "Campaign")]
    x = number_axis([-0.5, 0.5, *shifts], "Move of the lift, in standard deviations")
    return Chart(
        "Sensitivity to the priors", x, name_axis(f"prior {name}" for name in priors), layers, row_height=16
    )
