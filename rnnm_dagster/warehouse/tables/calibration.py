"""Holdouts, the bias model, and the evidence that it works."""

from dataclasses import replace

from rnnm_dagster.warehouse.schema import CAMPAIGN, OUTCOME, Table, count, flag, number, text
from rnnm_dagster.warehouse.tables.matching import check_columns

_OBS_ATT = number("obs_att", "The matched effect.", "median_att.att")
_HOLDOUT = (
    number("holdout_att", "The holdout's effect on the exposed.", "holdout_lift.holdout_att"),
    number("holdout_se", "Its standard error.", "holdout_lift.holdout_se"),
)
_PARAMETER = text("parameter", "`mean`, `spread`, `attribute[name]` or `attribute[name=level]`.")
_DRAWS = "bias_posterior.value"
_MIXING = (
    number("r_hat", "R-hat.", _DRAWS),
    number("ess_bulk", "Effective draws in the bulk.", _DRAWS),
    number("ess_tail", "Effective draws in the tails.", _DRAWS),
)

EXPERIMENTS = Table(
    "experiments",
    "campaign and outcome with a holdout in its own table",
    "What each campaign's own customers show, before lift tests and other campaigns are considered.",
    ("campaign", "outcome"),
    (
        CAMPAIGN,
        OUTCOME,
        text(
            "design",
            "`itt` (intent to treat, over the gap in exposure), `ghost`, `randomised` or `lift_test`.",
        ),
        number("holdout_att", "The effect.", "raw_campaigns.treated_mean", "matching_scores.score"),
        number("holdout_se", "Its standard error.", "raw_campaigns.outcome_sd", "matching_scores.score"),
        number(
            "holdout_cov", "Its covariance with the matched effect, from shared customers.", "median_att.se"
        ),
        number("exposure_rate", "The share exposed, outside the holdout.", "raw_campaigns.n_treated"),
        count("n_holdout", "Customers in the experiment's control arm.", "raw_campaigns.n_holdout"),
        count(
            "n_exposed", "The exposed whom it describes. Empty for a lift test.", "raw_campaigns.n_treated"
        ),
        number("exposed_mean", "The outcome's mean among them.", "raw_campaigns.treated_mean"),
        text("holdout_fault", "Why it must not be used, if it is unsound."),
        text("matched_fault", "Why the matched effect must not be used either."),
    ),
    scope="campaign",
    published=False,
)

EXPERIMENT_CHECKS = Table(
    "experiment_checks",
    "campaign and check",
    "The checks that a campaign's own customers allow.",
    ("campaign", "name"),
    (CAMPAIGN, *check_columns()),
    scope="campaign",
    stage="experiments",
    published=False,
)

HOLDOUT_LIFT = Table(
    "holdout_lift",
    "campaign and outcome with an experiment",
    "The effect on the exposed, as a holdout, a lift test or a wholly randomised campaign measures it.",
    ("campaign", "outcome"),
    (
        # With no sources of its own, a column comes from those of the same name in the assets read.
        *(replace(column, sources=()) for column in EXPERIMENTS.columns),
        text(
            "holdout_mismatch",
            "Why it must not train the bias model, although sound.",
            "median_att.n_dropped",
        ),
    ),
)

ERROR_SKETCHES = Table(
    "error_sketches",
    "campaign with customer ids, outcome and estimate",
    "Its customers' parts in each estimate's error, hashed by id. They are in warehouse/customers.",
    ("campaign", "outcome", "estimate"),
    (CAMPAIGN, OUTCOME, text("estimate", "`matched` or `holdout`.", "median_att.se")),
    scope="campaign",
    published=False,
)

ERROR_CORRELATIONS = Table(
    "error_correlations",
    "outcome and pair of estimates",
    "Estimates whose sampling errors go together, because their campaigns share customers. A pair is left "
    "out if its correlation is under 0.05, or under 0.15 and could be chance.",
    ("outcome", "campaign", "estimate", "other", "other_estimate"),
    (
        OUTCOME,
        CAMPAIGN,
        text("estimate", "Its `matched` or its `holdout` estimate."),
        text("other", "The other campaign.", "error_sketches.campaign"),
        text("other_estimate", "Which of that one's estimates.", "error_sketches.estimate"),
        number("correlation", "From -1 to 1.", "median_att.se", "holdout_lift.holdout_se"),
    ),
)

HOLDOUT_CHECKS = Table(
    "holdout_checks",
    "campaign and check",
    "Whether an experiment's arms look as if they were drawn at random.",
    ("campaign", "name"),
    (CAMPAIGN, *check_columns("raw_campaigns.n_holdout", "campaigns.holdout_share", "audiences.exposed")),
    stage="holdout_lift",
)

DISCREPANCY = Table(
    "discrepancy",
    "campaign and outcome with a holdout",
    "How far matching is from the holdout, which is what the bias model learns from.",
    ("campaign", "outcome"),
    (
        CAMPAIGN,
        OUTCOME,
        _OBS_ATT,
        number("obs_se", "Its standard error.", "median_att.se"),
        *_HOLDOUT,
        number("holdout_cov", "The covariance of the two.", "holdout_lift.holdout_cov"),
        number("discrepancy", "obs_att − holdout_att.", "median_att.att", "holdout_lift.holdout_att"),
        number("discrepancy_se", "Its standard error.", "median_att.se", "holdout_lift.holdout_se"),
        number("z", "The discrepancy in standard errors.", "median_att.att", "holdout_lift.holdout_att"),
        flag("trains", "It trains the bias model. The columns after `reason` are empty if not."),
        text("reason", "Why it does not.", "holdout_lift.holdout_fault", "median_att.withheld"),
        text("scale", "The bias model's scale."),
        number("scaled_discrepancy", "The discrepancy on that scale.", "median_att.treated_mean"),
        number("obs_weight", "λ: the weight of the corrected matched effect, against the holdout."),
        number("combined_att", "The two combined, before the effects are pooled."),
        number("kappa1_att", "The two combined by Rosenman's κ1+, to compare."),
        number("kappa2_att", "The same by κ2+."),
    ),
)

