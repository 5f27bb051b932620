"""Who was compared with whom, by customer id. This is read on request, and is never published."""

from typing import Any

import numpy as np
import pandas as pd

from rnnm_dagster.customers import Customers
from rnnm_dagster.errors import InputError
from rnnm_dagster.home import Home
from rnnm_dagster.inputs.wording import did_you_mean, listing, quote
from rnnm_dagster.matching.options import Options
from rnnm_dagster.warehouse.results import read_results
from rnnm_dagster.warehouse.vault import Vault


def weights(home: Home, campaign: str) -> pd.DataFrame:
    """One row per customer and outcome, behind the published estimate: id, outcome, arm and weight.

    A control's weight is the number of exposed customers that it stands for, averaged over the projections.
    """
    stored = _Stored(home, campaign)
    customers: Customers = stored["raw_campaigns"]
    arms = np.where(customers.treated, "treated", "control")
    if customers.holdout is not None:
        arms[customers.holdout] = "holdout"
    shared = {"id": _ids(customers), "arm": pd.Categorical(arms)}
    frames = (
        pd.DataFrame(shared | {"outcome": outcome, "weight": arrays["weights"]})
        for outcome, arrays in stored["median_att"].items()
    )
    return pd.concat(frames, ignore_index=True)[["id", "outcome", "arm", "weight"]]


def pairs(home: Home, campaign: str, outcome: str | None = None, projection: int = 0) -> pd.DataFrame:
    """One projection's matches for an outcome (the first unless named): treated_id, control_id, weight."""
    from rnnm_dagster.matching.stages import matched_pairs

    stored = _Stored(home, campaign)
    sample = stored["encoded_covariates"]
    outcome = outcome or sample.outcomes[0]
    if outcome not in sample.outcomes:
        raise InputError(
            f"{quote(campaign)} has no outcome {quote(outcome)}. It has {listing(sample.outcomes)}."
        )
    rows = matched_pairs(sample, stored["matching_scores"], stored.options, outcome, projection)
    ids = _ids(stored["raw_campaigns"])
    return pd.DataFrame(
        {
            "treated_id": ids[rows["treated_row"]],
            "control_id": ids[rows["control_row"]],
            "weight": rows["weight"],
        }
    )


def _ids(customers: Customers) -> np.ndarray:
    """Without an id column, a customer is known by their place, from 1, among the rows that were kept."""
    return customers.labels["id"].to_numpy() if "id" in customers.labels else np.arange(1, len(customers) + 1)


class _Stored:
    """A campaign's files by stage. The published tables name them, so no refresh has to be waited for."""

    def __init__(self, home: Home, campaign: str) -> None:
        tables = read_results(home)
        options = tables["campaigns"].set_index("campaign")["options"]
        if campaign not in options:
            hint = did_you_mean(campaign, list(options.index))
            raise InputError(f"There are no published results for {quote(campaign)}.{hint}")
        self.options = Options.model_validate_json(options[campaign])
        stages = tables["campaign_stages"]
        self._names = stages[stages["campaign"] == campaign].set_index("stage")["input_hash"]
        self._vault = Vault(home)

    def __getitem__(self, stage: str) -> Any:
        return self._vault.get(self._names[stage])
