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
