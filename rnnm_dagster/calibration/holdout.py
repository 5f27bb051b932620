"""The effect on the exposed, as a holdout or a wholly randomised campaign measures it."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from rnnm_dagster.calibration.arms import Arms, arms_of
from rnnm_dagster.calibration.frames import Z95, Floats
from rnnm_dagster.checks import Check, objection
from rnnm_dagster.customers import Customers

COLUMNS = [
    *("outcome", "design", "holdout_att", "holdout_se", "holdout_cov", "exposure_rate"),
    *("n_holdout", "n_exposed", "treated_mean", "holdout_fault"),
]
MANY_EVENTS = 100
EXTRA_EVENTS = 4


def holdout_lift(
    customers: Customers,
    checks: Iterable[Check],
    *,
    baselines: Mapping[str, Floats | None] | None = None,
    contributions: Mapping[str, Floats] | None = None,
    control_is_offer: bool = False,
) -> pd.DataFrame:
    """One row per outcome; none if the campaign is not randomised and has no holdout.

    checks: from `holdout_checks`. baselines: by outcome, a cross-fitted prediction of it for every customer,
    which narrows a holdout's error. contributions: by outcome, the observational estimate's, per customer.

    design: `itt` (intent-to-treat over the exposure rate), `ghost` or `randomised`.
    holdout_att, holdout_se: the effect on the exposed; empty where the data give none.
    holdout_cov: the covariance with the observational estimate; 0 without its contributions.
    exposure_rate: outside the holdout. n_holdout: the control arm's size. treated_mean: of the n_exposed.
    holdout_fault: why the result must not be used; empty if it is sound.
    """
    arms = arms_of(customers)
    if arms is None:
        return pd.DataFrame(columns=COLUMNS)
    fault = objection(checks) or _design_fault(customers, control_is_offer)
    exposed = customers.treated & arms.offered
    rows = []
    for outcome in customers.outcomes:
        values = customers.outcomes[outcome].to_numpy()
        row = {
            "outcome": outcome,
            "design": arms.design,
            "exposure_rate": exposed.sum() / max(arms.eligible.sum(), 1),
            "n_holdout": int(arms.withheld.sum()),
            "n_exposed": int(exposed.sum()),
            "treated_mean": values[exposed].mean() if exposed.any() else np.nan,
        }
        lack: str | None
        if min(arms.units()) < 2 or not exposed.any():
            lack = "No one was exposed, or an arm of the experiment has under two customers or clusters."
        elif np.ptp(values[arms.offered | arms.withheld]) == 0:
            lack = f'"{outcome}" is the same for every customer in the experiment.'
        else:
            baseline = None if customers.randomised else (baselines or {}).get(outcome)
            row |= _contrast(values, exposed, arms, baseline, (contributions or {}).get(outcome))
            lack = None if row["holdout_se"] > 0 else f'"{outcome}" does not vary within either arm.'
        rows.append(row | {"holdout_fault": fault or lack})
    return pd.DataFrame(rows, columns=COLUMNS)


def holdout_mismatch(n_dropped: int) -> str | None:
    """Why a sound holdout must not train the bias model, given how many exposed matching dropped."""
    if not n_dropped:
        return None
    return f"Matching dropped {n_dropped:,} exposed customers, whom the holdout does cover."


def _design_fault(customers: Customers, control_is_offer: bool) -> str | None:
    """Designs in which the holdout's contrast is not this campaign's effect against its control."""
    if customers.randomised:
        return None
    if control_is_offer:
        return "The control got another offer and the holdout got none, so the two measure different things."
    if customers.left_out:
        return (
            f"{customers.left_out:,} customers of other arms were left out after the holdout was drawn, so "
            "the rest are no longer comparable with it."
        )
    return None


def _contrast(
    values: Floats, exposed: NDArray[np.bool_], arms: Arms, baseline: Floats | None, observed: Floats | None
) -> dict[str, float]:
    """The difference between the arms over the exposure rate, which is 1 unless the design is `itt`."""
    residuals = values if baseline is None else _adjusted(values, baseline, arms.offered | arms.withheld)
    rate = exposed.sum() / arms.offered.sum()
    att = (residuals[arms.offered].mean() - residuals[arms.withheld].mean()) / rate
    # Taking the effect out of the exposed carries the rate's own error into each customer's contribution.
    untreated = residuals - att * exposed
    signed = np.zeros(len(values))
    unseen = 0.0
    sizes = _event_sizes(values, arms.offered | arms.withheld)
    for sign, arm, units in zip((1, -1), (arms.offered, arms.withheld), arms.units(), strict=True):
        part = untreated[arm]
        part = (part - part.mean()) / (len(part) * rate) * np.sqrt(units / (units - 1))
        signed[arm] = sign * part
        unseen += _unseen_variance(sizes, arm, part @ part * rate**2) / rate**2
    signed = arms.by_cluster(signed)
    se = np.sqrt(signed @ signed + unseen)
    if arms.cluster is not None:
        # Everything downstream takes the error as normal, so Student's wider interval goes into it.
        se *= stdtrit(min(arms.units()) - 1, 0.975) / Z95
    covariance = 0.0 if observed is None else signed @ arms.by_cluster(observed)
    return {"holdout_att": att, "holdout_se": se, "holdout_cov": covariance}


def _adjusted(values: Floats, baseline: Floats, compared: NDArray[np.bool_]) -> Floats:
    """The outcome less the multiple of the baseline that predicts it best, so a poor one does no harm."""
    centred = baseline[compared] - baseline[compared].mean()
    if not centred @ centred > 0:
        return values
    return values - np.clip(centred @ values[compared] / (centred @ centred), 0, 2) * baseline


def _event_sizes(values: Floats, compared: NDArray[np.bool_]) -> Floats:
    """Each customer's distance from the usual outcome: zero for most, where the outcome is sparse."""
    return np.where(compared, values - np.quantile(values[compared], 0.5, method="lower"), 0.0)


def _unseen_variance(sizes: Floats, arm: NDArray[np.bool_], seen: float) -> float:
    """What to add to the variance of an arm's mean when the arm has too few events to show it.

    An arm with no conversion has no sample variance. So count four more events than were seen, as Agresti
    and Coull's interval does, each of the size found in both arms. The addition fades out by 100 events.
    """
    events, customers = int(np.count_nonzero(sizes[arm])), int(arm.sum())
    square = float(sizes @ sizes / np.count_nonzero(sizes))
    floor = (events + EXTRA_EVENTS) * square * (1 - events / customers) / customers**2
    return max(0.0, 1 - events / MANY_EVENTS) * max(0.0, floor - seen)
