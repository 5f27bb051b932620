"""Reading: which campaigns there are, which have changed, and their customers and lift tests."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from rnnm_dagster.inputs.admission import LastGood, Receiver, admit
from rnnm_dagster.inputs.campaign import Campaign
from rnnm_dagster.inputs.config import load_config
from rnnm_dagster.inputs.discovery import find_campaigns
from rnnm_dagster.inputs.reading import Reading
from rnnm_dagster.inputs.summary import Summary
from rnnm_dagster.pipeline.audience import hash_audience
from rnnm_dagster.pipeline.batch import Batch, explain
from rnnm_dagster.pipeline.plans import finished, plan_for
from rnnm_dagster.pipeline.progress import Progress
from rnnm_dagster.pipeline.session import Session
from rnnm_dagster.warehouse.format import LAST_GOOD
from rnnm_dagster.warehouse.store import AMONG
from rnnm_dagster.warehouse.tables.catalogue import CAMPAIGN_TABLES
from rnnm_dagster.warehouse.tables.inputs import CAMPAIGN_COLUMNS, CAMPAIGNS, LIFT_TESTS, RAW_CAMPAIGNS
from rnnm_dagster.warehouse.tables.operation import LISTED_CAMPAIGNS


def ingest(session: Session) -> None:
    """Bring the warehouse into line with campaigns.yaml. If that cannot be read, nothing changes."""
    store = session.store
    config = load_config(session.home)
    known = {row["campaign"]: row for (row,) in store.rows("SELECT l FROM listed_campaigns l")}
    good = store.frame(f"FROM {LAST_GOOD}.campaigns")
    last = LastGood.from_tables(good, store.read(LIFT_TESTS))
    last = replace(last, origins={name: known[name]["origin"] for name in good["campaign"] if name in known})
    campaigns = find_campaigns(session.home, config, last.origins)
    listed = {
        one.name: known.get(one.name, {})
        | {"campaign": one.name, "origin": one.origin, "stage": None, "reason": None}
        for one in campaigns
    }
    with store.transaction():
        # Until the last campaign is read, the other assets must not take the warehouse as complete.
        session.note("settings", None)
        session.note("settled", None)
        store.replace(LISTED_CAMPAIGNS, pd.DataFrame(listed.values(), columns=LISTED_CAMPAIGNS.names))
        _remove(session, sorted(known.keys() - listed.keys()))
    session.discard_unused_files()

    keeper = _Keeper(session, campaigns, known)
    try:
        admission = admit(session.home, config, campaigns, last, keeper)
    finally:
        keeper.batch.save()
    session.journal.tell(Progress("raw_campaigns", None, len(campaigns), len(campaigns)))
    error = admission.lift_tests_error
    with store.transaction():
        for name, *state in keeper.stamps:
            store.rows(
                "UPDATE listed_campaigns SET file_state = ?, data_hash = ? WHERE campaign = ?", *state, name
            )
        store.replace(LIFT_TESTS, admission.lift_tests)
        session.note("lift_tests_problem", explain(error) if error else None)
        session.note("settings", config.settings.model_dump(mode="json"))


class _Keeper(Receiver):
    """Stores what is new. `stamps` has the campaign, stamp and hash of each file that was touched."""

    def __init__(self, session: Session, campaigns: Sequence[Campaign], listed: dict[str, Any]) -> None:
        self.session, self.batch = session, Batch(session, "raw_campaigns")
        self.stamps: list[tuple[str, str | None, str]] = []
        self._listed, self._files = listed, session.vault.names()
        self._places = {campaign.name: place for place, campaign in enumerate(campaigns)}
        self._done = {stage: finished(session.store, stage) for stage in ("campaigns", "raw_campaigns")}
        self._summaries = dict(session.store.rows("SELECT campaign, summary FROM campaigns"))

    def start(self, campaign: Campaign) -> Reading | None:
        name = campaign.name
        self.session.journal.tell(Progress("raw_campaigns", name, self._places[name], len(self._places)))
        if not self._summaries.get(name):
            return None
        summary = Summary.model_validate_json(self._summaries[name])
        stored = plan_for(_describe(campaign, summary)).hashes["raw_campaigns"]
        if self._done["raw_campaigns"].get(name) != stored or stored not in self._files:
            return None
        listed = self._listed.get(name, {})
        return Reading(
            summary, listed["file_state"] if listed.get("data_hash") == summary.data_hash else None
        )

    def keep(self, campaign: Campaign, reading: Reading) -> None:
        summary, row = reading.summary, _describe(campaign, reading.summary)
        plan = plan_for(row)
        if loaded := reading.loaded:
            customers, name = loaded.customers, plan.hashes["raw_campaigns"]
            if "id" in customers.labels:
                self.session.vault.put(
                    f"{name}.audience", hash_audience(customers.labels["id"][customers.treated])
                )
            self.session.vault.put(name, customers)
            counts = pd.DataFrame(
                summary.model_dump(include=set(RAW_CAMPAIGNS.names))
                | figures.model_dump()
                | {"outcome": outcome}
                for outcome, figures in summary.outcomes.items()
            ).assign(n_covariates=customers.covariates.shape[1], notes=" ".join(loaded.notes) or None)
            self.batch.add(plan, {RAW_CAMPAIGNS: counts, CAMPAIGN_COLUMNS: loaded.columns})
        if self._done["campaigns"].get(plan.name) != plan.hashes["campaigns"]:
            self.batch.add(plan, {CAMPAIGNS: pd.DataFrame([row])}, "campaigns")
        listed = self._listed.get(plan.name, {})
        if (listed.get("file_state"), listed.get("data_hash")) != (reading.stamp, summary.data_hash):
            self.stamps.append((plan.name, reading.stamp, summary.data_hash))

    def fail(self, campaign: Campaign, error: Exception) -> None:
        with self.batch.isolating(campaign.name):
            raise error


def _describe(campaign: Campaign, summary: Summary) -> dict[str, Any]:
    """The campaign's row of `campaigns`."""
    return campaign.definition.model_dump(include=set(CAMPAIGNS.names)) | {
        "campaign": campaign.name,
        "source": campaign.source,
        "attributes": json.dumps(campaign.definition.attributes, sort_keys=True, ensure_ascii=False),
        "options": campaign.options.model_dump_json(),
        "data_hash": summary.data_hash,
        "reading_hash": campaign.reading_hash,
        "origin": campaign.origin,
        "summary": summary.model_dump_json(),
    }


def _remove(session: Session, names: list[str]) -> None:
    for table in CAMPAIGN_TABLES if names else ():
        for schema in ("main", LAST_GOOD):
            session.store.rows(f"DELETE FROM {schema}.{table.name} WHERE {AMONG}", names)
