"""The scales on which campaigns share their bias, and the priors on each."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from numbers import Real

import numpy as np
import pandas as pd

from rnnm_dagster.calibration.frames import Floats, refuse
from rnnm_dagster.errors import InputError

SCALES = ("relative", "additive", "log")
CLEARLY = 2.0  # standard errors


@dataclass(frozen=True)
class Scale:
    """Maps each campaign's lift to the model's scale and back. The last axis of a value is the campaign.

    unit: the matched baseline (`relative`), the treated mean (`log`) or 1 (`additive`).
    note: why this is not the scale that was asked for.
    """

    name: str
    unit: Floats
    note: str | None = None

    def to_model(self, lift: Floats) -> Floats:
        return -np.log1p(-lift / self.unit) if self.name == "log" else lift / self.unit

    def from_model(self, value: Floats) -> Floats:
        return -np.expm1(-value) * self.unit if self.name == "log" else value * self.unit

    def step(self, lift: Floats) -> Floats:
        """How much lift one unit of the model's scale is worth near this lift: the delta method's factor."""
        return self.unit - lift if self.name == "log" else self.unit


def choose_scale(rows: pd.DataFrame, wanted: str) -> Scale:
    """The scale asked for, or the nearest one that these campaigns support."""
    if wanted == "additive":
        return Scale("additive", np.ones(len(rows)))
    refuse(
        rows,
        rows["treated_mean"].isna(),
        f'treated_mean is missing, and the {wanted} scale needs it. Give it, or use scale="additive".',
    )
    treated_mean, obs_se = rows["treated_mean"].to_numpy(), rows["obs_se"].to_numpy()
    baseline = treated_mean - rows["obs_att"].to_numpy()
    unclear = baseline < CLEARLY * obs_se
    # A few sparse or negative baselines must not put all the others on a scale that ignores theirs.
    if unclear.sum() > max(0.25 * len(rows), len(rows) > 2):
        return Scale("additive", np.ones(len(rows)), "The matched baselines are not clearly positive.")
    note = None
    if wanted == "log":
        held = rows[rows["trains"]]
        vague = held["treated_mean"] - held["holdout_att"] < CLEARLY * held["holdout_se"]
        if not (unclear.any() or vague.any() or (treated_mean <= 0).any()):
            return Scale("log", treated_mean)
        note = "Some baselines are too imprecise for the log scale."
    return Scale("relative", np.maximum(np.abs(baseline), obs_se), note)


@dataclass(frozen=True)
class PriorScales:
    """Prior standard deviations of the average bias, of each attribute's effect, and of the spread."""

    mean_sd: float
    attribute_sd: float
    spread_sd: float


def read_priors(priors: Mapping[str, float] | None) -> dict[str, float]:
    """The priors that the user set, checked."""
    names = [field.name for field in fields(PriorScales)]
    if not isinstance(priors, Mapping | None):
        raise InputError(f"priors must be a dict with any of {', '.join(names)}.")
    for name, value in (priors or {}).items():
        if name not in names:
            raise InputError(f'"{name}" is not a prior. Choose from {", ".join(names)}.')
        if not isinstance(value, Real) or not 0 < float(value) < np.inf:
            raise InputError(f"The prior {name} is {value!r}, but must be a finite number above zero.")
    return {name: float(value) for name, value in (priors or {}).items()}


def typical_size(rows: pd.DataFrame, scale: Scale) -> float:
    """A baseline, on the model's scale."""
    if scale.name != "additive":
        return 1.0
    return float(rows[["treated_mean", "obs_att", "obs_se"]].abs().mean().max())


def choose_priors(
    size: float, scale: Scale, given: Mapping[str, float], n_attributes: int, evident_bias: float
) -> PriorScales:
    """The priors given, and defaults for the rest, on the model's scale.

    evident_bias: the size of bias that the holdouts put beyond doubt. The defaults widen to it, since a
    normal prior would otherwise pull a bias of several baselines towards zero with great confidence.
    """
    spread = max(0.3 * size, 0.5 * evident_bias)
    # The attributes share one budget, so that naming more of them does not widen every interval.
    defaults = PriorScales(max(size, evident_bias), spread / max(n_attributes, 1) ** 0.5, spread)
    # Priors meant for a unitless scale must not be read in the outcome's unit after a fall back.
    unit = size if scale.note else 1.0
    return PriorScales(**asdict(defaults) | {name: value * unit for name, value in given.items()})
