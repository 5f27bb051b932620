"""Sampling the bias model of each outcome: draws, their diagnostics, and the way back into ArviZ."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rnnm_dagster.calibration.frames import Floats, stack
from rnnm_dagster.calibration.portfolio import OutcomeModel, Portfolio
from rnnm_dagster.errors import InputError

if TYPE_CHECKING:
    import xarray

# Tried in turn until a fit converges. Draws and tuning steps are per chain.
EFFORTS: tuple[dict[str, Any], ...] = (
    {"draws": 1000, "tune": 300, "target_accept": 0.9},
    {"draws": 3000, "tune": 600, "target_accept": 0.95},
    {"draws": 10_000, "tune": 2000, "target_accept": 0.99, "low_rank": True},
)
CHAINS = 4
MAX_R_HAT = 1.01
MIN_ESS = 400
MAX_DIVERGENT = 0.002
EFFECT = "effect["
_INSPECTED_EFFECTS = 5

DRAWS = ["outcome", "parameter", "chain", "draw", "value"]
PARAMETERS = [
    "outcome",
    "parameter",
    "mean",
    "sd",
    "low",
    "high",
    "prior_sd",
    "r_hat",
    "ess_bulk",
    "ess_tail",
]
DIAGNOSTICS = [
    *("outcome", "scale", "scale_note", "n_holdouts", "mean_sd", "attribute_sd", "spread_sd"),
    *("r_hat", "ess_bulk", "ess_tail", "divergences", "attempts", "converged"),
]


@dataclass(frozen=True)
class Posterior:
    """The fits of the outcomes that have a holdout to learn from. Values are on each outcome's model scale.

    draws: outcome, parameter, chain, draw, value. A parameter is `mean`, `spread`, `attribute[name]`,
        `attribute[name=level]`, `drift[quarter]`, `effect_spread` or `effect[campaign]`. A fit that did not
        converge has no draws.
    parameters: all but the effects: outcome, parameter, mean, sd, low, high (95%), prior_sd, r_hat, ess_bulk
        and ess_tail.
    diagnostics: a row per outcome: scale, scale_note (why it is not the one asked for), n_holdouts, the
        priors mean_sd, attribute_sd and spread_sd, the worst r_hat, ess_bulk and ess_tail, divergences,
        attempts and converged.
    """

    draws: pd.DataFrame
    parameters: pd.DataFrame
    diagnostics: pd.DataFrame


def fit_posterior(portfolio: Portfolio, *, seed: int = 0) -> Posterior:
    """Sample every outcome's model. With no holdout to learn from, PyMC is not even imported."""
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed is {seed!r}, but must be a whole number, zero or more.")
    return combine([fit_outcome(outcome, int(seed)) for outcome in portfolio.trained])


def combine(fits: Sequence[Posterior]) -> Posterior:
    return Posterior(
        stack((fit.draws for fit in fits), DRAWS),
        stack((fit.parameters for fit in fits), PARAMETERS),
        stack((fit.diagnostics for fit in fits), DIAGNOSTICS),
    )


