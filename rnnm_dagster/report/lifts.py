"""The headline table: each published lift beside the estimates that it was made from."""

from collections.abc import Mapping

import pandas as pd

from rnnm_dagster.terms import KEY

PAYOFF = [
    *("verdict", "p_break_even", "break_even_margin", "break_even_margin_low", "break_even_margin_high"),
    *("cost", "profit", "profit_low", "profit_high", "no_verdict"),
]


def lift_table(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """One row per campaign and outcome. An estimate that failed a blocking check is left out."""
    matched = tables["median_att"].rename(columns={"att": "obs_att", "se": "obs_se"})
    holdouts = tables["holdout_lift"]
    parts = [
        tables["increments"].drop(columns="evidence"),
        matched[[*KEY, "naive_att"]],
        matched.loc[matched["withheld"].isna(), [*KEY, "obs_att", "obs_se"]],
        holdouts.loc[holdouts["holdout_fault"].isna(), [*KEY, "holdout_att", "holdout_se"]],
    ]
    table = tables["corrected_lift"]
    for part in parts:
        table = table.merge(part, on=KEY, how="left")
    withheld = table["evidence"] == "withheld"
    table.loc[withheld, ["naive_att", "obs_att", "obs_se", "holdout_att", "holdout_se"]] = float("nan")
    return table.merge(tables["campaign_money"][["campaign", *PAYOFF]], on="campaign", how="left")
