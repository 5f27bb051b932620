"""What a campaign's own customers say of each level of a segment, beside its matched lift."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from rnnm_dagster.calibration.contrast import contrast
from rnnm_dagster.calibration.experiment import Groups, Mask, experiment_of
from rnnm_dagster.calibration.frames import Floats
from rnnm_dagster.customers import Customers

COLUMNS = [
    *("outcome", "segment", "level", "n_matched", "treated_mean"),
    *("holdout_att", "holdout_se", "n_exposed"),
]
# A smaller level gets no figures: they would be noise, and nearly a customer's own row.
_FEWEST = 20
_FEWEST_EVENTS = 10


def measure_levels(
    customers: Customers,
    segments: Mapping[str, pd.Categorical],
    *,
    baselines: Mapping[str, Floats | None],
    contributions: Mapping[str, Floats],
) -> pd.DataFrame:
    """One row per outcome, segment and level. The last two arguments are those of `holdout_lift`."""
    experiment = experiment_of(customers)
    groups = experiment.compared if experiment else None
    exposed = customers.treated if customers.holdout is None else customers.treated & ~customers.holdout

    def rows(inside: Mask) -> Iterator[dict[str, Any]]:
        members, own = exposed & inside, groups and _within(groups, inside)
        for outcome, column in customers.outcomes.items():
            values, baseline = column.to_numpy(), baselines.get(outcome)
            row = {"outcome": outcome, "n_matched": np.count_nonzero(contributions[outcome][members])}
            if members.sum() >= _FEWEST:
                row["treated_mean"] = values[members].mean()
            if groups and own:
                row["n_exposed"] = int((members & groups.first).sum())
                if row["n_exposed"] >= _FEWEST:
                    known = None if baseline is None else baseline[inside]
                    row |= _effect(own, values[inside], customers.dose[inside], known)
            yield row

    found = [
        row | {"segment": segment, "level": str(level)}
        for segment, labels in segments.items()
        for code, level in enumerate(labels.categories)
        if (inside := labels.codes == code).any()
        for row in rows(inside)
    ]
    return pd.DataFrame(found, columns=COLUMNS)


def _within(groups: Groups, inside: Mask) -> Groups:
    stratum, cluster = (
        None if codes is None else pd.factorize(codes[inside])[0]
        for codes in (groups.stratum, groups.cluster)
    )
    return Groups.within(groups.first[inside], groups.second[inside], stratum, cluster)


def _effect(groups: Groups, values: Floats, dose: Floats, baseline: Floats | None) -> dict[str, float]:
    if min(groups.units()) < _FEWEST or groups.weights @ dose < 1e-9:
        return {}
    compared = values[groups.both]
    if np.count_nonzero(compared != np.median(compared)) < _FEWEST_EVENTS:
        return {}
    found = contrast(groups, values, dose, baseline)
    return {"holdout_att": found.att, "holdout_se": found.se} if found.se > 0 else {}
