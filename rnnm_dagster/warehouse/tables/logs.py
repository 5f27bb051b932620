"""What the logs hold, and what only they can show."""

from rnnm_dagster.warehouse.schema import CAMPAIGN, OUTCOME, Column, Table, count, flag, number, text


def _time(name: str, description: str, *sources: str) -> Column:
    return Column(name, "TIMESTAMP", f"{description} On the logs' clock.", sources)


LOGS = Table(
    "logs",
    "log",
    "Each log's span, gaps and joins, as last read without error. Its rows are in warehouse/customers.",
    ("log",),
    (
        text("log", "`sends`, `customers`, `holdouts`, or the name of a kind of event."),
        text("source", "Its file, folder or query."),
        count("rows", "Rows with a customer's id."),
        count("without_id", "Rows with none, which are left out."),
        count("customers", "Different ids."),
        count("unjoined", "Ids that are in no other log."),
        _time("starts_at", "Where it begins, but for stray rows."),
        _time("ends_at", "Where it stops. A window that reaches past this is open."),
        text("gaps", "Days on which it has next to no rows."),
        text("notes", "Anything worth knowing about how it was read."),
    ),
)

LOG_CAMPAIGNS = Table(
    "log_campaigns",
    "campaign in the logs",
    "When each campaign was sent, and how much of it can be measured yet.",
    ("campaign",),
    (
        CAMPAIGN,
        flag("triggered", "It is sent on many days, and not as a blast."),
        count("window_days", "How long after a send its outcomes are counted."),
        _time("first_sent_at", "Its first send."),
        _time("last_sent_at", "Its latest."),
        count("n_sends", "Its sends, without the repeats that came while a window was open.", "logs.rows"),
        count("n_measured", "Those that the lift describes.", "logs.starts_at", "logs.ends_at", "logs.gaps"),
        text("quarters", "How many of those were sent in each quarter, as JSON."),
        count("n_pending", "Those whose window is open.", "logs.ends_at"),
        text(
            "maturity", "`maturing` (no lift yet), `provisional` (no verdict yet) or `final`.", "logs.ends_at"
        ),
        _time("due_at", "If maturing: how far the logs must reach for a first lift."),
        _time("final_at", "When the window of its latest send closes."),
        flag("holdout_shared", "Inside its windows, its holdout was not sent the same other campaigns."),
        text("outcomes", "What is measured, as JSON."),
        text("usual", "Each outcome's mean among all who could have been controls, as JSON."),
        text("reason", "Why there is nobody to compare, if so."),
        text("notes", "Sends that are left out, and why."),
        text("data_hash", "A hash of its customers."),
        text("follow_up_hash", "A hash of what they did in the weeks around the window."),
        text("summary", "Counts and means of its customers, as JSON."),
    ),
    scope="campaign",
)

LIFT_CURVE = Table(
    "lift_curve",
    "campaign in the logs, outcome and week",
    "The cumulative matched lift, from before the send until well after the window. A curve that falls back "
    "shows purchases that were only pulled forward. It is not corrected for hidden bias or later sends.",
    ("campaign", "outcome", "day"),
    (
        CAMPAIGN,
        OUTCOME,
        count("day", "Days from the send. A negative one is for the span from then up to the send."),
        number("week", "The same, in weeks."),
        number("att", "The matched effect over that span.", "median_att.att"),
        number("se", "Its standard error."),
        number("ci_low", "The lower end of its 95% interval."),
        number("ci_high", "The upper end."),
        count("n_treated", "Sends that the logs follow that far.", "log_campaigns.n_measured"),
    ),
    scope="campaign",
)

LATER_SENDS = Table(
    "later_sends",
    "campaign in the logs, outcome and other campaign",
    "How much more of another campaign the treated were sent inside their window than their matches. That "
    "share of its effect is taken out of the lift.",
    ("campaign", "outcome", "other"),
    (
        CAMPAIGN,
        OUTCOME,
        text("other", "The other campaign."),
        number("gap", "The share of its effect that the matched estimate holds, if it builds up evenly."),
        number("early_gap", "The same, if it all comes at once."),
    ),
    scope="campaign",
    stage="lift_curve",
)
