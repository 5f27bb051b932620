"""One simulated campaign, with its true effects on the exposed."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field
from scipy.optimize import brentq
from scipy.special import expit

from rnnm_dagster.simulation.audience import DESIGNS, Scores

OUTCOMES = ("converted", "revenue")
_REFERENCE_CUSTOMERS = 2**17
_ORDER_VALUE = 80.0


class Scenario(BaseModel):
    """A population of customers and a campaign aimed at it."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    design: Literal["mixed", "wide"] = Field("mixed", description="Shop data, or many binary flags.")
    covariates: int = Field(8, ge=1)
    base_rate: float = Field(0.05, gt=0, lt=1, description="Share who convert without the campaign.")
    lift: float = Field(0.3, ge=-0.5, description="Relative rise in an average customer's chance to convert.")
    exposure_rate: float = Field(0.4, gt=0, lt=1)
    targeting: float = Field(
        0.8, description="Measured confounding: log odds of exposure per SD of rating; below 0, aimed cold."
    )
    hidden: float = Field(
        0.0, description="Hidden confounding: log odds of exposure per SD of intent, which no column shows."
    )
    revenue_spread: float = Field(0.7, ge=0, description="Standard deviation of an order's log value.")
    holdout_share: float = Field(0.0, ge=0, lt=1, description="Share withheld at random.")
    ghost: bool = Field(False, description="Record which holdout members would have been exposed.")


@dataclass(frozen=True)
class SimulatedCampaign:
    """A campaign's customers, and the answers by outcome (`converted`, `revenue`).

    frame: customer_id, exposed, converted, revenue, converted_before (a placebo) and the covariates `pre_*`;
        also holdout and would_be_exposed, where the scenario has them.
    att: the expected effect on the customers who were exposed in this frame.
    population_att: the same over all frames that the scenario could give, which is what intervals are for.
    baseline: the expected outcome of this frame's exposed customers without the campaign.
    """

    frame: pd.DataFrame
    covariates: list[str]
    att: dict[str, float]
    population_att: dict[str, float]
    baseline: dict[str, float]


def simulate_campaign(*, customers: int = 20_000, seed: int = 0, **scenario: Any) -> SimulatedCampaign:
    """Draw a campaign. Other keywords are the fields of `Scenario`; the seed changes only who is drawn."""
    plan = Scenario(**scenario)
    population = _population(plan)
    rng = np.random.default_rng(seed)
    audience = DESIGNS[plan.design](customers, plan.covariates, rng)
    warmth, rating = _standardised(plan, audience.warmth, audience.rating)
    chances = population.chances(warmth, rating, intent=rng.standard_normal(customers))

    reached = rng.random(customers) < chances.exposure
    holdout = rng.random(customers) < plan.holdout_share
    exposed = reached & ~holdout
    converted = rng.random(customers) < np.where(exposed, chances.treated, chances.untreated)
    order = chances.order_value * rng.lognormal(-(plan.revenue_spread**2) / 2, plan.revenue_spread, customers)
    # Intent is a passing thing, so an earlier period has its own and the placebo cannot reveal it.
    before = population.chances(warmth, rating, intent=rng.standard_normal(customers)).untreated

    columns = {"customer_id": np.arange(1, customers + 1), "exposed": exposed.astype(np.int8)}
    if plan.holdout_share:
        columns["holdout"] = holdout.astype(np.int8)
        if plan.ghost:
            columns["would_be_exposed"] = (reached & holdout).astype(np.int8)
    columns["converted"] = converted.astype(np.int8)
    columns["revenue"] = np.round(converted * order, 2)
    columns["converted_before"] = (rng.random(customers) < before).astype(np.int8)
    return SimulatedCampaign(
        frame=pd.concat([pd.DataFrame(columns), audience.covariates], axis="columns"),
        covariates=list(audience.covariates),
        att=chances.by_outcome(chances.treated - chances.untreated, exposed),
        population_att=population.att(),
        baseline=chances.by_outcome(chances.untreated, exposed),
    )


