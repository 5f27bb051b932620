"""The correlation of sampling errors between campaigns that share customers.

Two estimates' covariance is the sum, over customers, of the products of their contributions. Each estimate's
are folded into a CountSketch (Charikar, Chen and Farach-Colton 2002), which keeps such sums. It has a fixed
size and, unlike a sample of the ids, it misses none of the few buyers who make up most of the error.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnnm_dagster.calibration.audiences import hash_ids
from rnnm_dagster.calibration.contrast import contrast
from rnnm_dagster.calibration.experiment import experiment_of
from rnnm_dagster.calibration.frames import Floats, stack
from rnnm_dagster.customers import Customers

Sketch = NDArray[np.float32]

CORRELATIONS = ["outcome", "campaign", "estimate", "other", "other_estimate", "correlation"]
# A correlation's error is about one over the root of this.
_BUCKETS = 8192
# Weaker ones are dropped, since they would join all campaigns into one block that is slow to sample.
_WEAKEST = 0.05
_CLEAR_Z = 3.5
# A shared arm with few buyers gives a strong correlation that no test could tell from chance.
_ALWAYS_KEPT = 0.15
_AT_ONCE = 256


def error_sketches(
    customers: Customers, matched: Mapping[str, Floats], baselines: Mapping[str, Floats | None]
) -> dict[tuple[str, str], Sketch]:
    """By outcome and estimate (`matched` or `holdout`). The customers need ids.

    matched, baselines: the `contributions` and `baselines` of `holdout_lift`.
    """
    found = {(outcome, "matched"): values for outcome, values in matched.items()}
    groups = experiment.compared if (experiment := experiment_of(customers)) else None
    if groups and min(groups.units()) > 1 and groups.weights @ customers.dose > 1e-9:
        for outcome in customers.outcomes:
            values = customers.outcomes[outcome].to_numpy()
            held = contrast(groups, values, customers.dose, baselines.get(outcome))
            found[outcome, "holdout"] = held.contributions
    ids = hash_ids(customers.labels["id"])
    buckets, signs = (ids % _BUCKETS).astype(np.intp), np.where(ids >> 63, -1, 1)
    folded = {key: np.bincount(buckets, signs * values, _BUCKETS) for key, values in found.items()}
    return {
        key: (one / size).astype(np.float32)
        for key, one in folded.items()
        if (size := np.linalg.norm(one)) > 0
    }


def correlations(sketches: Iterable[tuple[str, str, str, Sketch]]) -> pd.DataFrame:
    """From (campaign, outcome, estimate, sketch), the pairs of estimates that clearly err together."""
    rows = pd.DataFrame(sketches, columns=["campaign", "outcome", "estimate", "sketch"])
    return stack((_pairs(own) for _, own in rows.groupby("outcome")), CORRELATIONS)


def _pairs(rows: pd.DataFrame) -> pd.DataFrame:
    sketches, parts = np.stack(list(rows["sketch"])), []
    names, estimates, squares = rows["campaign"].to_numpy(), rows["estimate"].to_numpy(), sketches**2
    for start in range(0, len(rows), _AT_ONCE):
        some = slice(start, start + _AT_ONCE)
        found, noise = sketches[some] @ sketches[start:].T, np.sqrt(squares[some] @ squares[start:].T)
        clear = np.triu(np.abs(found) > np.clip(_CLEAR_Z * noise, _WEAKEST, _ALWAYS_KEPT), 1)
        first, second = (start + places for places in np.nonzero(clear))
        pairs = {
            "outcome": rows["outcome"].iloc[0],
            "campaign": names[first],
            "estimate": estimates[first],
            "other": names[second],
            "other_estimate": estimates[second],
            "correlation": found[clear].astype(float).round(3),
        }
        parts.append(pd.DataFrame(pairs)[names[first] != names[second]])
    return stack(parts, CORRELATIONS)
