"""Campaign summaries made ready for the bias model: the first step, which every other step takes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from rnnm_dagster.calibration.attributes import design, read_attributes
from rnnm_dagster.calibration.campaigns import read_campaigns
from rnnm_dagster.calibration.empirical_bayes import with_learned_priors
from rnnm_dagster.calibration.evidence import Contrasts, Evidence
from rnnm_dagster.calibration.model import BiasModel
from rnnm_dagster.calibration.pooling import Pooling, pooled, unpooled
from rnnm_dagster.calibration.scales import (
    CLEARLY,
    SCALES,
    PriorScales,
    Scale,
    choose_priors,
    choose_scale,
    read_priors,
    typical_size,
)
from rnnm_dagster.calibration.signals import learned_terms, removed_bias
from rnnm_dagster.errors import InputError

TRIGGERED = "triggered"
MAX_VAGUENESS = 1e6  # beyond this, rounding swamps the posterior variance


@dataclass(frozen=True)
class OutcomeModel:
    """The modelled campaigns of one outcome, sorted by name. `rows` keeps the index of `Portfolio.rows`."""

    name: str
    rows: pd.DataFrame
    attributes: pd.DataFrame
    removed: pd.Series
    terms: list[str]
    scale: Scale
    priors: PriorScales
    model: BiasModel
    pooling: Pooling

    @property
    def evidence(self) -> Evidence:
        return self.model.evidence

    @property
    def informed(self) -> bool:
        """Whether a holdout or a global control group says anything of the bias."""
        return len(self.evidence.randomised) > 0

    @property
    def pooled(self) -> NDArray[np.bool_]:
        """The campaigns whose lift comes from the model: all but those whose holdout stands alone."""
        return self.evidence.trains | ~self.rows["tested"].to_numpy()


@dataclass(frozen=True)
class Portfolio:
    """Every campaign and outcome, and a model for each outcome that has observational estimates."""

    rows: pd.DataFrame
    outcomes: tuple[OutcomeModel, ...]
    correlations: pd.DataFrame | None = None

    @property
    def trained(self) -> tuple[OutcomeModel, ...]:
        """The outcomes that have a holdout or a global control group to learn from."""
        return tuple(outcome for outcome in self.outcomes if outcome.informed)


def prepare_portfolio(
    campaigns: pd.DataFrame,
    *,
    attributes: Sequence[str] = (),
    scale: str = "relative",
    priors: Mapping[str, float] | None = None,
    correlations: pd.DataFrame | None = None,
    contrasts: Callable[[pd.DataFrame, pd.DataFrame], Contrasts | None] | None = None,
) -> Portfolio:
    """Validate the summaries and set up a model per outcome. The first arguments are those of `correct_bias`.

    correlations: of sampling errors between campaigns, each pair once: outcome, campaign, estimate (`matched`
        or `holdout`), other, other_estimate and correlation.
    contrasts: given an outcome's modelled rows and its other rows, the global control group's contrasts over
        the first, in the outcome's unit.
    """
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
        _outcome(
            name,
            part,
            read_attributes(part, values.loc[part.index]),
            scale,
            given,
            correlations,
            contrasts(part, rows[(rows["outcome"] == name) & ~rows["modelled"]]) if contrasts else None,
        )
        for name, part in modelled.groupby("outcome", sort=False, observed=True)
    )
    return Portfolio(rows, tuple(sorted(outcomes, key=lambda outcome: str(outcome.name))), correlations)


def _outcome(
    name: str,
    rows: pd.DataFrame,
    attributes: pd.DataFrame,
    wanted: str,
    given: Mapping[str, float],
    correlations: pd.DataFrame | None,
    contrasts: Contrasts | None,
) -> OutcomeModel:
    # A contrast adds up effects, which it cannot do on the log scale.
    scale = choose_scale(rows, "relative" if contrasts and wanted == "log" else wanted)
    if contrasts and wanted == "log" and not scale.note:
        scale = replace(scale, note="A global control group cannot calibrate on the log scale.")
    evidence = _evidence(rows, scale, None if given else correlations, contrasts)
    if not given and rows["triggered"].nunique(dropna=False) > 1:
        attributes = attributes.assign(**{TRIGGERED: rows["triggered"].astype(str)})
    size, named = typical_size(rows, scale), design(attributes)
    priors = choose_priors(size, scale, given, int((attributes.nunique() > 1).sum()), _evident_bias(evidence))
    term_sd = [priors.mean_sd, *[priors.attribute_sd] * (named.shape[1] - 1)]
    removed = removed_bias(rows, scale, size) * (not given)
    learned, learned_sd = learned_terms(removed, rows["date"].mask([bool(given)] * len(rows)), size)
    terms = named.set_axis(rows.index).join(learned)
    model = BiasModel(evidence, terms.to_numpy(), np.array(term_sd + learned_sd), priors.spread_sd)
    informed = len(evidence.randomised) > 0
    largest = np.sqrt(model.discrepancy**2 + np.diag(model.noise)).max(initial=0)
    if given and informed and model.term_sd.max() > MAX_VAGUENESS * largest:
        raise InputError(
            f"A prior is over {MAX_VAGUENESS:,.0f} times as large as any discrepancy with a holdout. "
            "Check its unit, or narrow it: a thousand times is as good as flat."
        )
    apart = np.array([term == "mean" or "=" in term for term in terms])
    pooling = unpooled(model) if given else pooled(model, apart, size)
    if informed and not given:
        model = with_learned_priors(model)
    if informed and scale.name == "relative":
        model = _with_baseline_noise(model, (rows["treated_mean"] < rows["obs_att"]).to_numpy())
    return OutcomeModel(name, rows, attributes, removed, list(terms), scale, priors, model, pooling)


def _evidence(
    rows: pd.DataFrame, scale: Scale, correlations: pd.DataFrame | None, contrasts: Contrasts | None
) -> Evidence:
    trains = rows["trains"].to_numpy()
    obs_att, holdout_att = rows["obs_att"].to_numpy(), rows["holdout_att"].where(trains).to_numpy()
    return Evidence(
        scale.to_model(obs_att),
        (rows["obs_se"].to_numpy() / scale.step(obs_att)) ** 2,
        scale.to_model(holdout_att),
        (rows["holdout_se"].to_numpy() / scale.step(holdout_att)) ** 2,
        rows["holdout_cov"].to_numpy() / scale.step(obs_att) / scale.step(holdout_att),
        trains,
        None if correlations is None else correlation_matrix(correlations, rows),
        contrasts and replace(contrasts, gaps=contrasts.gaps * scale.unit),
    )


def correlation_matrix(correlations: pd.DataFrame, rows: pd.DataFrame) -> sparse.csr_array:
    """Among one outcome's `rows`: their matched estimates, then their holdouts. The diagonal is empty."""
    pairs, names = (
        correlations[correlations["outcome"] == rows["outcome"].iloc[0]],
        pd.Index(rows["campaign"]),
    )
    pairs = pairs[pairs["campaign"].isin(names) & pairs["other"].isin(names)]
    places = [
        names.get_indexer(pairs[name]) + len(names) * (pairs[kind] == "holdout").to_numpy(bool)
        for name, kind in (("campaign", "estimate"), ("other", "other_estimate"))
    ]
    half = sparse.csr_array((pairs["correlation"].to_numpy(float), places), (2 * len(names),) * 2)
    return half + half.T


