"""The published lift of every campaign, with its grade of evidence."""

import zlib
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from rnnm_dagster.calibration.evidence import blocks
from rnnm_dagster.calibration.frames import Floats
from rnnm_dagster.calibration.mixture import Mixture, Sampled
from rnnm_dagster.calibration.portfolio import OutcomeModel, Portfolio, correlation_matrix
from rnnm_dagster.calibration.posterior import draws_of, effect_names
from rnnm_dagster.calibration.scales import Scale
from rnnm_dagster.calibration.similarity import unlike_tested
from rnnm_dagster.terms import KEY, Z95

LIFT = ["lift", "lift_sd", "lift_low", "lift_high"]
COLUMNS = [*KEY, *LIFT, "evidence", "reason", "bias_to_erase", "unlike_tested"]
SAMPLES = 4000

UNCALIBRATED = "No holdout trains the bias model, so the interval covers sampling noise alone."
NOT_CONVERGED = "The bias model did not converge."


def corrected_lift(portfolio: Portfolio, draws: pd.DataFrame | None) -> pd.DataFrame:
    """One row per campaign and outcome, from `Posterior.draws`, or if that is None, with no pooling.

    lift, lift_sd, lift_low, lift_high (95%): per exposed customer, in the outcome's unit; empty if withheld.
    evidence: `experiment`, `calibrated`, `uncalibrated` or `withheld`.
    reason: why it is withheld or uncalibrated, or why its holdout was left out or stands alone.
    bias_to_erase: for an uncalibrated lift, the bias that would make it zero, as a share of the matched
        baseline (0.2: had the exposed been going to do 20% more than their matches anyway).
    unlike_tested: for a calibrated lift, how the campaign differs from all that were tested; else empty.
    """
    rows = portfolio.rows
    table = rows[KEY].assign(evidence="withheld", bias_to_erase=np.nan, **dict.fromkeys(LIFT, np.nan))
    table["unlike_tested"] = pd.Series([None] * len(rows), dtype=object)
    table["reason"] = pd.Series([_reason(row) for row in rows.itertuples()], dtype=object)

    def grade(index: pd.Index, evidence: str, values: Floats) -> None:
        table.loc[index, LIFT] = values
        table.loc[index, "evidence"] = evidence

    def explain(index: pd.Index, why: str) -> None:
        table.loc[index, "reason"] = [f"{why} {more or ''}".strip() for more in table.loc[index, "reason"]]

    tested = rows[rows["tested"]]
    grade(tested.index, "experiment", _normal(tested["holdout_att"], tested["holdout_se"]))
    for outcome in portfolio.outcomes:
        trains, index, untested = (
            outcome.evidence.trains,
            outcome.rows.index,
            ~outcome.rows["tested"].to_numpy(),
        )
        if not outcome.informed:
            alone = outcome.rows[untested]
            grade(alone.index, "uncalibrated", _normal(alone["obs_att"], alone["obs_se"]))
            explain(alone.index, UNCALIBRATED)
            baseline = alone["treated_mean"] - alone["obs_att"]
            table.loc[alone.index, "bias_to_erase"] = alone["obs_att"] / baseline.where(baseline > 0)
        elif (effects := _effects(outcome, draws)) is None:
            explain(index[outcome.pooled], NOT_CONVERGED)
        else:
            values = summarise_effects(effects, outcome.scale)
            grade(index[trains], "experiment", values[trains])
            grade(index[untested], "calibrated", values[untested])
            table.loc[index[untested], "unlike_tested"] = unlike_tested(outcome)[untested]
    return table[COLUMNS]


def summarise_effects(effects: Mixture | Sampled, scale: Scale) -> Floats:
    """(campaigns, 4): lift, its standard deviation and its interval, in the outcome's unit.

    On the log scale the far tail rules the moments, so the centre is the transformed mean and the standard
    deviation is that of a normal with the same interval.
    """
    low, high = map(scale.from_model, effects.interval())
    sd = (high - low) / (2 * Z95) if scale.name == "log" else np.sqrt(effects.variance) * scale.unit
    return np.column_stack([scale.from_model(effects.mean), sd, low, high])


def lift_draws(portfolio: Portfolio, draws: pd.DataFrame, lift: pd.DataFrame, seed: int) -> Floats:
    """(SAMPLES, rows of the portfolio): joint draws of the lifts, which share the bias's uncertainty.

    Each campaign's own noise is seeded by its name, so that it does not change when another is added.
    """
    rows = portfolio.rows
    # Shuffled normal quantiles: an experiment's own draws then have no Monte Carlo error.
    normal = ndtri((np.arange(SAMPLES) + 0.5) / SAMPLES)
    noise = np.empty((SAMPLES, len(rows)), order="F")
    for column, key in enumerate(rows[KEY].astype(str).to_numpy()):
        rng = np.random.default_rng([seed, *(zlib.crc32(part.encode()) for part in key)])
        noise[:, column] = rng.permutation(normal)
    if portfolio.correlations is not None:
        _correlate(noise, rows[rows["tested"] & ~rows["trains"]], portfolio.correlations)
    result = lift["lift"].to_numpy() + lift["lift_sd"].to_numpy() * noise
    for outcome in portfolio.trained:
        values = draws_of(draws, outcome.name, effect_names(outcome))
        if values is not None:
            effects = outcome.scale.from_model(values[np.arange(SAMPLES) * len(values) // SAMPLES])
            result[:, outcome.rows.index[outcome.pooled]] = effects[:, outcome.pooled]
    return result


def _correlate(noise: Floats, alone: pd.DataFrame, correlations: pd.DataFrame) -> None:
    """Mixes, in place, the noise of experiments that stand alone and share customers."""
    for _, rows in alone.groupby("outcome", observed=True):
        holdouts = correlation_matrix(correlations, rows)[len(rows) :, len(rows) :]
        for members, block in blocks(holdouts):
            if len(members) > 1:
                # Correlations that were estimated pair by pair need not fit together.
                variances, axes = np.linalg.eigh(block + np.eye(len(block)))
                root = axes * np.sqrt(np.maximum(variances, 0)) @ axes.T
                columns = rows.index[members]
                mixed = noise[:, columns] @ root
                # Each keeps its own values in a new order, so that its quantiles stay exact.
                ranks = mixed.argsort(axis=0).argsort(axis=0)
                noise[:, columns] = np.sort(noise[:, columns[0]])[ranks]


def _effects(outcome: OutcomeModel, draws: pd.DataFrame | None) -> Mixture | Sampled | None:
    """None if the fit did not converge. With no pooling the posterior is known exactly."""
    if draws is None:
        return outcome.model.effects()
    values = draws_of(draws, outcome.name, effect_names(outcome))
    return None if values is None else outcome.model.effects() if outcome.pooling.flat else Sampled(values)


def _normal(mean: pd.Series, sd: pd.Series) -> Floats:
    return np.column_stack([mean, sd, mean - Z95 * sd, mean + Z95 * sd])


def _reason(row: Any) -> str | None:
    if row.tested:
        why = None if row.randomised else row.holdout_mismatch or row.withheld
        return why and f"The lift is the holdout's alone. {why}"
    fault = row.holdout_fault and f"The experiment is not used. {row.holdout_fault}"
    return " ".join(filter(None, [row.withheld, fault])) or None