def simulate_wide_campaign(*, customers: int = 20_000, seed: int = 0, **scenario: Any) -> SimulatedCampaign:
    """A campaign shaped like that of Li, Vlassis, Kawale and Fu (2016): 209 binary covariates, 40% exposed.

    The offer works but goes to cold customers, so the naive difference has the wrong sign.
    """
    shape = {"design": "wide", "covariates": 209, "base_rate": 0.1, "lift": 0.35, "targeting": -1.5}
    return simulate_campaign(customers=customers, seed=seed, **shape | scenario)


@dataclass(frozen=True)
class _Chances:
    """Each customer's chance of exposure and of converting either way, and their expected order value."""

    exposure: Scores
    untreated: Scores
    treated: Scores
    order_value: Scores

    def by_outcome(self, conversions: Scores, weights: np.ndarray) -> dict[str, float]:
        values = (conversions, conversions * self.order_value)
        return {
            outcome: float(np.average(value, weights=weights)) if weights.any() else np.nan
            for outcome, value in zip(OUTCOMES, values, strict=True)
        }


@dataclass(frozen=True)
class _Population:
    """A scenario, with the intercepts that give it its exposure and conversion rates."""

    plan: Scenario
    exposure_intercept: float
    conversion_intercept: float

    def chances(self, warmth: Scores, rating: Scores, intent: Scores) -> _Chances:
        untreated = expit(self.conversion_intercept + _buying(warmth, intent))
        # Cold customers gain more in proportion, since warm ones would often have bought anyway.
        response = self.plan.lift * (1 - 0.3 * np.tanh(warmth))
        return _Chances(
            exposure=expit(self.exposure_intercept + _aim(self.plan, rating, intent)),
            untreated=untreated,
            treated=np.minimum(untreated * (1 + response), 1),
            order_value=_ORDER_VALUE * np.exp(0.15 * warmth),
        )

    def att(self) -> dict[str, float]:
        """By Monte Carlo over the reference customers, to about 0.3% of its size."""
        warmth, rating, intent = _reference(self.plan.design, self.plan.covariates)
        chances = self.chances(*_standardised(self.plan, warmth, rating), intent)
        return chances.by_outcome(chances.treated - chances.untreated, chances.exposure)


def _aim(plan: Scenario, rating: Scores, intent: Scores) -> Scores:
    return plan.targeting * rating + plan.hidden * intent


def _buying(warmth: Scores, intent: Scores) -> Scores:
    return 0.7 * warmth + 0.6 * intent


def _population(plan: Scenario) -> _Population:
    def intercept(log_odds: Scores, rate: float) -> float:
        return brentq(lambda shift: expit(shift + log_odds).mean() - rate, -100, 100, xtol=1e-4)

    warmth, rating, intent = (scores[:16_384] for scores in _reference(plan.design, plan.covariates))
    warmth, rating = _standardised(plan, warmth, rating)
    return _Population(
        plan,
        exposure_intercept=intercept(_aim(plan, rating, intent), plan.exposure_rate),
        conversion_intercept=intercept(_buying(warmth, intent), plan.base_rate),
    )


def _standardised(plan: Scenario, warmth: Scores, rating: Scores) -> tuple[Scores, Scores]:
    all_warmth, all_ratings, _ = _reference(plan.design, plan.covariates)
    return (warmth - all_warmth.mean()) / all_warmth.std(), (rating - all_ratings.mean()) / all_ratings.std()


@cache
def _reference(design: str, covariates: int) -> tuple[Scores, Scores, Scores]:
    """Warmth, rating and intent of a large fixed sample, which stands in for the population."""
    rng = np.random.default_rng([_REFERENCE_CUSTOMERS, covariates])
    audience = DESIGNS[design](_REFERENCE_CUSTOMERS, covariates, rng)
    intent = rng.standard_normal(_REFERENCE_CUSTOMERS)
    return audience.warmth.astype(np.float64), audience.rating.astype(np.float64), intent
