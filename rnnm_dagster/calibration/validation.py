"""Evidence, from the user's own holdouts, on whether the correction works. All before pooling."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import bdtr

from rnnm_dagster.calibration.frames import stack
from rnnm_dagster.calibration.lift import LIFT, summarise_effects
from rnnm_dagster.calibration.portfolio import OutcomeModel, Portfolio
from rnnm_dagster.calibration.posterior import MAX_R_HAT, MIN_ESS
from rnnm_dagster.checks import Check, checks_frame
from rnnm_dagster.terms import KEY, Z95

LEAVE_ONE_OUT = [
    *KEY,
    *("holdout_att", "holdout_se", "obs_att", "predicted", "predicted_low", "predicted_high"),
    *("covered", "uncorrected_covered"),
]
ACCURACY = ["outcome", "n_holdouts", "rmse", "uncorrected_rmse", "coverage", "uncorrected_coverage"]
PRIOR_PREDICTIVE = [*KEY, "scaled_discrepancy", "prior_low", "prior_high", "p_value"]
SENSITIVITY = [*KEY, "prior", *LIFT, "shift", "width_ratio"]
CHECKS = ["outcome", "name", "passed", "figure", "verdict", "blocking"]

# Factors on (mean_sd and attribute_sd, spread_sd).
OTHER_PRIORS = {
    "bias halved": (0.5, 1.0),
    "bias doubled": (2.0, 1.0),
    "spread halved": (1.0, 0.5),
    "spread doubled": (1.0, 2.0),
}
MAX_SHIFT = 0.5
MAX_WIDENING = 1.5
SURPRISE = 0.01


@dataclass(frozen=True)
class CorrectionValidation:
    """For the outcomes that have a holdout to learn from.

    leave_one_out: each training holdout, where there are two or more, as the others predict it: holdout_att,
        holdout_se, obs_att, predicted, predicted_low and predicted_high (95% for the holdout's reading, its
        noise included), covered, and uncorrected_covered (the same with no correction).
    accuracy: the same by outcome: n_holdouts, rmse and uncorrected_rmse (against the holdouts, so their
        noise is in both; in the outcome's unit), coverage, uncorrected_coverage.
    prior_predictive: each training holdout's scaled_discrepancy, the 95% range prior_low to prior_high in
        which the priors expected it, and its two-sided p_value.
    sensitivity: each pooled campaign under each other `prior`: lift, lift_sd, lift_low, lift_high, shift (of
        the lift, in its standard deviations) and width_ratio (of the interval).
    checks: outcome, and the fields of `Check`: leave_one_out, prior_predictive, prior_sensitivity.
    """

    leave_one_out: pd.DataFrame
    accuracy: pd.DataFrame
    prior_predictive: pd.DataFrame
    sensitivity: pd.DataFrame
    checks: pd.DataFrame


def validate_correction(portfolio: Portfolio) -> CorrectionValidation:
    """Leave-one-out, the prior predictive check and prior sensitivity. Needs no sampling."""
    left_out, accuracy, prior, sensitivity, checks = [], [], [], [], []
    for outcome in portfolio.trained:
        prior.append(_prior_predictive(outcome))
        sensitivity.append(stack(_sensitivity(outcome), SENSITIVITY))
        found = [*([_prior_check(prior[-1])] if len(prior[-1]) else []), _sensitivity_check(sensitivity[-1])]
        if outcome.evidence.trains.sum() > 1:
            left_out.append(_leave_one_out(outcome))
            accuracy.append(_accuracy(left_out[-1]))
            found.append(_accuracy_check(accuracy[-1].iloc[0]))
        checks.append(checks_frame(found).assign(outcome=outcome.name))
    return CorrectionValidation(
        stack(left_out, LEAVE_ONE_OUT),
        stack(accuracy, ACCURACY),
        stack(prior, PRIOR_PREDICTIVE),
        stack(sensitivity, SENSITIVITY),
        stack(checks, CHECKS),
    )


def convergence_checks(diagnostics: pd.DataFrame) -> pd.DataFrame:
    """`Posterior.diagnostics` as blocking `convergence` checks, shaped as `CorrectionValidation.checks`."""
    checks = [
        Check(
            "convergence",
            bool(fit.converged),
            fit.r_hat,
            f"The sampler {'converged' if fit.converged else 'did not converge, so no lift is corrected'}: "
            f"R-hat {fit.r_hat:.3f} (at most {MAX_R_HAT}), {min(fit.ess_bulk, fit.ess_tail):,.0f} effective "
            f"draws (at least {MIN_ESS}), {fit.divergences} divergences.",
            blocking=True,
        )
        for fit in diagnostics.itertuples()
    ]
    return checks_frame(checks).assign(outcome=diagnostics["outcome"].to_numpy())[CHECKS]


def _leave_one_out(outcome: OutcomeModel) -> pd.DataFrame:
    model, held = outcome.model, outcome.evidence.trains
    obs, discrepancy = outcome.evidence.obs[held], model.discrepancy[: held.sum()]
    scale = replace(outcome.scale, unit=outcome.scale.unit[held])
    predicted = model.leave_one_out()
    low, high = predicted.interval()
    table = outcome.rows[held]
    noise = table["obs_se"] ** 2 + table["holdout_se"] ** 2 - 2 * table["holdout_cov"]
    return table.assign(
        predicted=scale.from_model(obs - predicted.mean),
        predicted_low=scale.from_model(obs - high),
        predicted_high=scale.from_model(obs - low),
        covered=(low <= discrepancy) & (discrepancy <= high),
        uncorrected_covered=(table["obs_att"] - table["holdout_att"]) ** 2 <= Z95**2 * noise,
    )


def _accuracy(left_out: pd.DataFrame) -> pd.DataFrame:
    errors = left_out[["predicted", "obs_att"]].sub(left_out["holdout_att"], axis=0)
    coverage = left_out[["covered", "uncorrected_covered"]].mean()
    row = [left_out["outcome"].iloc[0], len(left_out), *np.sqrt((errors**2).mean()), *coverage]
    return pd.DataFrame([row], columns=ACCURACY)


def _accuracy_check(row: pd.Series) -> Check:
    n, covered = int(row["n_holdouts"]), round(row["coverage"] * row["n_holdouts"])
    passed = bool(bdtr(covered, n, 0.95) >= SURPRISE)
    verdict = (
        f"Left out in turn, {covered} of {n} holdouts fell within the 95% interval that the others predict"
        f"{'' if passed else ', which is too few: the calibrated intervals may be too narrow'}. The typical "
        f"miss was {row['rmse']:.3g}, against {row['uncorrected_rmse']:.3g} with no correction."
    )
    return Check("leave_one_out", passed, row["coverage"], verdict)


def _prior_predictive(outcome: OutcomeModel) -> pd.DataFrame:
    held = outcome.evidence.trains
    expected, discrepancy = outcome.model.prior_predictive(), outcome.model.discrepancy[: held.sum()]
    high = expected.quantile(0.975)
    return outcome.rows.loc[held, KEY].assign(
        scaled_discrepancy=discrepancy,
        prior_low=-high,
        prior_high=high,
        p_value=2 * expected.cdf(-np.abs(discrepancy)),
    )


def _prior_check(table: pd.DataFrame) -> Check:
    p_value = min(1.0, table["p_value"].min() * len(table))
    if p_value >= SURPRISE:
        return Check(
            "prior_predictive", True, p_value, "The priors allow for the bias that the holdouts show."
        )
    worst = table["campaign"].iloc[table["p_value"].argmin()]
    verdict = f'"{worst}" shows more bias than the priors allow for. Check its holdout, or widen the priors.'
    return Check("prior_predictive", False, p_value, verdict)


def _sensitivity(outcome: OutcomeModel) -> Iterator[pd.DataFrame]:
    model = outcome.model
    lift, sd, low, high = summarise_effects(model.effects(), outcome.scale).T
    for name, (bias, spread) in OTHER_PRIORS.items():
        other = model.scaled(bias, spread)
        table = outcome.rows[KEY].assign(prior=name)
        table[LIFT] = summarise_effects(other.effects(), outcome.scale)
        table["shift"] = (table["lift"] - lift) / sd
        table["width_ratio"] = (table["lift_high"] - table["lift_low"]) / (high - low)
        yield table[outcome.pooled]


def _sensitivity_check(table: pd.DataFrame) -> Check:
    shift, widening = table["shift"].abs().max(), table["width_ratio"].max()
    passed = bool(shift <= MAX_SHIFT and widening <= MAX_WIDENING)
    verdict = (
        f"Halving or doubling the priors moves a lift by up to {shift:.2f} standard deviations, and widens "
        f"an interval by up to {max(widening - 1, 0):.0%}."
        f"{'' if passed else ' The results lean on the priors; more holdouts would settle them.'}"
    )
    return Check("prior_sensitivity", passed, shift, verdict)