BIAS_POSTERIOR = Table(
    "bias_posterior",
    "outcome, parameter, chain and draw",
    "PyMC's draws from the bias model, on its scale. A fit that did not converge has none.",
    ("outcome", "parameter", "chain", "draw"),
    (
        OUTCOME,
        _PARAMETER,
        count("chain", "The chain."),
        count("draw", "The draw within it."),
        number(
            "value", "The parameter's value.", "discrepancy.scaled_discrepancy", "discrepancy.discrepancy_se"
        ),
    ),
)

EFFECT_DRAWS = replace(
    BIAS_POSTERIOR,
    name="effect_draws",
    about="The same draws of each campaign's effect, from which the lifts and the money come.",
    stage="bias_posterior",
    published=False,
)

BIAS_PARAMETERS = Table(
    "bias_parameters",
    "outcome and parameter",
    "The bias model's posterior in summary.",
    ("outcome", "parameter"),
    (
        OUTCOME,
        _PARAMETER,
        number("mean", "The posterior mean.", _DRAWS),
        number("sd", "The posterior standard deviation.", _DRAWS),
        number("low", "The lower end of the 95% interval.", _DRAWS),
        number("high", "The upper end.", _DRAWS),
        number("prior_sd", "The scale of its prior, which is centred on zero."),
        *_MIXING,
    ),
    stage="bias_posterior",
)

BIAS_DIAGNOSTICS = Table(
    "bias_diagnostics",
    "outcome with a holdout to learn from",
    "How each fit was set up, and how its worst parameter mixed.",
    ("outcome",),
    (
        OUTCOME,
        text("scale", "`relative`, `additive` or `log`."),
        text("scale_note", "Why that is not the scale that was asked for."),
        count("n_holdouts", "Holdouts that trained it.", "discrepancy.trains"),
        number("mean_sd", "The prior standard deviation of the average bias."),
        number("attribute_sd", "That of each attribute's effect."),
        number("spread_sd", "The scale of the prior on the spread between campaigns."),
        *_MIXING,
        count("divergences", "Divergent transitions."),
        count("attempts", "Fits that were tried, each more careful than the last."),
        flag("converged", "If not, the lifts that need this model are withheld."),
    ),
    stage="bias_posterior",
)

MODEL_CHECKS = Table(
    "model_checks",
    "outcome and check",
    "Whether the bias model can be trusted.",
    ("outcome", "name"),
    (OUTCOME, *check_columns("bias_diagnostics.r_hat", "discrepancy.scaled_discrepancy")),
)

LEAVE_ONE_OUT = Table(
    "leave_one_out",
    "training holdout, where an outcome has two or more",
    "Each holdout, as the other holdouts predict it.",
    ("campaign", "outcome"),
    (
        CAMPAIGN,
        OUTCOME,
        *_HOLDOUT,
        _OBS_ATT,
        number("predicted", "The matched effect, corrected by the others.", "discrepancy.scaled_discrepancy"),
        number("predicted_low", "The lower end of the 95% range for the holdout's reading."),
        number("predicted_high", "The upper end."),
        flag("covered", "The holdout fell within it."),
        flag("uncorrected_covered", "The same with no correction.", "discrepancy.z"),
    ),
    stage="model_checks",
)

CORRECTION_ACCURACY = Table(
    "correction_accuracy",
    "outcome with two or more training holdouts",
    "Leave-one-out in summary. The holdouts' own noise is in both errors.",
    ("outcome",),
    (
        OUTCOME,
        count("n_holdouts", "Holdouts left out in turn.", "discrepancy.scaled_discrepancy"),
        number("rmse", "The typical miss, with the correction.", "discrepancy.scaled_discrepancy"),
        number("uncorrected_rmse", "The same without it.", "discrepancy.scaled_discrepancy"),
        number("coverage", "The share within the 95% range.", "discrepancy.scaled_discrepancy"),
        number("uncorrected_coverage", "The same without it.", "discrepancy.scaled_discrepancy"),
    ),
    stage="model_checks",
)

PRIOR_PREDICTIVE = Table(
    "prior_predictive",
    "training holdout",
    "Whether the priors allowed for the bias that was seen.",
    ("campaign", "outcome"),
    (
        CAMPAIGN,
        OUTCOME,
        number("scaled_discrepancy", "What was seen.", "discrepancy.scaled_discrepancy"),
        number("prior_low", "The lower end of the 95% range that the priors expected."),
        number("prior_high", "The upper end."),
        number("p_value", "The two-sided chance, under the priors, of so large a discrepancy."),
    ),
    stage="model_checks",
)

PRIOR_SENSITIVITY = Table(
    "prior_sensitivity",
    "campaign, outcome and other prior",
    "The lifts as they would be with priors half or twice as wide.",
    ("campaign", "outcome", "prior"),
    (
        CAMPAIGN,
        OUTCOME,
        text("prior", "What was halved or doubled."),
        number("lift", "The lift under it.", "median_att.att", "discrepancy.scaled_discrepancy"),
        number("lift_sd", "Its standard deviation."),
        number("lift_low", "The lower end of its 95% interval."),
        number("lift_high", "The upper end."),
        number("shift", "How far the lift moves, in its standard deviations."),
        number("width_ratio", "The interval's width, over its width with the priors in use."),
    ),
    stage="model_checks",
)
