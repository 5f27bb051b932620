"""What the bias model learns with no setting, against known effects and brute force."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from rnnm_dagster.calibration.evidence import Contrasts
from rnnm_dagster.calibration.lift import corrected_lift
from rnnm_dagster.calibration.pooling import TAILS
from rnnm_dagster.calibration.portfolio import prepare_portfolio
from rnnm_dagster.calibration.posterior import draws_of, effect_names, fit_posterior


def summaries(truth, bias, holdouts, se=0.02, seed=0, **columns):
    """Every matched baseline is 1, but for its noise."""
    rng, n = np.random.default_rng(seed), len(truth)
    tested = np.where(np.arange(n) < holdouts, 1, np.nan)
    frame = pd.DataFrame({"campaign": [f"c{i:02}" for i in range(n)], "outcome": "y", "truth": truth})
    frame = frame.assign(obs_att=truth + bias + se * rng.standard_normal(n), obs_se=se, **columns)
    holdout = {"holdout_att": (truth + 0.03 * rng.standard_normal(n)) * tested, "holdout_se": 0.03 * tested}
    return frame.assign(treated_mean=1 + truth + bias, **holdout)


def lifts(frame, pool=False, **options):
    portfolio = prepare_portfolio(frame, **options)
    lift = corrected_lift(portfolio, fit_posterior(portfolio).draws if pool else None)
    return frame.join(lift.drop(columns=["campaign", "outcome"]))


def rmse(rows, column="lift"):
    return np.sqrt(((rows[column] - rows["truth"]) ** 2).mean())


def test_win_backs_are_corrected_upwards_and_warm_offers_downwards():
    warmth = np.resize([0.7, -0.8, 0.3, -0.4, 0.5], 30)
    frame = summaries(np.full(30, 0.1), 0.4 * warmth, 8, control_mean=np.exp(-warmth))
    assert rmse(lifts(frame)[8:]) < 0.2 * rmse(frame[8:], "obs_att")
    # The model of the note, which `priors` asks for, gives them all the same bias.
    noted = lifts(frame, priors={"mean_sd": 1.0})[8:]
    assert np.ptp((noted["obs_att"] - noted["lift"]) / (noted["treated_mean"] - noted["obs_att"])) < 1e-9


def test_an_old_holdout_counts_for_less():
    dates = ["2020-01-01"] * 4 + ["2026-01-01"] * 12
    frame = summaries(np.full(16, 0.1), np.where(np.arange(16) < 4, 0.4, 0.2), 8, se=0.005, date=dates)
    assert rmse(lifts(frame)[8:]) < 0.03 < 0.07 < rmse(lifts(frame.drop(columns="date"))[8:])


def test_one_negative_baseline_leaves_the_others_on_their_scale():
    frame = summaries(np.full(16, 0.1), 0.25, 6)
    odd = frame.assign(treated_mean=frame["treated_mean"].mask(frame.index == 15, -2))
    before, after = lifts(frame), lifts(odd)
    assert after["lift"][:15].to_numpy() == pytest.approx(before["lift"][:15], abs=1e-9)
    assert after["lift_sd"][15] > 10 * before["lift_sd"][15]


def test_pooling_uncrowns_the_luckiest_and_leaves_a_far_stronger_campaign_alone():
    truth = np.r_[np.full(15, 0.05), 1.0]
    pooled, alone = (lifts(summaries(truth, 0.2, 6, se=0.08), pool) for pool in (True, False))
    assert pooled["lift"][6:15].std() < 0.7 * alone["lift"][6:15].std()
    assert rmse(pooled[:15]) < rmse(alone[:15])
    assert pooled["lift"][15] == pytest.approx(alone["lift"][15], abs=0.06)


def test_one_channel_is_not_pooled_into_another():
    channel = np.resize(["email"] * 3 + ["post"], 16)
    frame = summaries(np.where(channel == "post", 0.3, 0.02), 0.2, 8, se=0.08, channel=channel)
    rows = lifts(frame, True, attributes=["channel"])
    gap, unpooled = (
        np.ptp(one.groupby("channel")["lift"].mean()) for one in (rows, lifts(frame, attributes=["channel"]))
    )
    assert gap == pytest.approx(unpooled, abs=0.02)
    assert gap > 0.2


def related(frame):
    """A global control group's two contrasts, and errors that the first campaigns share."""
    gaps = np.array([[0.3, 0.2, 0.4, 0.0], [0.0, 0.1, 0.2, 0.5]])
    contrasts = Contrasts(gaps, np.array([0.08, 0.09]), np.array([[4e-4, 1e-4], [1e-4, 9e-4]]))
    pairs = pd.DataFrame(
        {"outcome": "y", "campaign": "c00", "other": ["c01", "c02"], "correlation": [0.5, -0.3]}
    )
    pairs = pairs.assign(estimate=["matched", "holdout"], other_estimate="matched")
    portfolio = prepare_portfolio(frame, scale="additive", correlations=pairs, contrasts=lambda *_: contrasts)
    sd = np.r_[frame["obs_se"], 0.03]
    noise = np.zeros((7, 7))
    noise[:5, :5], noise[5:, 5:] = np.diag(sd**2), contrasts.covariance
    noise[0, 1] = noise[1, 0] = 0.5 * sd[0] * sd[1]
    noise[4, 2] = noise[2, 4] = -0.3 * sd[4] * sd[2]
    seen = np.r_[frame["obs_att"], frame["holdout_att"][0], contrasts.att]
    return portfolio, np.vstack([np.eye(4), np.eye(4)[:1], gaps]), seen, noise


