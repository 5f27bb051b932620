"""From the campaigns' estimates and holdouts to the published lift: the steps of `correct_bias`."""

from functools import partial

import pandas as pd

from rnnm_dagster.pipeline import holdouts, portfolio, shared_errors, status, tasks
from rnnm_dagster.pipeline.asset import asset
from rnnm_dagster.pipeline.assets.inputs import audiences, campaigns, lift_tests, log_campaigns, raw_campaigns
from rnnm_dagster.pipeline.assets.matching import (
    encoded_covariates,
    later_sends,
    lift_curve,
    matching_scores,
    median_att,
    projection_att,
    segment_estimates,
)
from rnnm_dagster.pipeline.step import Step
from rnnm_dagster.warehouse.tables.calibration import EXPERIMENT_CHECKS


@asset(deps=[raw_campaigns, campaigns, encoded_covariates, matching_scores, median_att])
def experiments(step: Step) -> None:
    designs = holdouts.designs(step.read(raw_campaigns), step.read(campaigns))
    inputs = (raw_campaigns, encoded_covariates, matching_scores, median_att)
    step.each_campaign(tasks.measure_experiment, *inputs, settings=designs, stores=False)


@asset(deps=[raw_campaigns, encoded_covariates, matching_scores, median_att])
def error_sketches(step: Step) -> None:
    # An asset of the whole portfolio reads these files, and could not have a damaged one made again.
    step.cache.files.discard_damaged(step.previous.keys.values())
    step.each_campaign(shared_errors.sketch, *step.asset.deps)


STAGES = (
    *(log_campaigns, raw_campaigns, campaigns, audiences, encoded_covariates, matching_scores),
    *(projection_att, median_att, segment_estimates, lift_curve, experiments, error_sketches),
)


@asset(deps=STAGES)
def campaign_stages(step: Step) -> None:
    states = {stage.name: step.state(stage) for stage in STAGES}
    earlier = step.cache.store.read(step.asset.table)
    step.derive(pd.DataFrame, status.move_pointers(earlier, states, step.cache.entries))
    step.facts["failures"] = status.first_failures(states)


@asset(deps=[campaign_stages])
def campaign_status(step: Step) -> None:
    earlier = step.cache.store.read(step.asset.table)
    failures = step.state(campaign_stages).facts["failures"]
    step.derive(pd.DataFrame, status.statuses(step.read(campaign_stages), failures, earlier))
    step.recomputed = None  # Its dates move with every refresh.


@asset(deps=[experiments, lift_tests, audiences, campaigns, median_att, campaign_stages])
def holdout_lift(step: Step) -> None:
    step.derive(
        holdouts.combine,
        step.last_good(experiments),
        step.last_good(experiments, EXPERIMENT_CHECKS),
        lift_tests,
        step.last_good(campaigns)[["campaign", "control_is_offer", "holdout_scope"]],
        step.last_good(median_att)[["campaign", "outcome", "n_treated", "n_dropped"]],
        holdouts.StoredAudiences(step.cache.files, step.read(campaign_stages), step.last_good(audiences)),
    )


@asset(deps=[holdout_lift])
def holdout_checks(step: Step) -> None:
    step.take_from(holdout_lift)


@asset(deps=[error_sketches, campaign_stages, median_att, holdout_lift])
def error_correlations(step: Step) -> None:
    pointers = step.read(campaign_stages).query("stage == 'error_sketches'")
    keys = dict(pointers[["campaign", "input_hash"]].to_numpy())
    used = shared_errors.estimates_in_use(step.last_good(median_att), step.read(holdout_lift))
    step.derive(partial(shared_errors.correlate, step.cache.files), keys, used)


@asset(
    deps=[median_att, holdout_lift, raw_campaigns, campaigns, log_campaigns, later_sends, error_correlations],
    version=3,
)
def discrepancy(step: Step) -> None:
    step.facts["model"] = portfolio.model_inputs(
        *map(step.last_good, step.asset.deps),
        settings=step.settings,
        control_group=step.state(log_campaigns).facts.get("control_group"),
    )
    step.derive(portfolio.compare, step.facts["model"])


def model_of(step: Step) -> str:
    """The estimates and settings that `discrepancy` prepared for the bias model."""
    return step.state(discrepancy).facts["model"]


@asset(deps=[discrepancy], version=3)
def bias_posterior(step: Step) -> None:
    step.derive(partial(portfolio.fit, step.warehouse.share_out), model_of(step))


@asset(deps=[bias_posterior])
def effect_draws(step: Step) -> None:
    step.take_from(bias_posterior)


@asset(deps=[bias_posterior])
def bias_parameters(step: Step) -> None:
    step.take_from(bias_posterior)


@asset(deps=[bias_posterior])
def bias_diagnostics(step: Step) -> None:
    step.take_from(bias_posterior)


@asset(deps=[discrepancy, bias_diagnostics])
def model_checks(step: Step) -> None:
    step.derive(portfolio.validate, model_of(step), bias_diagnostics)


@asset(deps=[model_checks])
def leave_one_out(step: Step) -> None:
    step.take_from(model_checks)


@asset(deps=[model_checks])
def correction_accuracy(step: Step) -> None:
    step.take_from(model_checks)


@asset(deps=[model_checks])
def prior_predictive(step: Step) -> None:
    step.take_from(model_checks)


@asset(deps=[model_checks])
def prior_sensitivity(step: Step) -> None:
    step.take_from(model_checks)


@asset(deps=[discrepancy, effect_draws, campaign_status, log_campaigns])
def corrected_lift(step: Step) -> None:
    stale = step.read(campaign_status).query("stale")[["campaign", "last_good_at"]]
    kept, notes = (
        status.kept_rows(step, campaign_status),
        portfolio.provisional(step.last_good(log_campaigns)),
    )
    step.derive(portfolio.correct, model_of(step), effect_draws, stale, kept, notes)
