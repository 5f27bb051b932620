"""The plan of holdouts: the bias model's portfolio, with what the tables know of each campaign's audience."""

from dataclasses import replace

import pandas as pd

from rnnm_dagster.pipeline.portfolio import prepared
from rnnm_dagster.terms import KEY


def plan(
    inputs: str,
    bias_draws: pd.DataFrame,
    effect_draws: pd.DataFrame,
    counts: pd.DataFrame,
    matched: pd.DataFrame,
    checks: pd.DataFrame,
    holdouts: pd.DataFrame,
    logged: pd.DataFrame,
) -> pd.DataFrame:
    from rnnm_dagster.calibration.planning import plan_holdouts
    from rnnm_dagster.matching.headroom import largest_holdout

    portfolio = prepared(inputs)
    rows = portfolio.rows
    if rows.empty:
        return pd.DataFrame()
    known = rows[KEY].merge(counts, how="left").merge(matched, how="left").merge(holdouts, how="left")
    from_logs = rows["campaign"].isin(logged["campaign"])
    figures = {key: dict(own[["name", "figure"]].to_numpy()) for key, own in checks.groupby(KEY)}
    largest = {
        row.Index: largest_holdout(
            figures[row.campaign, row.outcome], row.n_treated, takes_controls=not from_logs[row.Index]
        )
        for row in rows[rows["modelled"]].itertuples()
    }
    # A campaign with nobody to compare has no counts but its sends. One that is maturing needs only time.
    sends = logged[logged["maturity"] != "maturing"].set_index("campaign")["n_sends"]
    exposed = known["n_treated"].astype(float).fillna(rows["campaign"].map(sends.to_dict()).astype(float))
    rows = rows.assign(
        n_treated=exposed,
        n_dropped=known["n_dropped"].astype(float),
        # In the logs, a holdout that was drawn from all customers is no part of the audience.
        n_holdout=known["n_holdout"].astype(float).mask(from_logs & ~known["design"].isin(["audience"])),
        holdout_of_audience=from_logs.astype(float),
        largest_holdout_share=pd.Series(largest, dtype=float),
    )
    return plan_holdouts(replace(portfolio, rows=rows), pd.concat([bias_draws, effect_draws]))
