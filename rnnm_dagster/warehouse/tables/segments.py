"""The lift within each segment."""

from rnnm_dagster.warehouse.schema import CAMPAIGN, OUTCOME, Table, count, money, number, text

_GRAIN = "campaign, outcome, segment and level"
_LEVEL_KEY = ("campaign", "outcome", "segment", "level")
_LEVEL = (
    CAMPAIGN,
    OUTCOME,
    text("segment", "The column named under `segments`."),
    text("level", "Its value, or a band of its numbers or dates."),
)
_MATCHED = (
    number("att", "The matched lift, with any hidden bias still in it.", "matching_scores.score"),
    number("se", "Its standard error."),
    number("ci_low", "The lower end of its 95% interval."),
    number("ci_high", "The upper end."),
    count("n_treated", "Exposed customers with that value."),
    count("n_control", "Unexposed customers with that value."),
    text("reason", "Why there is no matched lift, where there is none."),
    count("position", "The level's place in its segment, which puts bands in order."),
)
_LIFT = ("corrected_lift.lift", "segment_estimates.att", "segment_estimates.holdout_att")
_PROFIT = (*_LIFT, "campaign_money.cost", "campaigns.margin")

SEGMENT_ESTIMATES = Table(
    "segment_estimates",
    _GRAIN,
    "What matching, and the campaign's own experiment, say of each level taken alone.",
    _LEVEL_KEY,
    (
        *_LEVEL,
        *_MATCHED,
        count("n_matched", "Exposed customers whom the campaign's matched lift describes."),
        number("treated_mean", "The mean outcome of the exposed. Empty for a small level."),
        number("holdout_att", "The experiment's effect. Empty for a small level."),
        number("holdout_se", "Its standard error."),
        count("n_exposed", "Exposed customers whom the experiment describes."),
    ),
    scope="campaign",
    published=False,
)

SEGMENT_LIFT = Table(
    "segment_lift",
    _GRAIN,
    "What each campaign caused within each segment. Act on `lift` and `profit`: a segment's levels add up to "
    "the campaign's. `att` is the matched lift before any correction.",
    _LEVEL_KEY,
    (
        *_LEVEL,
        *_MATCHED,
        number("share", "Its share of the exposed whom the lift describes.", "segment_estimates.n_matched"),
        number("lift", "The corrected lift, shrunk towards the campaign's. Empty if withheld.", *_LIFT),
        number("lift_low", "The lower end of its 95% interval, with the campaign's uncertainty.", *_LIFT),
        number("lift_high", "The upper end.", *_LIFT),
        text("evidence", "The grade of the campaign's lift.", "corrected_lift.evidence"),
        text(
            "basis",
            "What sets the level apart from its campaign: `experiment`, `matching` or `both`. Empty if it "
            "could not be measured, and its lift is inferred from the campaign's.",
            *_LIFT[1:],
        ),
        number(
            "heterogeneity_p",
            "The p-value of the test that all the segment's levels have the same lift. Under 0.05, they "
            "differ. It is the same in each of the segment's rows.",
            *_LIFT,
        ),
        *money(
            number(
                "profit",
                "Its extra revenue times the margin, less its share of the cost. It is in the rows of the "
                "outcome that revenue comes from.",
                *_PROFIT,
            ),
            number("profit_low", "The lower end of its 95% interval.", *_PROFIT),
            number("profit_high", "The upper end.", *_PROFIT),
            number("p_break_even", "The probability of a profit.", *_PROFIT),
            text(
                "verdict",
                "As in `campaign_money`. Empty if the campaign has none, or the level has no `basis`.",
                "campaign_money.verdict",
                *_LIFT,
            ),
        ),
    ),
)
