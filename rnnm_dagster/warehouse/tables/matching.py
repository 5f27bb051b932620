"""The observational estimate and its diagnostics."""

from rnnm_dagster.warehouse.schema import CAMPAIGN, OUTCOME, Column, Table, count, flag, moment, number, text


def check_columns(*sources: str) -> tuple[Column, ...]:
    """The fields of `Check`."""
    return (
        text("name", "The check."),
        flag("passed", "Whether it passed.", *sources),
        number("figure", "The figure that it was judged on.", *sources),
        text("verdict", "What that means, in plain words."),
        flag("blocking", "If it fails, the number that it concerns is not used. Otherwise it only warns."),
    )


ENCODED_COVARIATES = Table(
    "encoded_covariates",
    "campaign, covariate and feature",
    "How covariates became numbers to match on. The matrix is stored in warehouse/customers.",
    ("campaign", "covariate", "feature"),
    (
        CAMPAIGN,
        text("covariate", "The column in the source.", "raw_campaigns.n_covariates"),
        text("feature", "A column of the matrix that was made from it.", "raw_campaigns.n_covariates"),
        text("kind", "What sort of feature it is.", "raw_campaigns.n_covariates"),
        number("centre", "The value that was subtracted."),
        number("scale", "The value that it was then divided by."),
        text("note", "What was pooled, filled in or dropped.", "raw_campaigns.n_covariates"),
    ),
    scope="campaign",
)

MATCHING_SCORES = Table(
    "matching_scores",
    "campaign and score",
    "The cross-fitted models that guide matching. Each customer's scores are stored in warehouse/customers.",
    ("campaign", "score"),
    (
        CAMPAIGN,
        text("score", "`propensity`, or the outcome whose untreated value is predicted."),
        text("model", "The model that was chosen.", "encoded_covariates.feature"),
        number("fit", "Out of fold: the propensity's AUC, or an outcome's R².", "encoded_covariates.feature"),
        count("projections", "How many projections the campaign is matched in.", "campaigns.options"),
    ),
    scope="campaign",
)

PROJECTION_ATT = Table(
    "projection_att",
    "campaign, outcome and projection",
    "The effect on the exposed, from matching in one random projection. Its spread is not a standard error.",
    ("campaign", "outcome", "projection"),
    (
        CAMPAIGN,
        OUTCOME,
        count("projection", "Its number, from 0. Modulo 50, this is its Dagster partition."),
        number(
            "att",
            "The effect.",
            "raw_campaigns.treated_mean",
            "raw_campaigns.control_mean",
            "matching_scores.score",
            "encoded_covariates.feature",
        ),
        text("input_hash", "A hash of the data, settings and code behind it."),
        moment("computed_at", "When it was computed."),
    ),
    scope="campaign",
)

MEDIAN_ATT = Table(
    "median_att",
    "campaign and outcome",
    "The matched effect on the exposed: the median over projections, before any correction for hidden bias.",
    ("campaign", "outcome"),
    (
        CAMPAIGN,
        OUTCOME,
        text("method", "The estimator."),
        number("att", "The effect.", "projection_att.att"),
        number("se", "Its standard error, for sampling noise alone.", "projection_att.att"),
        number("ci_low", "The lower end of its 95% interval.", "projection_att.att"),
        number("ci_high", "The upper end.", "projection_att.att"),
        number(
            "naive_att", "The raw difference.", "raw_campaigns.treated_mean", "raw_campaigns.control_mean"
        ),
        number("treated_mean", "The outcome's mean among those it describes.", "raw_campaigns.treated_mean"),
        count("n_treated", "Exposed customers that it describes.", "raw_campaigns.n_treated"),
        count("n_control", "Unexposed customers to choose from.", "raw_campaigns.n_control"),
        count("n_dropped", "Exposed customers left without a match by a caliper or exact strata."),
        text("describes", "Whom the effect is about, in words."),
        text("withheld", "Why the data cannot support it, where a blocking check failed."),
    ),
    scope="campaign",
)

MATCHING_CHECKS = Table(
    "matching_checks",
    "campaign, outcome and check",
    "Whether the matched effect can be trusted.",
    ("campaign", "outcome", "name"),
    (CAMPAIGN, OUTCOME, *check_columns("projection_att.att", "matching_scores.score")),
    scope="campaign",
    stage="median_att",
)

BALANCE = Table(
    "balance",
    "campaign, outcome and feature",
    "How far the exposed are from their controls, in standard deviations.",
    ("campaign", "outcome", "feature"),
    (
        CAMPAIGN,
        OUTCOME,
        text("feature", "The encoded covariate.", "encoded_covariates.feature"),
        number("before", "The standardised difference before matching.", "encoded_covariates.feature"),
        number("after", "The same after matching.", "encoded_covariates.feature", "projection_att.att"),
    ),
    scope="campaign",
    stage="median_att",
)

OVERLAP = Table(
    "overlap",
    "campaign, outcome and band of propensity",
    "Whether customers who were likely to be exposed have counterparts who were not.",
    ("campaign", "outcome", "bin_low"),
    (
        CAMPAIGN,
        OUTCOME,
        number("bin_low", "The band's lowest propensity.", "matching_scores.score"),
        number("bin_high", "Its highest.", "matching_scores.score"),
        count("treated", "Exposed customers in it.", "matching_scores.score"),
        count("control", "Unexposed customers in it.", "matching_scores.score"),
    ),
    scope="campaign",
    stage="median_att",
)
