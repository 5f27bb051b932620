"""The published results as tables that fit 80 columns."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from rnnm_dagster.cli.terminal import figure, say, show_table
from rnnm_dagster.report import formatting, logs, summary, totals
from rnnm_dagster.report.changes import what_changed
from rnnm_dagster.report.lifts import lift_table
from rnnm_dagster.report.payoff import break_even_of, is_priced, lacks_margin
from rnnm_dagster.report.results import Results
from rnnm_dagster.terms import KEY

Tables = Mapping[str, pd.DataFrame]


def show_results(tables: Tables, truth: pd.DataFrame | None = None) -> None:
    """With the `truth` of a simulated portfolio, each estimate is set against it."""
    lifts = lift_table(tables).merge(tables["raw_campaigns"][[*KEY, "binary"]], on=KEY, how="left")
    if tables["refreshes"].sort_values("refresh_id")["simulated"].iloc[-1]:
        say("SIMULATED DATA: no real campaign is described here.\n", "bold yellow")
    if lifts.empty:
        say("No campaign has a result yet.")
        return
    due = logs.due_dates(tables["log_campaigns"])
    lifts = lifts.assign(due=lifts["campaign"].map(due), label=list(map(_label, lifts.itertuples())))
    if truth is not None:
        lifts = lifts.merge(truth[[*KEY, "has_holdout"]].assign(true=truth["att"]), on=KEY)
    for outcome, rows in lifts.groupby("outcome"):
        _show_outcome(str(outcome), rows)
    results = Results(tables)
    _show_verdicts(tables["campaign_money"])
    _show_break_even(tables["campaign_money"])
    for why, names in totals.left_out(results).items():
        say(f"{_some(names)}: {why}", "yellow")
    if names := list(dict.fromkeys(row.name for row in summary.set_aside(results))):
        say(f"{_some(names)}: The holdout is set aside. {summary.SET_ASIDE}", "yellow")
    _show_waiting(lifts)
    for campaign, text in results.pulled_forward.items():
        say(f"{campaign}, {text} Its lift and profit count only the window.", "yellow")
    _show_caveats(lifts[lifts["due"].isna()], tables)
    if truth is None and results.refresh.refresh_id > 1:
        _show_changes(results)


def _show_changes(results: Results) -> None:
    changes = what_changed(results)
    say(changes.sentence)
    for change in changes.leading:
        say(f"  {change}")


def _label(lift: Any) -> str:
    return str(lift.campaign) + " (stale)" * bool(lift.stale) + "*" * logs.is_provisional(lift)


def _show_outcome(outcome: str, lifts: pd.DataFrame) -> None:
    binary = bool(lifts["binary"].any() and lifts["binary"].dropna().all())
    figures = lifts.filter(["naive_att", "obs_att", "lift", "lift_low", "lift_high", "true"]) * (
        100 if binary else 1
    )
    spec = _format_for(figures)
    cells = figures.map(figure, spec=spec)
    waiting = lifts["due"].map("due {}".format).where(lifts["due"].notna(), "")
    columns = {
        "campaign": lifts["label"],
        ">naive": cells["naive_att"],
        ">matched": cells["obs_att"],
        ">corrected" if "true" in lifts else ">lift": cells["lift"],
        ">95% interval": (cells["lift_low"] + " to " + cells["lift_high"]).where(
            cells["lift"] != "", waiting
        ),
    }
    if "true" in lifts:
        columns |= {">true": cells["true"], "holdout": np.where(lifts["has_holdout"], "yes", "")}
    else:
        columns["evidence"] = lifts["evidence"].where(lifts["due"].isna(), "maturing")
    rows = list(zip(*columns.values(), strict=True))
    if "true" in lifts:
        figures = figures.dropna(subset=["lift", "true"])
        misses = figures[["naive_att", "obs_att", "lift"]].sub(figures["true"], axis="index")
        errors = [figure(error, spec.lstrip("+")) for error in np.sqrt((misses**2).mean())]
        covered = figures["true"].between(figures["lift_low"], figures["lift_high"]).sum()
        rows += [("",), ("typical error", *errors, f"{covered} of {len(figures)} hold it")]
    show_table(
        f"Lift in {outcome}, {'in percentage points' if binary else 'per exposed customer'}", [*columns], rows
    )


def _format_for(figures: pd.DataFrame) -> str:
    """The same decimals throughout, enough for three digits of a typical figure."""
    sizes = figures.abs().to_numpy().ravel()
    sizes = sizes[sizes > 0]
    decimals = 2 - math.floor(math.log10(np.median(sizes))) if len(sizes) else 0
    return f"+,.{max(decimals, 0)}f" if decimals <= 5 and sizes.max(initial=0) < 1e7 else "+.2e"


def _show_verdicts(money: pd.DataFrame) -> None:
    rows = [
        (
            row.campaign,
            f"{row.cost:,.0f}",
            f"{row.profit:+,.0f}",
            f"{row.profit_low:+,.0f} to {row.profit_high:+,.0f}",
            formatting.percent(row.p_break_even),
            next((text for text in (row.verdict, row.no_verdict) if pd.notna(text)), "provisional"),
        )
        for row in filter(is_priced, money.itertuples())
        if not lacks_margin(row)
    ]
    if rows:
        headers = ["campaign", ">cost", ">profit", ">95% interval", ">chance", "verdict"]
        show_table("Did it pay?", headers, rows)


def _show_break_even(money: pd.DataFrame) -> None:
    rows = [
        (
            row.campaign,
            f"{row.cost:,.0f}",
            figure(row.iroas, ",.2f"),
            f"{row.iroas_low:,.2f} to {row.iroas_high:,.2f}" if row.cost else "",
            "{} ({})".format(*break_even_of(row)).lower(),
        )
        for row in filter(lacks_margin, money.itertuples())
    ]
    if rows:
        headers = ["campaign", ">cost", ">return", ">95% interval", "break-even margin"]
        show_table("At what margin would it pay?", headers, rows)
        say("Return is extra revenue over cost. Set `margin` in campaigns.yaml for a profit and a verdict.")


def _show_waiting(lifts: pd.DataFrame) -> None:
    for due, rows in lifts.groupby("due", sort=False):
        say(f"{_some(list(rows['campaign'].unique()))}: lift due on {due}, once the logs reach that day.")
    if any(map(logs.is_provisional, lifts.itertuples())):
        say("* Provisional, with no verdict. The lift and the cost are those of the sends measured so far.")


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _show_caveats(lifts: pd.DataFrame, tables: Tables) -> None:
    """Each reason once, with the lifts that it concerns."""
    checks = pd.concat([tables[name] for name in ("matching_checks", "holdout_checks", "model_checks")])
    for column in ("reason", "unlike_tested"):
        for reason, rows in lifts.groupby(column):
            names = [f"{row.campaign} ({row.outcome})" for row in rows.itertuples()]
            say(f"{_some(names)}: {reason}", "yellow")
    for log, text in logs.findings(list(tables["logs"].itertuples())):
        say(f'The log "{log}": {text}', "yellow")
    warnings = checks["name"][~checks["passed"] & ~checks["blocking"]].value_counts()
    if len(warnings):
        counts = ", ".join(f"{str(name).replace('_', ' ')} ({count})" for name, count in warnings.items())
        say(f"Checks that warn: {counts}. The report explains each.", "yellow")
