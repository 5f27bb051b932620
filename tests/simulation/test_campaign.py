"""The stated truth is checked against what the customers' rows show by themselves."""

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from rnnm_dagster.simulation.campaign import OUTCOMES, simulate_campaign, simulate_wide_campaign


def difference(first, second):
    return first.mean() - second.mean(), np.hypot(first.sem(), second.sem())


def naive(frame, outcome):
    return difference(frame[outcome][frame.exposed == 1], frame[outcome][frame.exposed == 0])


@pytest.fixture(scope="module")
def tested():
    return simulate_campaign(customers=600_000, hidden=0.8, base_rate=0.1, holdout_share=0.5, ghost=True)


@pytest.mark.parametrize("outcome", OUTCOMES)
def test_ghost_ads_measure_the_stated_effect_and_baseline(tested, outcome):
    frame = tested.frame
    ghosts = frame[outcome][frame.would_be_exposed == 1]
    effect, se = difference(frame[outcome][frame.exposed == 1], ghosts)
    assert effect > 10 * se
    assert tested.att[outcome] == pytest.approx(effect, abs=3 * se)
    assert tested.baseline[outcome] == pytest.approx(ghosts.mean(), abs=3 * ghosts.sem())
    assert tested.population_att[outcome] == pytest.approx(tested.att[outcome], rel=0.015)


def test_intent_to_treat_over_the_exposure_rate_is_the_effect(tested):
    eligible, holdout = (tested.frame[tested.frame.holdout == held] for held in (0, 1))
    effect, se = np.divide(difference(eligible.converted, holdout.converted), eligible.exposed.mean())
    assert tested.att["converted"] == pytest.approx(effect, abs=3 * se)


def test_rates_are_as_asked_and_the_holdout_is_never_exposed(tested):
    holdout = tested.frame[tested.frame.holdout == 1]
    assert len(holdout) / len(tested.frame) == pytest.approx(0.5, abs=0.005)
    assert holdout.converted.mean() == pytest.approx(0.1, abs=0.005)
    assert holdout.would_be_exposed.mean() == pytest.approx(0.4, abs=0.01)
    assert not holdout.exposed.any()


def test_revenue_is_skewed_and_comes_only_with_a_conversion(tested):
    frame = tested.frame
    assert ((frame.revenue > 0) == (frame.converted == 1)).all()
    assert frame.revenue[frame.converted == 1].skew() > 2


def test_without_confounding_the_naive_difference_is_right():
    campaign = simulate_campaign(customers=200_000, targeting=0)
    effect, se = naive(campaign.frame, "converted")
    assert campaign.att["converted"] == pytest.approx(effect, abs=3 * se)


def test_hidden_confounding_biases_the_outcome_and_shows_in_no_column():
    campaign = simulate_campaign(customers=200_000, targeting=0, hidden=1, lift=0)
    assert campaign.att == campaign.population_att == {"converted": 0, "revenue": 0}
    bias, se = naive(campaign.frame, "converted")
    assert bias > 10 * se
    for column in ["pre_orders", "pre_days_since_visit", "pre_member", "converted_before"]:
        gap, se = naive(campaign.frame, column)
        assert abs(gap) < 4 * se


def test_the_wide_campaign_is_small_correlated_and_misleading():
    campaign = simulate_wide_campaign(customers=50_000)
    flags = campaign.frame[campaign.covariates]
    assert flags.shape == (50_000, 209)
    assert set(flags.dtypes) == {np.dtype("int8")}
    assert set(np.unique(flags)) == {0, 1}
    assert flags.iloc[:, :16].corr().to_numpy()[np.triu_indices(16, 1)].mean() > 0.03
    assert campaign.frame.exposed.mean() == pytest.approx(0.4, abs=0.015)
    effect, se = naive(campaign.frame, "converted")
    assert effect + 5 * se < 0 < campaign.att["converted"]


@pytest.mark.parametrize("design", ["mixed", "wide"])
@pytest.mark.parametrize("covariates", [1, 12])
def test_the_seed_decides_the_customers_and_not_the_population(design, covariates):
    first, again, other = (
        simulate_campaign(customers=300, design=design, covariates=covariates, seed=seed)
        for seed in (1, 1, 2)
    )
    assert len(first.covariates) == covariates
    pd.testing.assert_frame_equal(first.frame, again.frame)
    assert not first.frame.equals(other.frame)
    assert first.population_att == other.population_att


@pytest.mark.parametrize("scenario", [{"base_rate": 1.5}, {"hiden": 1}])
def test_an_impossible_or_mistyped_scenario_is_refused(scenario):
    with pytest.raises(ValidationError, match=next(iter(scenario))):
        simulate_campaign(**scenario)
