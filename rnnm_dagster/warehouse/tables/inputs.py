"""What was read."""

from rnnm_dagster.warehouse.schema import CAMPAIGN, OUTCOME, Table, count, flag, number, text

CAMPAIGNS = Table(
    "campaigns",
    "campaign",
    "What campaigns.yaml says about each campaign, with the defaults filled in.",
    ("campaign",),
    (
        CAMPAIGN,
        text("source", "The file or query that its customers come from."),
        text("date", "The day on which it ran, as YYYY-MM-DD, where campaigns.yaml gives one."),
        number("cost", "What it cost, in the unit of revenue."),
        text("conversion", "The outcome that counts conversions."),
        text("revenue", "The outcome that is revenue."),
        number("margin", "The share of revenue that is profit."),
        number("value_per_conversion", "The revenue that a conversion brings."),
        number("holdout_share", "The share of the audience that was meant to be withheld."),
        text(
            "holdout_scope",
            "`campaign` or `global`, where campaigns.yaml says what its holdout was kept from.",
        ),
        flag("control_is_offer", "The controls got another offer, not nothing."),
        text("attributes", "What its bias may depend on, as JSON."),
        text("options", "The estimator's settings, as JSON."),
        text("data_hash", "A hash of its data.", "raw_campaigns.campaign"),
        text("reading_hash", "A hash of the keys that decide how its data is read."),
        text("origin", "The pattern or table that found it, unless an entry names it."),
        text("summary", "Counts and means of its data, as JSON. The next reading is compared with them."),
    ),
    scope="campaign",
)

RAW_CAMPAIGNS = Table(
    "raw_campaigns",
    "campaign and outcome",
    "Each campaign's customers, read, typed and counted. Their rows are stored in warehouse/customers.",
    ("campaign", "outcome"),
    (
        CAMPAIGN,
        OUTCOME,
        flag("binary", "The outcome is always 0 or 1."),
        flag("randomised", "Exposure itself was assigned at random."),
        count("n_treated", "Exposed customers, outside any holdout."),
        count("n_control", "Unexposed customers, outside any holdout."),
        count("n_holdout", "Customers withheld at random."),
        count("left_out", "Rows of other arms, which take no part."),
        count("n_covariates", "Covariate columns."),
        number("treated_mean", "The outcome's mean among the exposed."),
        number("control_mean", "The outcome's mean among the unexposed."),
        number("outcome_sd", "Its standard deviation between customers."),
        text("notes", "Anything worth knowing about how the data was read."),
    ),
    scope="campaign",
)

CAMPAIGN_COLUMNS = Table(
    "campaign_columns",
    "campaign, column and role",
    "How each column that is used was understood.",
    ("campaign", "column", "role"),
    (
        CAMPAIGN,
        text("column", "The column's name in the source.", "raw_campaigns.n_covariates"),
        text("role", "What it is used as."),
        text("kind", "Its type."),
        text("understood", "How its values were read."),
        count("missing", "Rows in which it is empty."),
    ),
    scope="campaign",
    stage="raw_campaigns",
)

LIFT_TESTS = Table(
    "lift_tests",
    "campaign and outcome with a lift test",
    "Holdouts known only by their summary, as last read without error.",
    ("campaign", "outcome"),
    (
        CAMPAIGN,
        OUTCOME,
        number("holdout_att", "The effect on the exposed.", "raw_campaigns.treated_mean"),
        number("holdout_se", "Its standard error."),
        text("estimand", "What the file gave: `att`, or `itt` or `relative`, which were converted to it."),
        number("exposure_rate", "The share of the test group that was exposed."),
    ),
)

AUDIENCES = Table(
    "audiences",
    "campaign with customer ids",
    "Who was exposed, and some of each experiment's arms. Their hashed ids are in warehouse/customers.",
    ("campaign",),
    (CAMPAIGN, count("exposed", "Its exposed customers.", "raw_campaigns.n_treated")),
    scope="campaign",
    published=False,
)
