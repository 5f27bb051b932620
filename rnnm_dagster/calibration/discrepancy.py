"""Where holdouts and observational estimates disagree, and three ways to combine them."""

import numpy as np
import pandas as pd

from rnnm_dagster.calibration.frames import Floats, stack
from rnnm_dagster.calibration.portfolio import OutcomeModel, Portfolio
from rnnm_dagster.terms import KEY

SHRUNK = ["scale", "scaled_discrepancy", "obs_weight", "combined_att", "kappa1_att", "kappa2_att"]
COLUMNS = [
    *KEY,
    *("obs_att", "obs_se", "holdout_att", "holdout_se", "holdout_cov"),
    *("discrepancy", "discrepancy_se", "z", "trains", "reason", *SHRUNK),
]


def discrepancy_table(portfolio: Portfolio) -> pd.DataFrame:
    """One row per campaign and outcome that has a holdout. Wholly randomised campaigns have none.

    discrepancy, discrepancy_se, z: obs_att − holdout_att, in the outcome's unit.
    trains, reason: whether the holdout trains the bias model, and why not. The rest is empty if it does not.
    scale, scaled_discrepancy: the model's scale, and the discrepancy on it.
    obs_weight: λ, the weight of the corrected observational estimate against the holdout.
    combined_att: the lift before pooling. kappa1_att, kappa2_att: Rosenman's shrinkers, to compare.
    """
    rows = portfolio.rows
    table = rows[~rows["randomised"] & (rows["holdout_att"].notna() | rows["holdout_fault"].notna())].copy()
    table["discrepancy"] = table["obs_att"] - table["holdout_att"]
    variance = table["obs_se"] ** 2 + table["holdout_se"] ** 2 - 2 * table["holdout_cov"]
    table["discrepancy_se"] = np.sqrt(variance.where(variance > 0))
    table["z"] = table["discrepancy"] / table["discrepancy_se"]
    table["reason"] = [
        fault or mismatch or (withheld and f"The observational estimate is withheld. {withheld}")
        for fault, mismatch, withheld in table[["holdout_fault", "holdout_mismatch", "withheld"]].to_numpy()
    ]
    if shrunk := [_shrunk(outcome) for outcome in portfolio.trained if outcome.evidence.trains.any()]:
        table = table.join(pd.concat(shrunk))
    return stack([table], COLUMNS)


def rosenman_weights(discrepancy: Floats, holdout_var: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """The weights of the observational estimate in κ1+ and κ2+ (Rosenman, Basse, Owen and Baiocchi 2020)."""
    tiny = np.finfo(float).tiny
    common = (holdout_var - covariance).sum()
    first = np.clip(common, 0, squares := (discrepancy**2).sum() + tiny) / squares
    weighted = np.average(discrepancy**2, weights=(holdout_var / holdout_var.max()) ** 2) + tiny
    return np.full(len(discrepancy), first), np.minimum(holdout_var, weighted) / weighted


def _shrunk(outcome: OutcomeModel) -> pd.DataFrame:
    model, evidence, scale, held = outcome.model, outcome.evidence, outcome.scale, outcome.evidence.trains
    kappas = np.zeros((2, len(held)))
    kappas[:, held] = rosenman_weights(
        (evidence.obs - evidence.holdout)[held], evidence.holdout_var[held], evidence.covariance[held]
    )
    first, second = scale.from_model(evidence.holdout + kappas * (evidence.obs - evidence.holdout))
    combined = scale.from_model(model.effects().mean)
    values = [scale.name, evidence.obs - evidence.holdout, model.shrinkage(), combined, first, second]
    return pd.DataFrame(dict(zip(SHRUNK, values, strict=True)), index=outcome.rows.index)[held]
