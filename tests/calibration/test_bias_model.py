"""The exact posterior and the sampler, against a dense Gaussian model written out plainly."""

import subprocess
import sys

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rnnm_dagster import correct_bias
from rnnm_dagster.calibration import posterior
from rnnm_dagster.calibration.discrepancy import discrepancy_table, rosenman_weights
from rnnm_dagster.calibration.evidence import Evidence
from rnnm_dagster.calibration.lift import LIFT, corrected_lift
from rnnm_dagster.calibration.model import BiasModel
from rnnm_dagster.calibration.portfolio import prepare_portfolio
from rnnm_dagster.calibration.validation import convergence_checks, validate_correction

PRIORS = {"mean_sd": 0.5, "attribute_sd": 0.5, "spread_sd": 0.3}
ADDITIVE = {"attributes": ["breadth"], "scale": "additive", "priors": PRIORS}
NAN = np.nan
FRAME = pd.DataFrame(
    {
        "campaign": list("abcdefg"),
        "obs_att": [0.14, 0.31, 0.08, 0.22, 0.4, 0.14, 0.5],
        "obs_se": [0.01, 0.02, 0.01, 0.03, 0.02, 0.01, 0.05],
        "holdout_att": [0.10, 0.12, 0.07, 0.02, 0.33, NAN, NAN],
        "holdout_se": [0.04, 0.05, 0.03, 0.06, 0.04, NAN, NAN],
        "holdout_cov": [0, 4e-4, -1e-4, 9e-4, 0, NAN, NAN],
        "breadth": [0.1, 0.5, 0.2, 0.9, 0.4, 0.3, 1.0],
    }
)


def reference(frame):
    """Means and deviations of (τ..., mean, slope, spread) by generalised least squares on a fine grid."""
    n, held = len(frame), np.flatnonzero(frame["holdout_att"].notna())
    rows = np.arange(n, n + len(held))
    design = np.zeros((n + len(held) + 2, n + 2))
    design[:n] = np.column_stack([np.eye(n), np.ones(n), stats.zscore(frame["breadth"])])
    design[rows, held] = design[-2, -2] = design[-1, -1] = 1
    seen = np.r_[frame["obs_att"], frame["holdout_att"][held], 0, 0]
    log_weights, means, variances = [], [], []
    for s in np.arange(0.001, 2, 0.002):
        noise = np.diag(np.r_[frame["obs_se"] ** 2 + s**2, frame["holdout_se"][held] ** 2, 0.25, 0.25])
        noise[rows, held] = noise[held, rows] = frame["holdout_cov"][held]
        weight = np.linalg.inv(noise)
        covariance = np.linalg.inv(design.T @ weight @ design)
        fit = covariance @ design.T @ weight @ seen
        miss = seen - design @ fit
        log_det = np.linalg.slogdet(covariance)[1] - np.linalg.slogdet(noise)[1]
        log_weights.append((log_det - miss @ weight @ miss - (s / 0.3) ** 2) / 2)
        means.append(np.r_[fit, s])
        variances.append(np.r_[np.diag(covariance), 0])
    weights = np.exp(log_weights) / np.exp(log_weights).sum()
    means, sds = np.array(means), np.sqrt(variances)
    mean = weights @ means
    return (
        mean,
        np.sqrt(weights @ (sds**2 + (means - mean) ** 2)),
        lambda lifts: weights @ stats.norm.cdf(lifts, means[:, :n], sds[:, :n]),
    )


def test_worked_example():
    """With a known bias of 0.02, which is taken off here, and a spread of 0.03."""
    errors = np.full(2, 0.01**2), np.array([0.10, NAN]), np.array([0.04**2, NAN]), np.zeros(2)
    model = BiasModel(
        Evidence(np.full(2, 0.12), *errors, np.array([True, False])), np.ones((2, 1)), np.zeros(1), 0.3
    )
    effects = model.effects()
    at = model.spreads[: len(effects.means)]
    assert [np.interp(0.03, at, means) for means in effects.means.T] == pytest.approx([0.112, 0.12], abs=5e-4)
    assert np.interp(0.03, at, effects.variances[:, 1]) ** 0.5 == pytest.approx(0.032, abs=5e-4)


def test_exact_posterior_matches_the_dense_model():
    mean, sd, cdf = reference(FRAME)
    lift = corrected_lift(prepare_portfolio(FRAME, **ADDITIVE), None)
    assert lift["lift"].to_numpy() == pytest.approx(mean[:7], rel=1e-5)
    assert lift["lift_sd"].to_numpy() == pytest.approx(sd[:7], rel=1e-5)
    assert cdf(lift["lift_low"]) == pytest.approx(0.025, abs=1e-5)
    assert cdf(lift["lift_high"]) == pytest.approx(0.975, abs=1e-5)


def test_sampler_matches_the_dense_model_within_monte_carlo_error():
    mean, sd, _ = reference(FRAME)
    fit = correct_bias(FRAME, **ADDITIVE)
    error = 4 / np.sqrt(fit.diagnostics["ess_bulk"].iloc[0])
    assert list(fit.parameters["parameter"]) == ["mean", "attribute[breadth]", "spread"]
    effects = posterior.draws_of(fit.draws.assign(outcome=""), "", [f"effect[{name}]" for name in "abcdefg"])
    assert (np.abs(np.r_[effects.mean(axis=0), fit.parameters["mean"]] - mean) < error * sd).all()
    assert np.r_[effects.std(axis=0), fit.parameters["sd"]] == pytest.approx(sd, rel=2 * error)
    assert fit.lift["lift"].to_numpy() == pytest.approx(mean[:7], rel=1e-5)
    assert "outcome" not in fit.lift


