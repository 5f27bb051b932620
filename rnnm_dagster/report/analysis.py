"""The analyst's charts: for each campaign, and for each outcome's bias model."""

import math
from operator import attrgetter
from typing import NamedTuple

from rnnm_dagster.plots import estimate, model, portfolio
from rnnm_dagster.plots.chart import Chart
from rnnm_dagster.plots.curve import curve_chart
from rnnm_dagster.report import advice
from rnnm_dagster.report.results import Results, Row, columns
from rnnm_dagster.report.segments import Segment, segments_of

# Another campaign is named once the matched lift holds this share of its effect.
_NOTABLE_GAP = 0.02
# These checks describe the matched effect itself, so they say nothing where it is withheld.
_OF_THE_EFFECT = ("hidden_confounding", "missed_pattern", "stability")


class LaterSend(NamedTuple):
    """`removed` is false for a campaign with no estimate, which can only widen the interval."""

    other: str
    gap: float
    removed: bool


class OutcomeDetail(NamedTuple):
    lift: Row
    matched: Row | None
    checks: list[Row]
    charts: list[Chart]
    later: list[LaterSend]
    segments: list[Segment]
    remedy: str | None
    has_curve: bool


class CampaignDetail(NamedTuple):
    status: Row
    outcomes: list[OutcomeDetail]
    holdout_checks: list[Row]
    failed_checks: int
    money: Row | None
    no_verdict: advice.NoVerdict | None
    break_even_return: float
    extras: list[str]


def campaign_detail(results: Results, status: Row) -> CampaignDetail:
    outcomes = [_outcome_detail(results, lift) for lift in results.lifts_of(status.campaign)]
    holdout_checks = results.rows("holdout_checks", campaign=status.campaign)
    checks = [*holdout_checks, *(check for outcome in outcomes for check in outcome.checks)]
    money = advice.current_money(results, status)
    return CampaignDetail(
        status,
        outcomes,
        holdout_checks,
        sum(not check.passed for check in checks),
        money,
        advice.why_no_verdict(results, status),
        advice.break_even_return(results, money),
        _extras(outcomes),
    )


def _extras(outcomes: list[OutcomeDetail]) -> list[str]:
    """What only some campaigns have, named on the closed campaign so that it can be found."""
    extras = ["Lift curve"] if any(outcome.has_curve for outcome in outcomes) else []
    if segments := [segment for outcome in outcomes for segment in outcome.segments]:
        extras.append("Profit by segment" if any(one.priced for one in segments) else "Lift by segment")
    return extras


def _outcome_detail(results: Results, lift: Row) -> OutcomeDetail:
    key = {"campaign": lift.campaign, "outcome": lift.outcome}
    matched, binary = results.row("median_att", **key), results.binary(lift.outcome)
    charts, later, curve = [], [], []
    checks = sorted(results.rows("matching_checks", **key), key=attrgetter("passed"))
    if balance := results.rows("balance", **key):
        charts.append(estimate.balance_chart(columns(balance)))
    if overlap := results.rows("overlap", **key):
        charts.append(estimate.overlap_chart(columns(sorted(overlap, key=attrgetter("bin_low")))))
    # The remaining charts would give away a number that is withheld.
    if matched and not matched.withheld and lift.evidence != "withheld":
        logged = results.row("log_campaigns", campaign=lift.campaign)
        if logged and (curve := results.rows("lift_curve", **key)):
            charts.insert(0, curve_chart(columns(curve), logged.window_days, binary=binary))
        later = _later_sends(results, lift)
        if len(atts := [row.att for row in results.rows("projection_att", **key)]) > 1:
            charts.append(
                estimate.projections_chart(atts, matched.att, matched.ci_low, matched.ci_high, binary=binary)
            )
    else:
        checks = [check for check in checks if check.name not in _OF_THE_EFFECT]
    segments = segments_of(results, lift)
    if measured := [row for segment in segments for row in segment.levels if row.basis]:
        charts.append(estimate.segments_chart(columns(measured), lift.lift, binary=binary))
    if lift.evidence != "withheld" and len(history := results.rows("lift_history", **key)) > 1:
        charts.append(estimate.history_chart(columns(history), binary=binary))
    remedy = advice.remedy_by_check(checks) if lift.evidence == "withheld" else None
    return OutcomeDetail(lift, matched, checks, charts, later, segments, remedy, bool(curve))


def _later_sends(results: Results, lift: Row) -> list[LaterSend]:
    found = []
    for row in results.rows("later_sends", campaign=lift.campaign, outcome=lift.outcome):
        other = results.row("lifts", campaign=row.other, outcome=lift.outcome)
        if abs(row.gap) >= _NOTABLE_GAP:
            found.append(LaterSend(row.other, row.gap, bool(other and math.isfinite(other.obs_att))))
    return sorted(found, key=lambda send: -abs(send.gap))


def model_charts(results: Results, outcome: str) -> list[Chart]:
    """Empty for an outcome with no holdout to learn from."""
    binary, charts = results.binary(outcome), []
    if trained := [row for row in results.rows("discrepancy", outcome=outcome) if row.trains]:
        charts.append(portfolio.agreement_chart(columns(trained), binary=binary))
    fit, draws = results.row("bias_diagnostics", outcome=outcome), results.tables["bias_posterior"]
    if fit and fit.converged:
        draws = draws[draws["outcome"] == outcome]
        mean, spread = (draws.loc[draws["parameter"] == name, "value"] for name in ("mean", "spread"))
        charts.append(model.bias_chart(mean, fit.mean_sd, fit.scale))
        charts.append(model.bias_chart(spread, fit.spread_sd, fit.scale, spread=True))
        parameters = results.rows("bias_parameters", outcome=outcome)
        if attributes := [row for row in parameters if row.parameter.startswith("attribute[")]:
            charts.append(model.attributes_chart(columns(attributes), fit.scale))
    if left_out := results.rows("leave_one_out", outcome=outcome):
        charts.append(model.leave_one_out_chart(columns(left_out), binary=binary))
    if sensitivity := results.rows("prior_sensitivity", outcome=outcome):
        charts.append(model.sensitivity_chart(columns(sensitivity)))
    return charts
