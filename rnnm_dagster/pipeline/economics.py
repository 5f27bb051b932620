"""What money needs to know of each campaign beside its lift."""

import json

import pandas as pd

from rnnm_dagster.calibration.curve_shape import pulled_forward
from rnnm_dagster.calibration.groups import groups_of
from rnnm_dagster.terms import KEY


def with_log_findings(
    terms: pd.DataFrame, logged: pd.DataFrame, counts: pd.DataFrame, curves: pd.DataFrame, lifts: pd.DataFrame
) -> pd.DataFrame:
    """Adds the flags of `value_campaigns` that only logs can set. counts: the table `raw_campaigns`."""
    outcomes = counts[[*KEY, "binary"]].merge(logged[["campaign", "window_days"]], on="campaign")
    outcomes = outcomes.merge(terms[["campaign", "conversion", "revenue"]], on="campaign")
    binary = outcomes["binary"].astype(bool)
    per_send = outcomes.loc[binary & (outcomes["outcome"] == outcomes["conversion"]), "campaign"]
    return terms.assign(
        from_logs=terms["campaign"].isin(logged["campaign"]),
        per_send=terms["campaign"].isin(per_send),
        pulled_forward=terms["campaign"].isin(pulled_forward(curves, outcomes[~binary].merge(lifts, on=KEY))),
    )


def groups(campaigns: pd.DataFrame, logged: pd.DataFrame) -> pd.DataFrame:
    own = campaigns.set_index("campaign")
    attributes = pd.DataFrame([json.loads(text) for text in own["attributes"]], index=own.index)
    sends = {name: json.loads(text) for name, text in logged[["campaign", "quarters"]].dropna().to_numpy()}
    return groups_of(attributes, own["date"], sends)
