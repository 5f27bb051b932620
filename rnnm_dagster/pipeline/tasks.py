"""One campaign's heavy work. Each task reads stored results by their keys, and stores its own under `key`.

They return only aggregates, so they run alike in this process and on a Dask worker. The statistics are
imported only once there is work to do: they bring Numba with them.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from rnnm_dagster.checks import checks_frame
from rnnm_dagster.customers import Customers
from rnnm_dagster.matching.options import Options
from rnnm_dagster.warehouse.artifact_store import ArtifactStore
from rnnm_dagster.warehouse.cache import Rows, now
from rnnm_dagster.warehouse.tables import matching
from rnnm_dagster.warehouse.tables.calibration import EXPERIMENT_CHECKS, EXPERIMENTS
from rnnm_dagster.warehouse.tables.logs import LATER_SENDS, LIFT_CURVE

if TYPE_CHECKING:
    from rnnm_dagster.matching.sample import Sample
    from rnnm_dagster.matching.scores import Scores


def fitted(files: ArtifactStore, encoded: str, scored: str) -> tuple["Sample", "Scores", Options]:
    scores, options = files.get(scored)
    return files.get(encoded), scores, Options.model_validate_json(options)


def encode(key: str, raw: str, files: ArtifactStore) -> pd.DataFrame:
    from rnnm_dagster.matching.sample import prepare

    sample = prepare(files.get(raw))
    files.put(key, sample)
    return sample.encoding


def score(key: str, encoded: str, options: str, files: ArtifactStore) -> pd.DataFrame:
    from rnnm_dagster.matching import stages

    parsed = Options.model_validate_json(options)
    scores = stages.fit_scores(files.get(encoded), parsed)
    files.put(key, (scores, options))
    return scores.summary.assign(projections=stages.projection_count(parsed))


def project(
    key: str, encoded: str, scored: str, projections: Sequence[int], files: ArtifactStore
) -> dict[int, pd.DataFrame]:
    """Each projection is a result of its own, under `key.projection`."""
    from rnnm_dagster.matching import stages

    rows = {}
    for match in stages.match(*fitted(files, encoded, scored), projections):
        files.put(f"{key}.{match.projection}", match)
        effects = {"outcome": list(match.att), "att": list(match.att.values()), "input_hash": key}
        rows[match.projection] = pd.DataFrame(
            effects | {"projection": match.projection, "computed_at": now()}
        )
    return rows


def forecast(encoded: str, scored: str, files: ArtifactStore) -> float | None:
    from rnnm_dagster.matching import stages

    study = fitted(files, encoded, scored)
    return stages.predict_seconds(*study) if study[0].size >= stages.WORTH_PREDICTING else None


def summarise(key: str, encoded: str, scored: str, projected: str, files: ArtifactStore) -> Rows:
    from rnnm_dagster.matching import stages

    study = fitted(files, encoded, scored)
    matches = (files.get(f"{projected}.{number}") for number in range(stages.projection_count(study[2])))
    estimates = stages.summarise(*study, matches).values()
    kept: dict[str, dict[str, Any]] = {one.outcome: {"contributions": one.contributions} for one in estimates}
    for one in estimates if study[0].exposure is not None else ():
        figures = {name: getattr(one, name) for name in ("att", "se", "ci_low", "ci_high")}
        kept[one.outcome] |= {"weights": one.weights, "figures": figures, "withheld": one.withheld}
    files.put(key, kept)
    return {
        matching.MEDIAN_ATT: pd.DataFrame(
            {name: getattr(one, name) for name in matching.MEDIAN_ATT.names[1:]} for one in estimates
        ),
        matching.MATCHING_CHECKS: pd.concat(
            checks_frame(one.checks.values()).assign(outcome=one.outcome) for one in estimates
        ),
        matching.BALANCE: pd.concat(one.balance.assign(outcome=one.outcome) for one in estimates),
        matching.OVERLAP: pd.concat(one.overlap.assign(outcome=one.outcome) for one in estimates),
    }


def follow(key: str, encoded: str, scored: str, matched: str, followed: str, files: ArtifactStore) -> Rows:
    from rnnm_dagster.matching import stages

    sound = {outcome: own for outcome, own in files.get(matched).items() if not own["withheld"]}
    curve, gaps = stages.follow(*fitted(files, encoded, scored), files.get(followed), sound)
    return {LIFT_CURVE: curve, LATER_SENDS: gaps}


def baselines(files: ArtifactStore, encoded: str, scored: str) -> dict[str, Any]:
    from rnnm_dagster import experiments

    return experiments.baselines(*fitted(files, encoded, scored))


def measure_experiment(
    key: str, raw: str, encoded: str, scored: str, matched: str, design: dict[str, Any], files: ArtifactStore
) -> Rows:
    if not design["experiment"]:
        return {}
    from rnnm_dagster.calibration.holdout import holdout_lift
    from rnnm_dagster.calibration.holdout_checks import holdout_checks

    predicted = baselines(files, encoded, scored)
    customers = files.get(raw)
    checks = holdout_checks(customers, planned_share=design["holdout_share"])
    lift = holdout_lift(
        customers,
        checks,
        baselines=predicted,
        contributions={outcome: own["contributions"] for outcome, own in files.get(matched).items()},
        control_is_offer=design["control_is_offer"],
    )
    return {EXPERIMENTS: lift, EXPERIMENT_CHECKS: checks_frame(checks)}


def hash_audience(key: str, raw: str, files: ArtifactStore) -> pd.DataFrame:
    from rnnm_dagster.calibration.audiences import audience_of

    customers: Customers = files.get(raw)
    audience = audience_of(customers)
    files.put(key, audience)
    return pd.DataFrame({"exposed": [len(audience.exposed)] if audience else []})
