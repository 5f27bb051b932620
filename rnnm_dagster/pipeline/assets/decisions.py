"""What the lifts are worth, and what to test next."""

import pandas as pd

from rnnm_dagster.pipeline import economics, holdouts, plan, portfolio, segments, status
from rnnm_dagster.pipeline.asset import asset
from rnnm_dagster.pipeline.assets.calibration import (
    bias_posterior,
    campaign_stages,
    campaign_status,
    corrected_lift,
    discrepancy,
    effect_draws,
    holdout_lift,
    model_of,
)
from rnnm_dagster.pipeline.assets.inputs import audiences, campaigns, log_campaigns, raw_campaigns
from rnnm_dagster.pipeline.assets.matching import lift_curve, median_att, segment_estimates
from rnnm_dagster.pipeline.step import Step
from rnnm_dagster.terms import KEY
from rnnm_dagster.warehouse.tables.decisions import INCREMENTS
from rnnm_dagster.warehouse.tables.matching import MATCHING_CHECKS


@asset(deps=[discrepancy, effect_draws])
def programme_lift(step: Step) -> None:
    step.derive(portfolio.all_marketing, model_of(step), effect_draws)


@asset(deps=[audiences, campaign_stages])
def audience_overlap(step: Step) -> None:
    stored = holdouts.StoredAudiences(step.cache.files, step.read(campaign_stages), step.last_good(audiences))
    step.derive(holdouts.StoredAudiences.overlap, stored)


@asset(
    deps=[
        corrected_lift,
        discrepancy,
        effect_draws,
        campaigns,
        log_campaigns,
        audience_overlap,
        campaign_status,
        raw_campaigns,
        lift_curve,
    ],
    version=3,
)
def campaign_money(step: Step) -> None:
    kept = [status.kept_rows(step, campaign_status, table) for table in (step.asset.table, INCREMENTS)]
    listed, logged = step.last_good(campaigns), step.last_good(log_campaigns)
    findings = step.last_good(raw_campaigns), step.last_good(lift_curve), step.read(corrected_lift)
    terms = economics.with_log_findings(portfolio.economics(listed, logged), logged, *findings)
    inputs = effect_draws, corrected_lift, terms, audience_overlap, economics.groups(listed, logged)
    step.derive(portfolio.value, model_of(step), *inputs, *kept)


@asset(
    deps=[
        segment_estimates,
        corrected_lift,
        campaign_money,
        holdout_lift,
        discrepancy,
        effect_draws,
        campaigns,
        campaign_status,
    ]
)
def segment_lift(step: Step) -> None:
    levels, kept = step.last_good(segment_estimates), status.kept_rows(step, campaign_status)
    kept = kept.drop(columns=step.asset.table.money)
    if levels.empty:
        step.derive(pd.DataFrame, kept)
        return
    terms = step.last_good(campaigns)[segments.TERMS]
    inputs = (effect_draws, corrected_lift, holdout_lift, campaign_money)
    step.derive(portfolio.split, model_of(step), levels, *inputs, terms, kept)


@asset(deps=[campaign_money])
def increments(step: Step) -> None:
    step.take_from(campaign_money)


@asset(deps=[campaign_money])
def portfolio_totals(step: Step) -> None:
    step.take_from(campaign_money)


@asset(deps=[campaign_money])
def group_totals(step: Step) -> None:
    step.take_from(campaign_money)


@asset(
    deps=[discrepancy, bias_posterior, effect_draws, raw_campaigns, median_att, holdout_lift, log_campaigns],
    version=2,
)
def holdout_plan(step: Step) -> None:
    step.derive(
        plan.plan,
        model_of(step),
        bias_posterior,
        effect_draws,
        step.last_good(raw_campaigns)[[*KEY, "n_treated", "n_holdout"]],
        step.last_good(median_att)[[*KEY, "n_dropped"]],
        step.last_good(median_att, MATCHING_CHECKS)[[*KEY, "name", "figure"]],
        step.read(holdout_lift)[[*KEY, "design"]],
        step.last_good(log_campaigns)[["campaign", "maturity", "n_sends"]],
    )
