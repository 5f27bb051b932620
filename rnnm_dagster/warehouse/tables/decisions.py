"""The published lift, what it is worth, and what to test next."""

from rnnm_dagster.warehouse.schema import (
    CAMPAIGN,
    OUTCOME,
    Column,
    Table,
    count,
    flag,
    moment,
    money,
    number,
    text,
)

_LIFT = ("median_att.att", "holdout_lift.holdout_att", "bias_posterior.value")
_NOISE = ("median_att.se", "holdout_lift.holdout_se", "bias_posterior.value")


def _ranged(name: str, description: str, *sources: str) -> tuple[Column, ...]:
    """A median of the draws, with its 95% interval."""
    return (
        number(name, description, "corrected_lift.lift", *sources),
        number(f"{name}_low", "The lower end of its 95% interval.", "corrected_lift.lift_low", *sources),
        number(f"{name}_high", "The upper end; empty if unbounded.", "corrected_lift.lift_high", *sources),
    )


CORRECTED_LIFT = Table(
    "corrected_lift",
    "campaign and outcome",
    "What each campaign caused, per exposed customer: the figure to act on.",
    ("campaign", "outcome"),
    (
        CAMPAIGN,
        OUTCOME,
        number("lift", "The effect on the exposed. Empty if withheld.", *_LIFT),
        number("lift_sd", "Its standard deviation.", *_NOISE),
        number("lift_low", "The lower end of its 95% interval.", *_NOISE),
        number("lift_high", "The upper end.", *_NOISE),
        text("evidence", "`experiment`, `calibrated`, `uncalibrated` or `withheld`.", "median_att.withheld"),
        text("reason", "Why it is withheld or uncalibrated, or its holdout unused.", "median_att.withheld"),
        number("bias_to_erase", "If uncalibrated: the bias that would erase it, as a share of the baseline."),
        text("unlike_tested", "If calibrated: how the campaign differs from all that were tested."),
        flag("provisional", "Only some of its sends' windows have closed.", "log_campaigns.maturity"),
        flag("stale", "The campaign failed, and this is its last good result.", "campaign_status.stale"),
        moment("last_good_at", "If stale: the date of that result.", "campaign_status.last_good_at"),
    ),
)

AUDIENCE_OVERLAP = Table(
    "audience_overlap",
    "campaign with customer ids",
    "How many of a campaign's exposed customers another campaign exposed too. Past five million exposures "
    "in all, it is counted on a sample of the ids.",
    ("campaign",),
    (
        CAMPAIGN,
        count("exposed", "Its exposed customers.", "audiences.exposed"),
        number("shared", "The share of them who were exposed to another campaign."),
        number("portfolio_shared", "The share of all exposed customers who are in several campaigns."),
    ),
)

INCREMENTS = Table(
    "increments",
    "campaign and outcome",
    "The lift as a total and as a percentage. Figures are medians of the draws.",
    ("campaign", "outcome"),
    (
        CAMPAIGN,
        OUTCOME,
        text("evidence", "The lift's grade.", "corrected_lift.evidence"),
        count("n_treated", "The exposed customers that it describes.", "median_att.n_treated"),
        *_ranged("incremental", "The lift times their number.", "median_att.n_treated"),
        *_ranged(
            "relative_lift", "The lift over what they would have done anyway.", "median_att.treated_mean"
        ),
    ),
    stage="campaign_money",
)

