"""Failing a run whose results are published but not whole, which is what the UI and alerts go by."""

import pandas as pd

from rnnm_dagster.pipeline.ingestion import home_stamp
from rnnm_dagster.pipeline.step import Step
from rnnm_dagster.warehouse.faults import UncleanRefreshError

UNCONVERGED = "The bias model did not converge, so the lifts that need it are withheld."
HOW_TO_RETRY = (
    "Re-executing this run may not read the sources again. Once the cause is mended, run `rnnm refresh`, or "
    "choose Lineage, Materialize all, with all partitions."
)
_SHOWN = 10


def judge(
    step: Step, statuses: pd.DataFrame, tests_problem: str | None, fits: pd.DataFrame, stamp: str
) -> None:
    """`stamp` is the home's, from when its files were read."""
    result = step.warehouse.result
    result.failed = dict(statuses.dropna(subset="reason")[["campaign", "reason"]].to_numpy())
    result.problems = [f"lift tests: {tests_problem}"] if tests_problem else []
    result.problems += [f"{outcome}: {UNCONVERGED}" for outcome in fits.query("not converged")["outcome"]]
    lines = [*result.failures(), *result.problems]
    if not lines:
        return
    if len(lines) > _SHOWN:
        lines[_SHOWN:] = [f"And {len(lines) - _SHOWN:,} more: see campaign_status."]
    if home_stamp(step.home) != stamp:
        lines.insert(0, f"The home's files have changed since these errors were found. {HOW_TO_RETRY}")
    else:
        lines.append(f"Everything else is published. {HOW_TO_RETRY}")
    raise UncleanRefreshError("\n".join(lines))
