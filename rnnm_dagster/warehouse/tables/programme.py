"""What the global control group shows."""

from rnnm_dagster.warehouse.schema import Column, Table, count, flag, number, text

_LOGS, _LIFT = "log_campaigns.n_sends", "bias_posterior.value"

PROGRAMME_LIFT = Table(
    "programme_lift",
    "outcome and quarter",
    "What all marketing together added, measured against the global control group in the logs, beside the "
    "campaigns' total for the same customers and days. An `any` outcome counts once in each window.",
    ("outcome", "quarter"),
    (
        text("outcome", "The outcome's name."),
        text("quarter", "A calendar quarter, as in `2025Q2`, or `all` for their sum."),
        Column("starts_at", "TIMESTAMP", "Where the comparison begins, on the logs' clock."),
        Column("ends_at", "TIMESTAMP", "Where it stops."),
        count("days", "The days compared. Those near a gap in the events are not."),
        count("n_members", "Members of the group who are compared, at most."),
        count("n_customers", "Other customers, at most."),
        number("lift", "What marketing added for each of them, whether or not they were sent any.", _LOGS),
        number("lift_low", "The lower end of its 95% interval."),
        number("lift_high", "The upper end."),
        number("total", "What it added for all of them.", _LOGS),
        number("total_low", "The lower end of its 95% interval."),
        number("total_high", "The upper end."),
        number("campaigns_total", "The same, added up from the campaigns' lifts.", _LIFT),
        number("campaigns_low", "The lower end of its 95% interval.", _LIFT),
        number("campaigns_high", "The upper end.", _LIFT),
        count("n_left_out", "Campaigns that ran then and have no lift to add.", _LIFT),
        flag("agrees", "The two totals are within their error of each other, at the 99% level.", _LIFT),
    ),
)