def test_contrasts_and_shared_errors_match_generalised_least_squares():
    portfolio, holds, seen, noise = related(summaries(np.full(4, 0.1), 0.2, 1, se=0.05))
    model, biased = portfolio.outcomes[0].model, np.r_[np.ones(4), np.zeros(3)]
    effects = model.effects()
    for node in (5, 100):
        spread = model.term_sd[0] ** 2 * np.outer(biased, biased) + model.spreads[node] ** 2 * np.diag(biased)
        weight = np.linalg.inv(noise + spread)
        covariance = np.linalg.inv(holds.T @ weight @ holds)
        assert effects.means[node] == pytest.approx(covariance @ holds.T @ weight @ seen)
        assert effects.variances[node] == pytest.approx(np.diag(covariance))


def test_the_marginal_likelihood_matches_an_integral_over_the_spread():
    portfolio, holds, seen, noise = related(summaries(np.full(4, 0.1), 0.2, 1, se=0.05))
    model, contrast = portfolio.outcomes[0].model, np.c_[holds[4:], -np.eye(3)]

    def integral(model):
        def density(spread):
            bias = holds[4:] @ (model.term_sd[0] ** 2 + spread**2 * np.eye(4)) @ holds[4:].T
            normal = stats.multivariate_normal(cov=contrast @ noise @ contrast.T + bias)
            return normal.pdf(contrast @ seen) * stats.halfnorm.pdf(spread, scale=model.spread_sd)

        return np.log(integrate.quad(density, 0, 8 * model.spread_sd)[0])

    other = model.scaled(0.1, 0.3)
    gain = other.log_marginal_likelihood() - model.log_marginal_likelihood()
    assert gain == pytest.approx(integral(other) - integral(model), abs=1e-3)


def test_a_control_group_that_shows_little_bias_leaves_alone_a_campaign_that_it_hardly_sees():
    frame = summaries(np.full(10, 0.1), 0.0, 0).assign(kind=["trigger"] + ["blast"] * 9)
    gaps = 0.3 * np.eye(10)[1:] + 0.01 * np.eye(10)[0]
    att = gaps @ frame["obs_att"] + np.random.default_rng(0).normal(0, 0.01, 9)
    contrasts = Contrasts(gaps, att, 0.01**2 * np.eye(9))
    portfolio = prepare_portfolio(frame, attributes=["kind"], contrasts=lambda *_: contrasts)
    seen, unseen = corrected_lift(portfolio, None)["lift_sd"].to_numpy()[[1, 0]]
    assert seen < unseen < 0.1


def test_the_pooled_posterior_matches_importance_sampling():
    portfolio, holds, seen, noise = related(summaries(np.full(4, 0.1), 0.2, 1, se=0.1))
    outcome, rng, count = portfolio.outcomes[0], np.random.default_rng(0), 400_000
    # Narrow enough that draws from the prior reach the posterior.
    outcome = replace(outcome, pooling=replace(outcome.pooling, effect_sd=np.array([0.15])))
    model, pooling = outcome.model, outcome.pooling
    scales = rng.lognormal(np.log(pooling.spread), pooling.log_spread_sd, (count, 2))[:, [1, 0, 0, 0]]
    effects = rng.normal(0, 0.15, (count, 1)) + scales * rng.standard_t(TAILS, (count, 4))
    effects[:, 0] += rng.normal(0, 0.15, count)
    bias = rng.normal(0, model.term_sd[0], (count, 1)) + rng.normal(
        0, model.spread_sd, (count, 1)
    ) * rng.standard_normal((count, 4))
    weights = stats.multivariate_normal(seen, noise).pdf(effects @ holds.T + np.pad(bias, ((0, 0), (0, 3))))
    mean = np.average(effects, 0, weights)
    sd = np.sqrt(np.average((effects - mean) ** 2, 0, weights))
    drawn = draws_of(fit_posterior(replace(portfolio, outcomes=(outcome,))).draws, "y", effect_names(outcome))
    assert (np.abs(drawn.mean(axis=0) - mean) < 0.15 * sd).all()
    assert drawn.std(axis=0) == pytest.approx(sd, rel=0.15)


@pytest.mark.parametrize("periods", [1, 2])
def test_a_global_control_group_alone_calibrates(periods):
    frame = summaries(np.full(10, 0.1), 0.3, 0)
    contrasts = Contrasts(np.full((periods, 10), 0.2), np.full(periods, 0.2), 0.04**2 * np.eye(periods))
    rows = lifts(frame, contrasts=lambda *_: contrasts)
    assert set(rows["evidence"]) == {"calibrated"}
    assert rmse(rows) < 0.15 * rmse(rows, "obs_att")
    assert rows["unlike_tested"].isna().all()
