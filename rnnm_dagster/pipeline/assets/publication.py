"""The history, results.duckdb and the report."""

from importlib.metadata import version

from rnnm_dagster.pipeline import history
from rnnm_dagster.pipeline import money_history as money
from rnnm_dagster.pipeline.asset import Asset, asset
from rnnm_dagster.pipeline.assets import calibration, decisions, inputs, matching
from rnnm_dagster.pipeline.assets.calibration import (
    bias_diagnostics,
    campaign_status,
    corrected_lift,
    discrepancy,
    holdout_lift,
)
from rnnm_dagster.pipeline.assets.decisions import campaign_money, portfolio_totals, programme_lift
from rnnm_dagster.pipeline.assets.inputs import campaigns, lift_tests, log_campaigns, raw_campaigns
from rnnm_dagster.pipeline.outcome import judge
from rnnm_dagster.pipeline.progress import Progress
from rnnm_dagster.pipeline.step import Step
from rnnm_dagster.warehouse.cache import digest, now
from rnnm_dagster.warehouse.publish import publish, write_report
from rnnm_dagster.warehouse.results import read_results


@asset(deps=[campaign_status, lift_tests, log_campaigns])
def refreshes(step: Step) -> None:
    versions = [one.code_version for one in (*corrected_lift.ancestors, corrected_lift)]
    code = f"{version('rnnm-dagster')}+{digest(versions)[:12]}"
    problems = {
        "problem": step.state(lift_tests).facts["problem"],
        "control_group_problem": step.state(log_campaigns).facts.get("control_group", {}).get("problem"),
    }
    history.begin_refresh(step, code, step.read(campaign_status), problems)


@asset(deps=[refreshes, corrected_lift, campaigns, raw_campaigns, holdout_lift, discrepancy, programme_lift])
def lift_history(step: Step) -> None:
    refresh = step.state(refreshes).facts
    tables = {one.name: step.last_good(one) for one in step.asset.deps if one is not refreshes}
    before = history.recorded(step, step.asset.table, refresh["last"])
    history.append(step, refresh, history.lifts(tables, before, step.settings, refresh["code_version"]))


@asset(deps=[lift_history])
def lift_changes(step: Step) -> None:
    refresh = step.state(lift_history).facts
    history.append(step, refresh, history.changes(*_last_two(step, lift_history)))


@asset(deps=[refreshes, campaign_money, campaigns, raw_campaigns])
def money_history(step: Step) -> None:
    refresh, defaults = step.state(refreshes).facts, step.state(raw_campaigns).facts.get("defaults", {})
    code = f"{refresh['code_version']}.{campaign_money.version}"
    history.append(
        step, refresh, money.entries(step.read(campaign_money), step.last_good(campaigns), defaults, code)
    )


@asset(deps=[refreshes, portfolio_totals])
def total_history(step: Step) -> None:
    history.append(step, step.state(refreshes).facts, history.records(step.read(portfolio_totals)))


@asset(deps=[money_history, lift_history])
def money_changes(step: Step) -> None:
    found = money.changes(*_last_two(step, money_history), _last_two(step, lift_history))
    history.append(step, step.state(money_history).facts, found)


def _last_two(step: Step, kept: Asset) -> tuple[history.Rows, history.Rows]:
    """A history's rows of the last published refresh, and of the coming one."""
    refresh = step.state(kept).facts
    before, after = (history.recorded(step, kept.table, refresh[key]) for key in ("last", "refresh_id"))
    return before, after


_COMPUTED = {
    one: None
    for group in (inputs, matching, calibration, decisions)
    for one in vars(group).values()
    if isinstance(one, Asset) and one.table.published
}


@asset(deps=[*_COMPUTED, refreshes, lift_history, lift_changes, money_history, total_history, money_changes])
def results(step: Step) -> None:
    """warehouse/results.duckdb: the last complete refresh, with no customer rows, for analysts."""
    step.warehouse.tell(Progress("results"))
    step.warehouse.tables.clear()
    refresh_id = step.state(refreshes).facts["refresh_id"]
    publish(step.cache.store, step.home, refresh_id)
    step.warehouse.result.published = True
    # Statuses and files' times change with every refresh, and the report need not.
    shown = [step.state(one).keys for one in _COMPUTED if one is not campaign_status]
    troubles = step.state(calibration.campaign_stages).facts, step.state(lift_tests).facts
    step.facts = {"refresh_id": refresh_id, "contents": digest(shown, troubles, step.settings)}
    step.cache.evict()


@asset(deps=[results])
def report(step: Step) -> None:
    """warehouse/report.html: one self-contained page, for whoever spends the budget."""
    step.facts["shows"] = step.key_for(
        step.state(results).facts["contents"], version("rnnm-dagster"), now().date()
    )
    if step.facts != step.previous.facts or not step.home.report.exists():
        from rnnm_dagster.report.page import render_report

        step.warehouse.tell(Progress("report"))
        write_report(step.home, render_report(read_results(step.home)))
        step.recomputed = []


@asset(deps=[report, campaign_status, lift_tests, bias_diagnostics, raw_campaigns])
def refresh_outcome(step: Step) -> None:
    """Fails, once all else is published, if a campaign or the lift tests failed or a fit did not converge."""
    problem, stamp = step.state(lift_tests).facts["problem"], step.state(raw_campaigns).facts["stamp"]
    judge(step, step.read(campaign_status), problem, step.read(bias_diagnostics), stamp)
