"""What each campaign's stages should have been computed from, and what they were."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rnnm_dagster.matching.options import Options
from rnnm_dagster.pipeline.versions import code_version, digest
from rnnm_dagster.warehouse.store import Store

# The same whatever campaigns.yaml says, so that a running UI and its schedule survive any edit to it.
PARTITIONS = tuple(f"p{number:02}" for number in range(50))


def partition_of(projection: int) -> str:
    return PARTITIONS[projection % len(PARTITIONS)]


@dataclass(frozen=True)
class Plan:
    """`hashes` has, for each stage, the hash of the data, settings and code that it is due to use."""

    name: str
    options: Options
    holdout_share: float | None
    control_is_offer: bool
    hashes: Mapping[str, str]


def plan_for(campaign: Mapping[str, Any], lift_tests: Any = None) -> Plan:
    """From a row of `campaigns`. Costs and attributes enter only the first hash, so they redo no matching."""
    name, holdout_share, offer = campaign["campaign"], campaign["holdout_share"], campaign["control_is_offer"]
    raw = digest(name, campaign["data_hash"], campaign["reading_hash"], code_version("reading"))
    encoded = digest(raw, code_version("matching"))
    scores = digest(encoded, campaign["options"])
    hashes = {
        "campaigns": digest(dict(campaign), raw),
        "raw_campaigns": raw,
        "encoded_covariates": encoded,
        "matching_scores": scores,
        "projection_att": digest(scores, "projections"),
        "median_att": digest(scores, "median"),
        "holdout_lift": digest(scores, holdout_share, offer, lift_tests, code_version("calibration")),
    }
    return Plan(name, Options(**json.loads(campaign["options"])), holdout_share, offer, hashes)


def healthy_plans(store: Store) -> list[Plan]:
    """The campaigns that have not failed in the refresh under way."""
    tests = dict(
        store.rows("SELECT campaign, list(t::VARCHAR ORDER BY outcome) FROM lift_tests t GROUP BY ALL")
    )
    healthy = "campaign IN (SELECT campaign FROM listed_campaigns WHERE reason IS NULL)"
    rows = store.rows(f"SELECT c FROM campaigns c WHERE {healthy} ORDER BY campaign")
    return [plan_for(row, tests.get(row["campaign"])) for (row,) in rows]


def finished(store: Store, stage: str) -> dict[str, str]:
    """For each campaign, the hash with which this stage was last done."""
    return dict(store.rows("SELECT campaign, input_hash FROM campaign_stages WHERE stage = ?", stage))
