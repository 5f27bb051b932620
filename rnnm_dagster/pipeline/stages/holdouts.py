"""Each campaign's own experiment, if it has one."""

from collections.abc import Iterator

import pandas as pd

from rnnm_dagster.checks import Check, checks_frame
from rnnm_dagster.pipeline.batch import Batch, Rows
from rnnm_dagster.pipeline.plans import Plan
from rnnm_dagster.pipeline.session import Session
from rnnm_dagster.pipeline.workers import fitted
from rnnm_dagster.warehouse.tables.calibration import HOLDOUT_CHECKS, HOLDOUT_LIFT
from rnnm_dagster.warehouse.tables.inputs import LIFT_TESTS

_OTHER_OFFER = (
    "The control got another offer and the lift test's holdout got none, so they measure different things."
)


def measure(session: Session) -> None:
    batch = Batch(session, "holdout_lift")
    due = batch.due(session.plans(after="median_att"), stored=False)
    if not due:
        return
    from rnnm_dagster.calibration.holdout import holdout_mismatch

    store = session.store
    experiments = {
        name for (name,) in store.rows("SELECT campaign FROM raw_campaigns WHERE randomised OR n_holdout > 0")
    }
    dropped = {
        (name, outcome): counts
        for name, outcome, *counts in store.rows(
            "SELECT campaign, outcome, n_treated, n_treated + n_dropped FROM median_att"
        )
    }
    tests = store.read(LIFT_TESTS).assign(design="lift_test", holdout_cov=0.0)

    def work(plan: Plan) -> Iterator[Rows]:
        own, checks = _from_customers(session, plan) if plan.name in experiments else (pd.DataFrame(), [])
        fault = _OTHER_OFFER if plan.control_is_offer else None
        lift, overruled = _with_tests(own, tests[tests["campaign"] == plan.name].assign(holdout_fault=fault))
        lift["holdout_mismatch"] = [
            holdout_mismatch(
                dropped[plan.name, outcome][0], dropped[plan.name, outcome][1] if pd.isna(n) else int(n)
            )
            for outcome, n in zip(lift["outcome"], lift["n_exposed"], strict=True)
        ]
        if overruled:
            verdict = "Its lift test is not used, because its own customers give a sound experiment."
            checks = [*checks, Check("lift_test_used", False, overruled, verdict)]
        yield {HOLDOUT_LIFT: lift, HOLDOUT_CHECKS: checks_frame(checks)}

    # A lift test may outlive its outcome, when the file of tests has since become unreadable.
    tests = tests.loc[[key in dropped for key in zip(tests["campaign"], tests["outcome"], strict=True)]]
    batch.run(due, work)


def _from_customers(session: Session, plan: Plan) -> tuple[pd.DataFrame, list[Check]]:
    from rnnm_dagster.calibration.holdout import holdout_lift
    from rnnm_dagster.calibration.holdout_checks import holdout_checks
    from rnnm_dagster.matching.stages import baseline

    sample, scores = fitted(session.vault, plan)
    baselines = {outcome: baseline(sample, scores, outcome) for outcome in sample.outcomes}
    del sample, scores  # Makes room for the customers, who are larger.
    matched = session.vault.get(plan.hashes["median_att"])
    customers = session.vault.get(plan.hashes["raw_campaigns"])
    checks = holdout_checks(customers, planned_share=plan.holdout_share)
    lift = holdout_lift(
        customers,
        checks,
        baselines=baselines,
        contributions={outcome: arrays["contributions"] for outcome, arrays in matched.items()},
        control_is_offer=plan.control_is_offer,
    )
    return lift, checks


def _with_tests(own: pd.DataFrame, tests: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """One experiment per outcome, and how many lift tests gave way.

    A test may well be the summary of the same holdout, so the two are never pooled.
    """
    own, tests = (frame.reindex(columns=HOLDOUT_LIFT.names) for frame in (own, tests))
    used = tests[~tests["outcome"].isin(own.loc[own["holdout_fault"].isna(), "outcome"])]
    rows = [*own[~own["outcome"].isin(used["outcome"])].to_dict("records"), *used.to_dict("records")]
    return pd.DataFrame(rows, columns=HOLDOUT_LIFT.names), len(tests) - len(used)
