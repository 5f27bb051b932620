"""The state of the campaigns, the history of refreshes, and the pipeline's own bookkeeping."""

from rnnm_dagster.warehouse.schema import CAMPAIGN, OUTCOME, Table, count, flag, moment, number, text

_REFRESH = count("refresh_id", "The refresh's number, from 1.")
_REFRESHED_AT = moment("refreshed_at", "When it ran.")

CAMPAIGN_STAGES = Table(
    "campaign_stages",
    "campaign and stage",
    "Each campaign's pointer to its last complete set of results. It moves only when every stage succeeds.",
    ("campaign", "stage"),
    (
        CAMPAIGN,
        text("stage", "The asset."),
        text(
            "input_hash",
            "The result's cache key, which also names its files in warehouse/customers.",
            "projection_att.input_hash",
        ),
        moment("finished_at", "When the work was done."),
    ),
)

CAMPAIGN_STATUS = Table(
    "campaign_status",
    "campaign",
    "Whether each campaign came through the latest refresh.",
    ("campaign",),
    (
        CAMPAIGN,
        text("status", "`ok` or `failed`.", "campaign_stages.input_hash"),
        text("reason", "Why it failed, and what to do."),
        text("stage", "The asset in which it failed."),
        flag(
            "stale", "It failed. Its lift is that of its last good refresh, and it has no profit or verdict."
        ),
        moment("last_good_at", "When it last came through a refresh."),
    ),
)

REFRESHES = Table(
    "refreshes",
    "published refresh",
    "Every refresh that was published. The highest `refresh_id` is the one that the other tables show.",
    ("refresh_id",),
    (
        _REFRESH,
        _REFRESHED_AT,
        text("run_id", "Its Dagster run."),
        text("code_version", "The package's version and a hash of the code behind the numbers."),
        text("settings", "The `settings` of campaigns.yaml, as JSON."),
        flag("simulated", "The data is simulated."),
        text("currency", "The symbol to show beside money."),
        count("campaigns", "Campaigns in it.", "campaign_status.campaign"),
        count("failed", "Those that failed.", "campaign_status.status"),
        text("problem", "What was wrong with the lift tests, if the last good ones had to be used."),
        text("control_group_problem", "Why the global control group is set aside, if it is."),
    ),
    scope="kept",
)

LIFT_HISTORY = Table(
    "lift_history",
    "refresh, campaign and outcome",
    "Every published lift, with what it was computed from, for `history_days`.",
    ("refresh_id", "campaign", "outcome"),
    (
        _REFRESH,
        _REFRESHED_AT,
        CAMPAIGN,
        OUTCOME,
        number("lift", "The lift as published.", "corrected_lift.lift"),
        number("lift_sd", "Its standard deviation.", "corrected_lift.lift_sd"),
        number("lift_low", "The lower end of its 95% interval.", "corrected_lift.lift_low"),
        number("lift_high", "The upper end.", "corrected_lift.lift_high"),
        text("evidence", "Its grade.", "corrected_lift.evidence"),
        flag("stale", "The campaign failed in that refresh.", "campaign_status.stale"),
        text("data_hash", "A hash of the campaign's data.", "campaigns.data_hash"),
        text("settings_hash", "A hash of its definition, its options and the bias model's settings."),
        count(
            "holdouts",
            "Holdouts that trained this outcome's bias model. A global control group counts as one.",
            "discrepancy.campaign",
        ),
        text("holdouts_hash", "A hash of them, and of the campaign's own.", "discrepancy.discrepancy"),
        text("code_version", "As in `refreshes`."),
    ),
    scope="kept",
)

