"""Campaign summaries made ready for the bias model: the first step, which every other step takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnnm_dagster.calibration.attributes import design, read_attributes
from rnnm_dagster.calibration.campaigns import read_campaigns
from rnnm_dagster.calibration.model import BiasModel
from rnnm_dagster.calibration.scales import CLEARLY, SCALES, Scale, choose_priors, choose_scale, read_priors
from rnnm_dagster.errors import InputError

MAX_VAGUENESS = 1e6  # beyond this, rounding swamps the posterior variance


@dataclass(frozen=True)
class OutcomeModel:
    """The modelled campaigns of one outcome, sorted by name. `rows` keeps the index of `Portfolio.rows`."""

    name: str
    rows: pd.DataFrame
    attributes: pd.DataFrame
    terms: list[str]
    scale: Scale
    model: BiasModel

    @property
    def pooled(self) -> NDArray[np.bool_]:
        """The campaigns whose lift comes from the model: all but those whose holdout stands alone."""
        return self.model.trains | ~self.rows["tested"].to_numpy()


@dataclass(frozen=True)
class Portfolio:
    """Every campaign and outcome, and a model for each outcome that has observational estimates."""

    rows: pd.DataFrame
    outcomes: tuple[OutcomeModel, ...]

    @property
    def trained(self) -> tuple[OutcomeModel, ...]:
        """The outcomes that have a holdout to learn from."""
        return tuple(outcome for outcome in self.outcomes if outcome.model.trains.any())


def prepare_portfolio(
    campaigns: pd.DataFrame,
    *,
    attributes: Sequence[str] = (),
    scale: str = "relative",
    priors: Mapping[str, float] | None = None,
) -> Portfolio:
    """Validate the summaries and set up a model per outcome. The arguments are those of `correct_bias`."""
    if scale not in SCALES:
        raise InputError(f'"{scale}" is not a scale. Choose from {", ".join(SCALES)}.')
    given = read_priors(priors)
    rows = read_campaigns(campaigns)
    names = list(dict.fromkeys([attributes] if isinstance(attributes, str) else attributes))
    for name in names:
        if name not in campaigns:
            raise InputError(f'campaigns has no column for the attribute "{name}". Add it, or leave it out.')
    values = campaigns[sorted(names, key=str)].reset_index(drop=True)
    modelled = rows[rows["modelled"]].sort_values("campaign", key=lambda names: names.astype(str))
    outcomes = (
        _outcome(name, part, read_attributes(part, values.loc[part.index]), scale, given)
        for name, part in modelled.groupby("outcome", sort=False, observed=True)
    )
    return Portfolio(rows, tuple(sorted(outcomes, key=lambda outcome: str(outcome.name))))


def _outcome(
    name: str, rows: pd.DataFrame, attributes: pd.DataFrame, wanted: str, given: Mapping[str, float]
) -> OutcomeModel:
    scale = choose_scale(rows, wanted)
    terms = design(attributes)
    trains = rows["trains"].to_numpy()
    obs_att, holdout_att = rows["obs_att"].to_numpy(), rows["holdout_att"].where(trains).to_numpy()
    obs, holdout = scale.to_model(obs_att), scale.to_model(holdout_att)
    obs_se = rows["obs_se"].to_numpy() / scale.step(obs_att)
    holdout_se = rows["holdout_se"].to_numpy() / scale.step(holdout_att)
    covariance = rows["holdout_cov"].to_numpy() / scale.step(obs_att) / scale.step(holdout_att)

    beyond_doubt = (np.abs(obs - holdout) - CLEARLY * np.hypot(obs_se, holdout_se))[trains]
    evident_bias = float(np.median(beyond_doubt)) if trains.any() else 0.0
    priors = choose_priors(rows, scale, given, int((attributes.nunique() > 1).sum()), evident_bias)
    model = BiasModel(terms.to_numpy(), obs, obs_se**2, holdout, holdout_se**2, covariance, trains, priors)
    if (
        given
        and trains.any()
        and model.term_sd.max() > MAX_VAGUENESS * np.sqrt(model.discrepancy**2 + model.noise).max()
    ):
        raise InputError(
            f"A prior is over {MAX_VAGUENESS:,.0f} times as large as any discrepancy with a holdout. "
            "Check its unit, or narrow it: a thousand times is as good as flat."
        )
    if scale.name == "relative" and trains.any():
        model = _with_baseline_noise(model)
    return OutcomeModel(name, rows, attributes, list(terms), scale, model)


def _with_baseline_noise(model: BiasModel) -> BiasModel:
    """Widen the observational errors, because the baseline B that scales the bias b is itself estimated.

    The corrected lift is treated_mean − (1 + b)·B, so B's error counts 1 + b times. A summary does not say
    how much of obs_se is B's, so this takes the share, all or none, that gives the wider interval.
    """
    bias = model.predicted_bias()
    return replace(model, obs_var=model.obs_var * np.maximum(1, (1 + bias.mean) ** 2 + bias.variance))
