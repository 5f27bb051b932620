"""Who was compared with whom, by customer id. This is read on request, and is never published."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rnnm_dagster.calibration.contrast import contrast
from rnnm_dagster.calibration.experiment import experiment_of
from rnnm_dagster.customers import Customers
from rnnm_dagster.errors import InputError
from rnnm_dagster.home import Home
from rnnm_dagster.matching import stages
from rnnm_dagster.messages import did_you_mean, listing, quote
from rnnm_dagster.pipeline import tasks
from rnnm_dagster.pipeline.assets.matching import projection_att
from rnnm_dagster.warehouse.artifact_store import ArtifactStore
from rnnm_dagster.warehouse.results import read_results


def weights(home: Home, campaign: str) -> pd.DataFrame:
    """One row per customer and outcome, from which the published estimates can be worked out again.

    id, outcome, arm, value (the outcome's), and for the matched effect weight and adjustment: it is the
    treated's weighted mean of value − adjustment, less the controls'. Where the campaign has an experiment
    of its own, that effect is Σ holdout_weight × (value − holdout_adjustment). In logs, a row is a
    customer at a moment, and the matched effect is divided by the same weighted difference in exposure.
    """
    return pd.concat(_Stored(home, campaign).rows(), ignore_index=True)


def pairs(home: Home, campaign: str, outcome: str | None = None, projection: int = 0) -> pd.DataFrame:
    """One projection's matches for an outcome (the first unless named): treated_id, control_id, weight."""
    stored = _Stored(home, campaign)
    outcomes = stored.study[0].outcomes
    if (outcome := outcome or outcomes[0]) not in outcomes:
        raise InputError(f"{quote(campaign)} has no outcome {quote(outcome)}. It has {listing(outcomes)}.")
    rows, ids = stages.matched_pairs(*stored.study, outcome, projection), stored.ids
    return pd.DataFrame(
        {
            "treated_id": ids[rows["treated_row"]],
            "control_id": ids[rows["control_row"]],
            "weight": rows["weight"],
        }
    )


class _Stored:
    """A campaign's files. The published tables name them, so no refresh has to be waited for."""

    def __init__(self, home: Home, campaign: str) -> None:
        published = read_results(home)
        if campaign not in (known := list(published["campaigns"]["campaign"])):
            raise InputError(
                f"There are no published results for {quote(campaign)}.{did_you_mean(campaign, known)}"
            )
        self._tables = {
            name: rows[rows["campaign"] == campaign] for name, rows in published.items() if "campaign" in rows
        }
        keys = dict(self._tables["campaign_stages"][["stage", "input_hash"]].to_numpy())
        if "log_campaigns" in keys and "raw_campaigns" not in keys:
            raise InputError(
                f"{quote(campaign)} has no matches. {self._tables['log_campaigns']['reason'].iloc[0]}"
            )
        self._files, self._fitted = (
            ArtifactStore(home.customers),
            (keys["encoded_covariates"], keys["matching_scores"]),
        )
        # The matches are made again here, so they are the published ones only if the code is the same.
        if keys["projection_att"] != projection_att.key_for(*self._fitted):
            raise InputError(f"{quote(campaign)} was last measured by an earlier version. Refresh it first.")
        self.study = tasks.fitted(self._files, *self._fitted)
        self.customers: Customers = self._files.get(keys["raw_campaigns"])
        labels = self.customers.labels
        # Without an id column, a customer is known by their place, from 1, among the rows that were kept.
        self.ids = labels["id"].to_numpy() if "id" in labels else np.arange(1, len(self.customers) + 1)

    def rows(self) -> Iterator[pd.DataFrame]:
        customers, experiment = self.customers, experiment_of(self.customers)
        arms = np.where(customers.treated, "treated", "control")
        if customers.holdout is not None:
            arms[customers.holdout] = "holdout"
        measured = self._tables["holdout_lift"].dropna(subset="holdout_att").query("design != 'lift_test'")
        baselines = tasks.baselines(self._files, *self._fitted) if len(measured) else {}
        for outcome, projections in self._tables["projection_att"].groupby("outcome"):
            values = customers.outcomes[outcome].to_numpy()
            rows = pd.DataFrame({"id": self.ids, "outcome": outcome, "arm": pd.Categorical(arms)})
            rows = rows.join(stages.audit_rows(*self.study, str(outcome), projections["att"].to_numpy()))
            rows["value"] = values
            if customers.exposure is not None:
                rows = rows.assign(moment=customers.labels["moment"], exposure=customers.exposure)
            if experiment and outcome in set(measured["outcome"]):
                found = contrast(experiment.compared, values, customers.dose, baselines[str(outcome)])
                rows = rows.assign(holdout_weight=found.weights, holdout_adjustment=found.adjustment)
            yield rows
