"""The published lift and profit of every level of every campaign's segments."""

import zlib
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from rnnm_dagster.calibration.frames import Floats, stack
from rnnm_dagster.calibration.money import verdict_of
from rnnm_dagster.calibration.portfolio import Portfolio
from rnnm_dagster.calibration.segments import Whole, split_lift
from rnnm_dagster.terms import KEY

ADDED = [
    *("share", "lift", "lift_low", "lift_high", "evidence", "basis", "heterogeneity_p"),
    *("profit", "profit_low", "profit_high", "p_break_even", "verdict"),
]
_BASES = np.array([None, "matching", "experiment", "both"])


def segment_lift(
    levels: pd.DataFrame,
    portfolio: Portfolio,
    lift: pd.DataFrame,
    draws: Floats,
    money: pd.DataFrame,
    *,
    own_experiments: Collection[tuple[str, str]],
    seed: int = 0,
) -> pd.DataFrame:
    """`levels`, with the columns ADDED. They are the matched levels, joined to those of `measure_levels`.

    lift: from `corrected_lift`. draws: from `lift_draws`.
    money: `Money.campaigns`, with each campaign's conversion, revenue, margin and value_per_conversion.
    own_experiments: the campaigns and outcomes whose own customers give a sound experiment.
    """
    rows = {(row["campaign"], row["outcome"]): row for row in portfolio.rows.reset_index().to_dict("records")}
    lifts = {(row["campaign"], row["outcome"]): row for row in lift.to_dict("records")}
    worth = {row["campaign"]: row for row in money.to_dict("records")}
    additive = {outcome.name for outcome in portfolio.outcomes if outcome.scale.name == "additive"}
    parts = []
    for (campaign, outcome, segment), part in levels.groupby([*KEY, "segment"], sort=False):
        row, published = rows[campaign, outcome], lifts[campaign, outcome]
        if published["evidence"] == "withheld":
            parts.append(part.assign(evidence="withheld"))
            continue
        usable = _usable(part, row, (campaign, outcome) in own_experiments)
        errors = row["obs_se"] * row["holdout_se"]
        whole = Whole(
            draws[:, row["index"]],
            att=row["obs_att"],
            se=row["obs_se"],
            treated_mean=row["treated_mean"],
            correlation=row["holdout_cov"] / errors if errors > 0 else 0.0,
            relative=outcome not in additive,
        )
        names = (zlib.crc32(name.encode()) for name in (campaign, outcome, segment))
        split = split_lift(usable, whole, np.random.default_rng([seed, *names]))
        share, means = usable["share"].to_numpy(), split.draws.mean(axis=0)
        low, high = np.quantile(split.draws, [0.025, 0.975], axis=0)
        basis = _BASES[usable["att"].notna() + 2 * usable["holdout_att"].notna()]
        found = {
            "share": share,
            "lift": means + published["lift"] - means @ share,
            "lift_low": low,
            "lift_high": high,
            "evidence": published["evidence"],
            "basis": basis,
            "heterogeneity_p": split.heterogeneity_p,
        }
        if campaign in worth:
            found |= _profits(
                split.draws * row["n_treated"], share, pd.notna(basis), outcome, worth[campaign]
            )
        parts.append(part.assign(**found))
    return stack(parts, [*levels.columns, *ADDED])


def _usable(levels: pd.DataFrame, row: Mapping[str, Any], tested: bool) -> pd.DataFrame:
    """Each level's share, and only those of its estimates that the campaign's own lift could rest on."""
    tested = tested and row["tested"]
    counts = levels["n_exposed" if tested else "n_treated" if row["tested"] else "n_matched"].astype(float)
    counts = counts.fillna(0) if counts.sum() > 0 else levels["n_treated"].astype(float)
    # Matching adds nothing to a randomised campaign, and may leave out customers whom an experiment covers.
    matched = pd.isna(row["withheld"]) and not (tested and not row["trains"])
    unused = ([] if matched else ["att"]) + ([] if tested else ["holdout_att"])
    return levels.assign(share=counts / counts.sum(), **dict.fromkeys(unused, np.nan))


def _profits(
    totals: Floats, share: Floats, measured: np.ndarray, outcome: str, campaign: Mapping[str, Any]
) -> dict[str, Any]:
    """totals: (draws, levels), what the whole campaign would add if all its customers were of that level."""
    valued = pd.isna(campaign["revenue"])
    if outcome != campaign["conversion" if valued else "revenue"] or pd.isna(campaign["profit"]):
        return {}
    rate = campaign["margin"] * (campaign["value_per_conversion"] if valued else 1)
    draws = (totals * rate - campaign["cost"]) * share
    means, (low, high) = draws.mean(axis=0), np.quantile(draws, [0.025, 0.975], axis=0)
    judged = measured & (share > 0) & pd.notna(campaign["verdict"])
    chance = np.where(judged, (draws > 0).mean(axis=0), np.nan)
    return {
        # The campaign's profit is a median, and medians do not add up.
        "profit": means + share * (campaign["profit"] - means.sum()),
        "profit_low": low,
        "profit_high": high,
        "p_break_even": chance,
        "verdict": list(map(verdict_of, low, high, chance)),
    }
