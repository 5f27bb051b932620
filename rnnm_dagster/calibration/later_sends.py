"""Taking out of each matched estimate the effects of later sends that its arms did not get equally."""

import numpy as np
import pandas as pd

from rnnm_dagster.terms import KEY

# A campaign with no estimate of its own is taken to move the outcome by about this share of the baseline.
_UNKNOWN_EFFECT = 0.25
_TANGLED = 0.8
_INSEPARABLE = (
    "Its customers were nearly all sent other campaigns too, so their effects cannot be told apart."
)


def net_of_later_sends(rows: pd.DataFrame, gaps: pd.DataFrame) -> pd.DataFrame:
    """Solves obs_att = τ + Σ gap × (the other campaign's τ) for each outcome, and widens obs_se to suit.

    rows: campaign, outcome, obs_att, obs_se, treated_mean and withheld. gaps: the table `later_sends`.
    """
    rows = rows.copy()
    for outcome, own in gaps.groupby("outcome"):
        known = rows[(rows["outcome"] == outcome) & rows["withheld"].isna()]
        names = pd.Index(known["campaign"])
        own = own[own["campaign"].isin(names)]
        row, column = (names.get_indexer(own[side]) for side in ("campaign", "other"))
        gap, early, inside = own["gap"].to_numpy(), own["early_gap"].to_numpy(), column >= 0
        system = np.eye(len(names))
        system[row[inside], column[inside]] = gap[inside]
        # Later sends point forwards in time, but campaigns that run side by side each hold some of the other.
        tangled = np.minimum(np.abs(system), np.abs(system.T)).sum(axis=1) - 1 > _TANGLED
        system[tangled] = np.eye(len(names))[tangled]
        inverse = np.linalg.pinv(system)
        effects = inverse @ known["obs_att"].to_numpy()
        unknown = _UNKNOWN_EFFECT * (known["treated_mean"] - known["obs_att"]).abs().to_numpy()[row]
        # When inside its window the other effect comes is not known: the truth is between the two gaps.
        doubts = np.where(inside, (early - gap) / 2 * effects[column], early * unknown)
        variances = known["obs_se"].to_numpy() ** 2 + np.bincount(row, doubts**2, len(names))
        rows.loc[known.index, ["obs_att", "obs_se"]] = np.column_stack(
            [effects, np.sqrt(inverse**2 @ variances)]
        )
        rows.loc[known.index[tangled], "withheld"] = _INSEPARABLE
    return rows.sort_values(KEY, ignore_index=True)