def fit_outcome(outcome: OutcomeModel, seed: int) -> Posterior:
    from rnnm_dagster.calibration.sampler import sample

    model, pooling, rng = outcome.model, outcome.pooling, np.random.default_rng(seed)
    priors = {**dict(zip(outcome.terms, model.term_sd, strict=True)), "spread": model.spread_sd}
    priors |= {} if pooling.flat else {"effect_spread": pooling.spread}
    for attempts, effort in enumerate(EFFORTS, start=1):  # noqa: B007
        found, divergences = sample(model, pooling, int(rng.integers(1, 2**31)), chains=CHAINS, **effort)
        values = np.concatenate([found[name] for name in ("bias_terms", "spread", "effect_spread")])[
            : len(priors)
        ]
        parameters = pd.DataFrame(map(_summary, values))
        # Of many effects, those on which the chains agree the least.
        apart = found["effect"].mean(axis=2).var(axis=1) / found["effect"].var(axis=(1, 2))
        inspected = map(_summary, found["effect"][np.argsort(apart)[-_INSPECTED_EFFECTS:]])
        mixing = pd.concat([parameters, pd.DataFrame(inspected)])
        worst = {
            "r_hat": mixing["r_hat"].max(skipna=False),
            **mixing[["ess_bulk", "ess_tail"]].min(skipna=False),
        }
        mixed = worst["r_hat"] <= MAX_R_HAT and worst["ess_bulk"] >= MIN_ESS and worst["ess_tail"] >= MIN_ESS
        if converged := bool(mixed and divergences <= MAX_DIVERGENT * values[0].size):
            break
    diagnostics = pd.DataFrame([worst | asdict(outcome.priors)]).assign(
        outcome=outcome.name,
        mean_sd=model.term_sd[0],
        spread_sd=model.spread_sd,
        scale=outcome.scale.name,
        scale_note=outcome.scale.note,
        n_holdouts=int(outcome.evidence.trains.sum()),
        divergences=divergences,
        attempts=attempts,
        converged=converged,
    )
    if not converged:
        return Posterior(pd.DataFrame(), pd.DataFrame(), diagnostics)
    # Longer chains are thinned to the length of the first.
    values = np.concatenate([values, found["effect"]])[..., :: max(1, effort["draws"] // EFFORTS[0]["draws"])]
    names = [*priors, *effect_names(outcome)]
    index = pd.MultiIndex.from_product([names, *map(range, values.shape[1:])], names=DRAWS[1:4])
    draws = index.to_frame(index=False).assign(outcome=outcome.name, value=values.ravel())
    described = parameters.assign(
        outcome=outcome.name, parameter=list(priors), prior_sd=list(priors.values())
    )
    return Posterior(draws, described, diagnostics)


def effect_names(outcome: OutcomeModel) -> list[str]:
    return [f"{EFFECT}{campaign}]" for campaign in outcome.rows["campaign"]]


def _summary(values: Floats) -> dict[str, float]:
    """values: (chains, draws)."""
    import arviz as az

    low, high = np.quantile(values, [0.025, 0.975])
    return {
        "mean": values.mean(),
        "sd": values.std(),
        "low": low,
        "high": high,
        "r_hat": float(az.rhat(values)),
        "ess_bulk": float(az.ess(values, method="bulk")),
        "ess_tail": float(az.ess(values, method="tail", prob=(0.05, 0.95))),
    }


def draws_of(draws: pd.DataFrame, outcome: str, parameters: Sequence[str]) -> Floats | None:
    """(samples, parameters) from the long frame, in any row order; None if the outcome has no draws."""
    codes, names = pd.factorize(draws["parameter"])
    column = pd.Index(parameters).get_indexer(names)[codes]
    rows = np.flatnonzero((draws["outcome"] == outcome).to_numpy(bool) & (column >= 0))
    if not len(rows):
        return None
    draw, chain, value = (draws[name].to_numpy()[rows] for name in ("draw", "chain", "value"))
    return value[np.lexsort([column[rows], draw, chain])].reshape(-1, len(parameters))


def to_arviz(draws: pd.DataFrame, outcome: str | None = None) -> "xarray.Dataset":
    """One outcome's stored draws as the dataset that ArviZ's functions take."""
    import xarray

    if draws.empty:
        raise InputError("There are no draws: no holdout trains the model, or its fit did not converge.")
    if "outcome" in draws:
        known = list(draws["outcome"].unique())
        if outcome not in known and (outcome is not None or len(known) > 1):
            raise InputError(f"Name one of the outcomes that have draws: {', '.join(map(str, known))}.")
        draws = draws[draws["outcome"] == (outcome or known[0])]
    wide = draws.pivot(index=["chain", "draw"], columns="parameter", values="value")
    # ArviZ puts the dataset in a tree, which reads a slash in a name as a path.
    wide = wide.rename(columns=lambda name: name.replace("/", "∕"))
    return xarray.Dataset.from_dataframe(wide)
