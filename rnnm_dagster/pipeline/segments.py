"""The work on segments: each campaign's levels taken alone, and then as parts of its published lift."""

from typing import TYPE_CHECKING

import pandas as pd

from rnnm_dagster.pipeline import tasks
from rnnm_dagster.warehouse.artifact_store import ArtifactStore
from rnnm_dagster.warehouse.tables.segments import SEGMENT_LIFT

if TYPE_CHECKING:
    from rnnm_dagster.pipeline.portfolio import Model

TERMS = ["campaign", "conversion", "revenue", "margin", "value_per_conversion"]


def measure(
    key: str, raw: str, encoded: str, scored: str, matched: str, files: ArtifactStore
) -> pd.DataFrame:
    """A task, like those of `tasks`."""
    from rnnm_dagster.calibration.experiment import experiment_of
    from rnnm_dagster.calibration.segment_experiments import measure_levels
    from rnnm_dagster.matching import stages
    from rnnm_dagster.matching.segments import published_levels

    study = tasks.fitted(files, encoded, scored)
    if not study[0].segments.shape[1]:
        return pd.DataFrame()
    levels, customers = stages.segment_lift(*study), files.get(raw)
    more = measure_levels(
        customers,
        dict(published_levels(study[0])),
        baselines=tasks.baselines(files, encoded, scored) if experiment_of(customers) else {},
        contributions={outcome: own["contributions"] for outcome, own in files.get(matched).items()},
    )
    levels["position"] = levels.groupby(["outcome", "segment"]).cumcount() + 1
    return levels.merge(more, on=["outcome", "segment", "level"])


def correct(
    model: "Model",
    levels: pd.DataFrame,
    draws: pd.DataFrame,
    published: pd.DataFrame,
    holdouts: pd.DataFrame,
    money: pd.DataFrame,
    terms: pd.DataFrame,
    kept: pd.DataFrame,
) -> pd.DataFrame:
    from rnnm_dagster.calibration.lift import corrected_lift, lift_draws
    from rnnm_dagster.calibration.segment_lift import segment_lift

    own = holdouts[holdouts["holdout_fault"].isna() & (holdouts["design"] != "lift_test")]
    fresh = segment_lift(
        levels[~levels["campaign"].isin(kept["campaign"])],
        model.portfolio,
        published,
        lift_draws(model.portfolio, draws, corrected_lift(model.portfolio, draws), model.seed),
        money[["campaign", "cost", "profit", "verdict"]].merge(terms, on="campaign"),
        own_experiments=set(zip(own["campaign"], own["outcome"], strict=True)),
        seed=model.seed,
    )
    return pd.DataFrame([*fresh.to_dict("records"), *kept.to_dict("records")], columns=SEGMENT_LIFT.names)
