"""From each campaign's stored contributions to the correlations between campaigns."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from rnnm_dagster.pipeline.tasks import baselines
from rnnm_dagster.warehouse.artifact_store import ArtifactStore
from rnnm_dagster.warehouse.faults import DamagedFileError


def sketch(key: str, raw: str, encoded: str, scored: str, matched: str, files: ArtifactStore) -> pd.DataFrame:
    from rnnm_dagster.calibration.experiment import experiment_of
    from rnnm_dagster.calibration.shared_errors import error_sketches

    customers, sketches = files.get(raw), {}
    if "id" in customers.labels:
        contributions = {outcome: own["contributions"] for outcome, own in files.get(matched).items()}
        predicted = baselines(files, encoded, scored) if experiment_of(customers) else {}
        sketches = error_sketches(customers, contributions, predicted)
    files.put(key, [[*names, values] for names, values in sketches.items()])
    return pd.DataFrame(list(sketches), columns=["outcome", "estimate"])


def estimates_in_use(matched: pd.DataFrame, holdouts: pd.DataFrame) -> list[tuple[str, str, str]]:
    """Campaign, outcome and estimate. A lift test has no customers. A randomised campaign is a holdout."""
    key = ["campaign", "outcome"]
    own = holdouts[holdouts["holdout_fault"].isna() & (holdouts["design"] != "lift_test")]
    randomised = matched["campaign"].isin(holdouts.loc[holdouts["design"] == "randomised", "campaign"])
    used = {"matched": matched[matched["withheld"].isna() & ~randomised], "holdout": own}
    return [(name, outcome, kind) for kind, rows in used.items() for name, outcome in rows[key].to_numpy()]


def correlate(
    files: ArtifactStore, keys: Mapping[str, str], used: list[tuple[str, str, str]]
) -> pd.DataFrame:
    from rnnm_dagster.calibration.shared_errors import correlations

    def stored() -> Iterator[Any]:
        for campaign, key in keys.items():
            # Only a failed campaign's can be damaged here, and it cannot be rebuilt until the campaign is.
            with suppress(DamagedFileError):
                yield from ((campaign, *one) for one in files.get(key))

    wanted = set(used)
    return correlations(one for one in stored() if one[:3] in wanted)
