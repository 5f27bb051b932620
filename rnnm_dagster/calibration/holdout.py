"""The effect on the exposed, as a holdout or a wholly randomised campaign measures it."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from rnnm_dagster.calibration.contrast import contrast
from rnnm_dagster.calibration.experiment import Groups, experiment_of
from rnnm_dagster.calibration.frames import Floats
from rnnm_dagster.calibration.holdout_checks import POST_CAMPAIGN
from rnnm_dagster.checks import Check, objection
from rnnm_dagster.customers import Customers

COLUMNS = [
    *("outcome", "design", "holdout_att", "holdout_se", "holdout_cov", "exposure_rate"),
    *("n_holdout", "n_exposed", "exposed_mean", "holdout_fault", "matched_fault"),
]


def holdout_lift(
    customers: Customers,
    checks: Sequence[Check],
    *,
    baselines: Mapping[str, Floats | None] | None = None,
    contributions: Mapping[str, Floats] | None = None,
    control_is_offer: bool = False,
) -> pd.DataFrame:
    """One row per outcome; none if the campaign is not randomised and has no holdout.

    checks: from `holdout_checks`. baselines: by outcome, a cross-fitted prediction of it for every customer,
    which narrows the error. contributions: by outcome, the observational estimate's, per customer.

    design: `itt` (intent-to-treat over the gap in exposure), `ghost`, `audience` or `randomised`.
    holdout_att, holdout_se: the effect on the exposed; empty where the data give none.
    holdout_cov: the covariance with the observational estimate; 0 without its contributions.
    exposure_rate: outside the holdout. n_holdout: the control arm's size.
    n_exposed: the exposed whom it describes, which leaves out strata with no control. exposed_mean: theirs.
    holdout_fault: why the result must not be used; empty if it is sound.
    matched_fault: why the matched estimate must not be used either.
    """
    experiment = experiment_of(customers)
    if experiment is None:
        return pd.DataFrame(columns=COLUMNS)
    groups, eligible = experiment.compared, experiment.assigned.first
    fault = objection(check for check in checks if check.name != POST_CAMPAIGN)
    fault = fault or _design_fault(customers, experiment.design, control_is_offer)
    exposed = customers.treated & groups.first
    rows = []
    for outcome in customers.outcomes:
        values = customers.outcomes[outcome].to_numpy()
        row = {
            "outcome": outcome,
            "design": experiment.design,
            "exposure_rate": (customers.treated & eligible).sum() / max(eligible.sum(), 1),
            "n_holdout": int(groups.second.sum()),
            "n_exposed": int(exposed.sum()),
            "exposed_mean": values[exposed].mean() if exposed.any() else np.nan,
            "matched_fault": objection(check for check in checks if check.name == POST_CAMPAIGN),
        }
        lack = _lack(groups, values, customers, outcome)
        if not lack:
            found = contrast(groups, values, customers.dose, (baselines or {}).get(outcome))
            matched = (contributions or {}).get(outcome, np.zeros(len(values)))
            covariance = groups.by_cluster(found.contributions) @ groups.by_cluster(matched)
            row |= {"holdout_att": found.att, "holdout_se": found.se, "holdout_cov": covariance}
            lack = None if found.se > 0 else f'"{outcome}" does not vary within either arm.'
        rows.append(row | {"holdout_fault": fault or lack})
    return pd.DataFrame(rows, columns=COLUMNS)


def holdout_mismatch(n_matched: int, n_exposed: int) -> str | None:
    """Why a sound holdout must not train the bias model, given how many exposed each estimate describes."""
    if n_matched < n_exposed:
        return f"Matching dropped {n_exposed - n_matched:,} exposed customers, whom the holdout does cover."
    if n_exposed < n_matched:
        return f"{n_matched - n_exposed:,} exposed customers are in strata with no holdout, and are left out."
    return None


def _lack(groups: Groups, values: Floats, customers: Customers, outcome: str) -> str | None:
    if min(groups.units()) < 2 or not (customers.treated & groups.first).any():
        return "No one was exposed, or an arm of the experiment has under two customers or clusters."
    if groups.weights @ customers.dose < 1e-9:
        return "The holdout was exposed as much as the other customers."
    if np.ptp(values[groups.both]) == 0:
        return f'"{outcome}" is the same for every customer in the experiment.'
    return None


def _design_fault(customers: Customers, design: str, control_is_offer: bool) -> str | None:
    """Designs in which the holdout's contrast is not this campaign's effect against its control."""
    if design == "randomised":
        return None
    if control_is_offer:
        return "The control got another offer and the holdout got none, so the two measure different things."
    if customers.left_out and not customers.randomised:
        return (
            f"{customers.left_out:,} customers of other arms were left out after the holdout was drawn, so "
            "the rest are no longer comparable with it."
        )
    return None