def _evident_bias(evidence: Evidence) -> float:
    """The size of bias that the randomised estimates put beyond doubt."""
    held = evidence.trains
    gaps, variances = (evidence.obs - evidence.holdout)[held], (evidence.obs_var + evidence.holdout_var)[held]
    beyond_doubt = list(np.abs(gaps) - CLEARLY * np.sqrt(variances))
    if (contrasts := evidence.contrasts) and (total := np.abs(contrasts.gaps.sum(axis=0)).sum()):
        gap = abs(np.sum(contrasts.gaps @ evidence.obs - contrasts.att))
        beyond_doubt.append((gap - CLEARLY * np.sqrt(contrasts.covariance.sum())) / total)
    return float(np.median(beyond_doubt)) if beyond_doubt else 0.0


def _with_baseline_noise(model: BiasModel, negative: NDArray[np.bool_]) -> BiasModel:
    """Widen the observational errors, because the baseline B that scales the bias b is itself estimated.

    The corrected lift is treated_mean − (1 + b)·B, so B's error counts 1 + b times. A summary does not say
    how much of obs_se is B's, so this takes the share, all or none, that gives the wider interval. Where B is
    negative, the bias may as well have the other sign.
    """
    bias, evidence = model.predicted_bias(), model.evidence
    variance = evidence.obs_var * np.maximum(1, (1 + bias.mean) ** 2 + bias.variance)
    variance += negative * 4 * (bias.mean**2 + bias.variance)
    return replace(model, evidence=replace(evidence, obs_var=variance))
