"""What the lifts are worth, and what to test next."""

import pandas as pd

from rnnm_dagster.pipeline import audience
from rnnm_dagster.pipeline.batch import Rows
from rnnm_dagster.pipeline.portfolio import Overview, overview
from rnnm_dagster.pipeline.session import Session
from rnnm_dagster.pipeline.stages.calibration import keeping_stale
from rnnm_dagster.warehouse.tables import decisions as tables
from rnnm_dagster.warehouse.tables.calibration import BIAS_POSTERIOR
from rnnm_dagster.warehouse.tables.inputs import CAMPAIGNS

# In standard deviations of the lift.
_NOTICEABLE = 0.1


def compare_audiences(session: Session) -> None:
    def compute() -> Rows:
        files = session.vault.names()
        names = {name: f"{raw}.audience" for name, raw in view.raw.items() if f"{raw}.audience" in files}
        sizes = dict(session.store.rows("SELECT DISTINCT campaign, n_treated FROM raw_campaigns"))
        audiences = ((name, session.vault.get(file)) for name, file in names.items())
        return {tables.AUDIENCE_OVERLAP: audience.overlap(audiences, sum(sizes[name] for name in names))}

    view = overview(session)
    view.derive("audience_overlap", compute)


def value(session: Session) -> None:
    def compute() -> Rows:
        from rnnm_dagster.calibration.money import value_campaigns

        store = session.store
        ((known, shared),) = store.rows("SELECT count(*), max(portfolio_shared) FROM audience_overlap")
        draws, terms = store.read(BIAS_POSTERIOR), store.read(CAMPAIGNS)
        outdated = _outdated(view, draws)
        money = value_campaigns(
            view.portfolio,
            draws,
            terms[~terms["campaign"].isin(outdated)],
            # Finding none says nothing about the campaigns that have no ids.
            overlap=shared if shared or known == len(view.sources) else None,
            seed=view.model_settings["seed"],
        )
        return {
            tables.INCREMENTS: keeping_stale(view, "campaign_money", tables.INCREMENTS, money.increments),
            tables.CAMPAIGN_MONEY: keeping_stale(
                view, "campaign_money", tables.CAMPAIGN_MONEY, money.campaigns
            ),
            tables.PORTFOLIO_TOTALS: _leaving_out(money.totals, len(outdated)),
        }

    view = overview(session)
    view.derive("campaign_money", compute, after=["corrected_lift", "audience_overlap"])


def plan(session: Session) -> None:
    def compute() -> Rows:
        from rnnm_dagster.calibration.planning import plan_holdouts

        return {tables.HOLDOUT_PLAN: plan_holdouts(view.portfolio)}

    view = overview(session)
    view.derive("holdout_plan", compute, after=["discrepancy"])


def _outdated(view: Overview, draws: pd.DataFrame) -> set[str]:
    """The stale campaigns whose lift, which stays as it was, is no longer what the bias model would give."""
    from rnnm_dagster.calibration.lift import corrected_lift

    if not view.stale:
        return set()
    kept = view.session.store.read(tables.CORRECTED_LIFT, "stale")
    both = kept.merge(
        corrected_lift(view.portfolio, draws), on=["campaign", "outcome"], suffixes=("", "_now")
    )
    moved = (both["lift"] - both["lift_now"]).abs() > _NOTICEABLE * both["lift_sd"]
    return set(both.loc[moved | (both["evidence"] != both["evidence_now"]), "campaign"])


def _leaving_out(totals: pd.DataFrame, outdated: int) -> pd.DataFrame:
    """Totals come from today's draws, so they would not agree with those campaigns' rows."""
    if not outdated:
        return totals
    note = f"Failed campaigns whose last good lift predates today's bias model ({outdated:,}) are left out."
    notes = [note if pd.isna(other) else f"{other} {note}" for other in totals["note"]]
    return totals.assign(note=notes, n_left_out=totals["n_left_out"] + outdated)