CAMPAIGN_MONEY = Table(
    "campaign_money",
    "campaign",
    "Whether each campaign paid off. Figures are medians of the draws. An uncalibrated lift, or a campaign "
    "with no margin, gets no profit or verdict. A stale campaign has no cost either, and is in no total.",
    ("campaign",),
    (
        CAMPAIGN,
        text("evidence", "The grade of the lift that its revenue comes from.", "corrected_lift.evidence"),
        *money(number("cost", "What it cost.", "campaigns.cost")),
        *_ranged("incremental_conversions", "Conversions that it caused.", "campaigns.conversion"),
        *_ranged("incremental_revenue", "Revenue that it caused.", "campaigns.revenue"),
        *money(
            *_ranged(
                "profit",
                "That revenue times the margin, less the cost.",
                "campaigns.margin",
                "campaigns.cost",
            ),
            *_ranged("iroas", "Incremental return on spend: that revenue over the cost.", "campaigns.cost"),
            *_ranged("cost_per_conversion", "The cost of each conversion that it caused.", "campaigns.cost"),
            *_ranged(
                "break_even_margin",
                "The margin at which it breaks even: the cost over that revenue. Above 1, no margin would "
                "do. Empty if revenue did not rise, or the lift is uncalibrated.",
                "campaigns.cost",
            ),
            number("p_break_even", "The probability of a profit.", "corrected_lift.lift", "campaigns.cost"),
            text(
                "verdict",
                "`paid off` or `lost money` when the profit's interval excludes zero; `likely paid off` or "
                "`likely lost money` when 90% sure; else `too close to call`.",
            ),
        ),
        text(
            "no_verdict",
            "Why a verdict is held back: `stale`, `unlike tested`, `pulled forward` or `provisional`.",
            "corrected_lift.stale",
            "corrected_lift.unlike_tested",
            "lift_curve.att",
            "log_campaigns.maturity",
        ),
        text(
            "left_out",
            "Why the total profit does not count it: `stale`, `withheld`, `uncalibrated`, `unlike tested`, "
            "`pulled forward`, `no revenue`, `no cost` or `no margin`.",
            "corrected_lift.evidence",
            "campaigns.cost",
            "campaigns.margin",
        ),
    ),
)

PORTFOLIO_TOTALS = Table(
    "portfolio_totals",
    "measure",
    "Totals over the lifts that are experiments or calibrated, with the bias uncertainty that they share.",
    ("measure",),
    (
        text("measure", "A figure of `campaign_money`."),
        *_ranged("total", "Its value for the portfolio."),
        number("p_positive", "The probability that it is above zero."),
        count("n_campaigns", "Campaigns counted.", "corrected_lift.evidence"),
        count("n_left_out", "Campaigns not counted.", "corrected_lift.evidence"),
        text(
            "note",
            "Which campaigns are left out, and whether a purchase may be counted twice.",
            "audience_overlap.portfolio_shared",
        ),
    ),
    stage="campaign_money",
)

GROUP_TOTALS = Table(
    "group_totals",
    "dimension, level and measure",
    "The same totals by quarter and by each attribute. A campaign in the logs is split between quarters by "
    "its measured sends.",
    ("dimension", "level", "measure"),
    (
        text("dimension", "`quarter`, or an attribute's name.", "campaigns.attributes"),
        text(
            "level",
            "A quarter such as `2026Q1`, an attribute's value or band of values, or `(not set)`.",
            "campaigns.attributes",
            "campaigns.date",
            "log_campaigns.quarters",
        ),
        *PORTFOLIO_TOTALS.columns,
    ),
    stage="campaign_money",
)

HOLDOUT_PLAN = Table(
    "holdout_plan",
    "outcome and rank",
    "Which campaigns should get the next holdouts. Each rank assumes that those before it are run.",
    ("outcome", "rank"),
    (
        OUTCOME,
        count("rank", "1 is the one to run first."),
        CAMPAIGN,
        number("holdout_share", "The share of its audience to withhold."),
        count(
            "holdout_size",
            "That many customers, for an audience as large as the last.",
            "median_att.n_treated",
        ),
        number("holdout_se", "The standard error to expect.", "raw_campaigns.outcome_sd"),
        number(
            "narrowing",
            "The share by which the portfolio's intervals should narrow. Empty with no holdout yet.",
            "effect_draws.value",
        ),
        number("cumulative_narrowing", "The same with the earlier ranks."),
        number("total_sd_before", "The standard deviation of the incremental total before it."),
        number("total_sd_after", "The same after it."),
        number(
            "forgone", "How much of the outcome is lost by withholding, at today's lift.", "median_att.att"
        ),
        flag("calibrated", "False with no holdouts yet, when no narrowing is promised."),
        text("purpose", "`first holdout`, `untested kind`, `withheld`, `stands alone` or `narrowing`."),
        flag("too_small", "One holdout of this audience cannot find its lift."),
        text("reason", "Why this campaign, and anything that limits the test."),
    ),
)