LIFT_CHANGES = Table(
    "lift_changes",
    "refresh, campaign and outcome whose lift moved",
    "Which published numbers moved from one refresh to the next, and why.",
    ("refresh_id", "campaign", "outcome"),
    (
        _REFRESH,
        _REFRESHED_AT,
        CAMPAIGN,
        OUTCOME,
        number("previous_lift", "The lift in the refresh before.", "lift_history.lift"),
        number("lift", "The lift in this one.", "lift_history.lift"),
        number("change", "The difference.", "lift_history.lift"),
        text("previous_evidence", "The grade in the refresh before.", "lift_history.evidence"),
        text("evidence", "The grade in this one.", "lift_history.evidence"),
        text(
            "reason",
            "`added` or `removed`, or whichever apply of `new data`, `a new holdout`, `holdouts changed`, "
            "`settings` and `code`, or failing those `other campaigns`, which set the bias model's units.",
            "lift_history.data_hash",
            "lift_history.holdouts_hash",
            "lift_history.settings_hash",
            "lift_history.code_version",
        ),
    ),
    scope="kept",
)

MONEY_HISTORY = Table(
    "money_history",
    "refresh and campaign",
    "Every published profit and verdict, with the terms behind it, for `history_days`.",
    ("refresh_id", "campaign"),
    (
        _REFRESH,
        _REFRESHED_AT,
        CAMPAIGN,
        number("cost", "The cost that the profit counts.", "campaign_money.cost"),
        number("incremental_revenue", "The revenue that it caused.", "campaign_money.incremental_revenue"),
        number("profit", "The profit as published.", "campaign_money.profit"),
        number("profit_low", "The lower end of its 95% interval.", "campaign_money.profit_low"),
        number("profit_high", "The upper end.", "campaign_money.profit_high"),
        text("verdict", "The verdict as published.", "campaign_money.verdict"),
        text("no_verdict", "Why it was held back.", "campaign_money.no_verdict"),
        text("outcome", "The outcome that revenue comes from.", "campaigns.revenue", "campaigns.conversion"),
        number("stated_cost", "The cost in campaigns.yaml, which covers all its sends.", "campaigns.cost"),
        number("margin", "The share of revenue that is profit.", "campaigns.margin"),
        number(
            "value_per_conversion",
            "The revenue that a conversion brings, where no outcome is revenue.",
            "campaigns.value_per_conversion",
        ),
        text("defaults", "Which of `cost`, `margin` and `value_per_conversion` are as in the defaults."),
        text("code_version", "As in `refreshes`, with the version of the code that works out money."),
    ),
    scope="kept",
)

TOTAL_HISTORY = Table(
    "total_history",
    "refresh and measure",
    "Every published total, for `history_days`.",
    ("refresh_id", "measure"),
    (
        _REFRESH,
        _REFRESHED_AT,
        text("measure", "A figure of `campaign_money`.", "portfolio_totals.measure"),
        number("total", "Its value for the portfolio.", "portfolio_totals.total"),
        number("total_low", "The lower end of its 95% interval.", "portfolio_totals.total_low"),
        number("total_high", "The upper end.", "portfolio_totals.total_high"),
        count("n_campaigns", "Campaigns counted.", "portfolio_totals.n_campaigns"),
    ),
    scope="kept",
)

MONEY_CHANGES = Table(
    "money_changes",
    "refresh and campaign whose money moved",
    "Which verdicts, profits and costs moved from one refresh to the next, and why.",
    ("refresh_id", "campaign"),
    (
        _REFRESH,
        _REFRESHED_AT,
        CAMPAIGN,
        text("previous_verdict", "The verdict in the refresh before.", "money_history.verdict"),
        text("verdict", "The verdict in this one.", "money_history.verdict"),
        number("previous_profit", "The profit in the refresh before.", "money_history.profit"),
        number("profit", "The profit in this one.", "money_history.profit"),
        number("previous_cost", "The cost in the refresh before.", "money_history.cost"),
        number("cost", "The cost in this one.", "money_history.cost"),
        number("previous_margin", "The margin in the refresh before.", "money_history.margin"),
        number("margin", "The margin in this one.", "money_history.margin"),
        text(
            "reason",
            "`added`, `removed` or `its refresh failed`, or whichever apply of `it refreshed again`, "
            "`its cost`, `its margin`, `its value per conversion`, the same three with `the default` for "
            "`its`, and the reasons of `lift_changes`.",
            "money_history.stated_cost",
            "money_history.margin",
            "money_history.value_per_conversion",
            "lift_history.data_hash",
            "lift_history.holdouts_hash",
            "lift_history.settings_hash",
        ),
    ),
    scope="kept",
)