def test_leave_one_out_equals_refitting_without_the_holdout():
    table = validate_correction(prepare_portfolio(FRAME, **ADDITIVE)).leave_one_out
    for row in range(5):
        without = FRAME.copy()
        without.loc[row, ["holdout_att", "holdout_se"]] = NAN
        assert table["predicted"][row] == pytest.approx(reference(without)[0][row], rel=1e-4)


def test_sensitivity_equals_refitting_with_the_other_prior():
    table = validate_correction(prepare_portfolio(FRAME, **ADDITIVE)).sensitivity
    other = prepare_portfolio(FRAME, **ADDITIVE | {"priors": PRIORS | {"spread_sd": 0.6}})
    expected = corrected_lift(other, None)[LIFT].to_numpy()
    assert table.loc[table["prior"] == "spread doubled", LIFT].to_numpy() == pytest.approx(expected)


def test_model_checks_fail_when_they_should(campaigns):
    def passed(frame, **options):
        checks = validate_correction(prepare_portfolio(frame, **options)).checks
        return dict(zip(checks["name"], checks["passed"], strict=True))

    assert passed(campaigns) == {"prior_predictive": True, "prior_sensitivity": True, "leave_one_out": True}
    tight = passed(campaigns, priors={"mean_sd": 0.002, "spread_sd": 0.002})
    assert not tight["prior_predictive"]
    assert not tight["leave_one_out"]
    assert not passed(campaigns.iloc[5:])["prior_sensitivity"]


def test_discrepancy_table_by_hand():
    table = discrepancy_table(prepare_portfolio(FRAME, **ADDITIVE)).set_index("campaign")
    assert list(table.index) == list("abcde")
    se = np.sqrt(0.02**2 + 0.05**2 - 8e-4)
    assert list(table.loc["b", ["discrepancy", "discrepancy_se", "z"]]) == pytest.approx(
        [0.19, se, 0.19 / se]
    )
    gap, variance = table["discrepancy"], table["holdout_se"] ** 2
    first = (variance - table["holdout_cov"]).sum() / (gap**2).sum()
    second = variance * (variance**2).sum() / (variance**2 * gap**2).sum()
    assert np.allclose(table["kappa1_att"], table["holdout_att"] + first * gap)
    assert np.allclose(table["kappa2_att"], table["holdout_att"] + second * gap)


@pytest.mark.parametrize("bias", [0.0, 1.0, 3.0])
def test_kappa1_beats_the_experiment_alone(bias):
    rng = np.random.default_rng(0)
    holdout, obs = rng.standard_normal((2000, 8)), bias + 0.2 * rng.standard_normal((2000, 8))
    weights = np.array([rosenman_weights(gap, np.ones(8), np.zeros(8))[0] for gap in obs - holdout])
    assert weights.max() <= 1
    assert ((holdout + weights * (obs - holdout)) ** 2).mean() < (holdout**2).mean()


def test_cents_only_rescale_the_sampled_result(correction):
    dollars, cents = (part[LIFT].to_numpy() for _, part in correction.lift.groupby("outcome", sort=False))
    assert cents == pytest.approx(100 * dollars, rel=1e-6)


def test_draws_load_back_into_arviz_in_any_row_order(correction):
    loaded = posterior.to_arviz(correction.draws.sample(frac=1, random_state=0), "converted")
    stored = correction.parameters.query("outcome == 'converted'").set_index("parameter")
    assert float(az.ess(loaded)["spread"]) == pytest.approx(stored.loc["spread", "ess_bulk"])
    assert len(az.summary(loaded)) - 14 == len(stored) == 6


def test_a_poor_fit_is_retried_and_then_never_published(monkeypatch):
    portfolio = prepare_portfolio(FRAME, **ADDITIVE)
    poor = {"draws": 20, "tune": 20, "target_accept": 0.8}
    monkeypatch.setattr(posterior, "EFFORTS", (poor, {"draws": 500, "tune": 300, "target_accept": 0.95}))
    retried = posterior.fit_posterior(portfolio).diagnostics.iloc[0]
    assert (retried["attempts"], retried["converged"]) == (2, True)

    monkeypatch.setattr(posterior, "EFFORTS", (poor, poor))
    failed = posterior.fit_posterior(portfolio)
    lift = corrected_lift(portfolio, failed.draws)
    assert failed.draws.empty
    assert not convergence_checks(failed.diagnostics)["passed"].any()
    assert list(lift["evidence"]) == ["experiment"] * 5 + ["withheld"] * 2
    assert np.array_equal(lift["lift"], FRAME["holdout_att"], equal_nan=True)
    assert lift["reason"].str.contains("did not converge").all()


def test_without_holdouts_pymc_is_not_imported():
    script = """
import sys, pandas as pd, rnnm_dagster
frame = pd.DataFrame({"campaign": ["a"], "obs_att": 0.1, "obs_se": 0.01, "treated_mean": 0.5})
print(rnnm_dagster.correct_bias(frame).lift.evidence[0], {"pymc", "arviz", "numba"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "uncalibrated set()"
