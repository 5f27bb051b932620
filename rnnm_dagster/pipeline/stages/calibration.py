"""From the campaigns' estimates to the bias model and the published lift: the steps of `correct_bias`."""

from dataclasses import asdict

import pandas as pd

from rnnm_dagster.checks import Check
from rnnm_dagster.inputs.wording import listing
from rnnm_dagster.pipeline.batch import Rows
from rnnm_dagster.pipeline.portfolio import Overview, overview
from rnnm_dagster.pipeline.session import Session
from rnnm_dagster.warehouse.schema import Table
from rnnm_dagster.warehouse.store import AMONG
from rnnm_dagster.warehouse.tables import calibration as tables
from rnnm_dagster.warehouse.tables.decisions import CORRECTED_LIFT


def compare(session: Session) -> None:
    def compute() -> Rows:
        from rnnm_dagster.calibration.discrepancy import discrepancy_table

        return {tables.DISCREPANCY: discrepancy_table(view.portfolio)}

    view = overview(session)
    view.derive("discrepancy", compute)


def fit(session: Session) -> None:
    def compute() -> Rows:
        from rnnm_dagster.calibration.posterior import fit_posterior

        posterior = fit_posterior(view.portfolio, seed=view.model_settings["seed"])
        return {
            tables.BIAS_POSTERIOR: posterior.draws,
            tables.BIAS_PARAMETERS: posterior.parameters,
            tables.BIAS_DIAGNOSTICS: posterior.diagnostics,
        }

    view = overview(session)
    view.derive("bias_posterior", compute, after=["discrepancy"])


def validate(session: Session) -> None:
    def compute() -> Rows:
        from rnnm_dagster.calibration.frames import stack
        from rnnm_dagster.calibration.validation import convergence_checks, validate_correction

        validation = validate_correction(view.portfolio)
        convergence = convergence_checks(session.store.read(tables.BIAS_DIAGNOSTICS))
        return {
            tables.MODEL_CHECKS: stack(
                [convergence, validation.checks, _unused(view)], tables.MODEL_CHECKS.names
            ),
            tables.LEAVE_ONE_OUT: validation.leave_one_out,
            tables.CORRECTION_ACCURACY: validation.accuracy,
            tables.PRIOR_PREDICTIVE: validation.prior_predictive,
            tables.PRIOR_SENSITIVITY: validation.sensitivity,
        }

    view = overview(session)
    view.derive("model_checks", compute, after=["bias_posterior"])


def correct(session: Session) -> None:
    def compute() -> Rows:
        from rnnm_dagster.calibration.lift import corrected_lift

        lift = corrected_lift(view.portfolio, session.store.read(tables.BIAS_POSTERIOR))
        lift = keeping_stale(view, "corrected_lift", CORRECTED_LIFT, lift)
        since = [view.stale.get(name) for name in lift["campaign"]]
        return {CORRECTED_LIFT: lift.assign(stale=[bool(date) for date in since], last_good_at=since)}

    view = overview(session)
    view.derive("corrected_lift", compute, after=["bias_posterior"])


def keeping_stale(view: Overview, stage: str, table: Table, fresh: pd.DataFrame) -> pd.DataFrame:
    """The fresh rows, except that a failed campaign's last good ones stay exactly as they were."""
    frozen = view.unchanged_stale(stage)
    if not frozen:
        return fresh
    kept = view.session.store.read(table, AMONG, frozen)
    rows = [*fresh[~fresh["campaign"].isin(frozen)].to_dict("records"), *kept.to_dict("records")]
    return pd.DataFrame(rows, columns=fresh.columns)


def _unused(view: Overview) -> pd.DataFrame:
    unusable = view.attributes[1]
    verdict = f"The model does without {listing(unusable)}, which a stale campaign lacks or has otherwise."
    check = asdict(Check("attributes", False, len(unusable), verdict))
    return pd.DataFrame([check | {"outcome": outcome.name} for outcome in view.portfolio.trained if unusable])
