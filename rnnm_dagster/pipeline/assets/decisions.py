"""What the lifts are worth, and what to test next."""

import pandas as pd

from rnnm_dagster.pipeline import economics, holdouts, portfolio, segments, status
from rnnm_dagster.pipeline.asset import asset
from rnnm_dagster.pipeline.assets.calibration import (
    campaign_stages,
    campaign_status,
    corrected_lift,
    discrepancy,
    effect_draws,
    holdout_lift,
    model_of,
)
from rnnm_dagster.pipeline.assets.inputs import audiences, campaigns, log_campaigns, raw_campaigns
from rnnm_dagster.pipeline.assets.matching import lift_curve, segment_estimates
from rnnm_dagster.pipeline.step import Step
from rnnm_dagster.warehouse.tables.decisions import INCREMENTS


@asset(deps=[discrepancy, effect_draws, corrected_lift, log_campaigns])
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
    version=2,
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


@asset(deps=[discrepancy])
def holdout_plan(step: Step) -> None:
    step.derive(portfolio.plan, model_of(step))
