"""Reading: which campaigns there are, which have changed, and their customers and lift tests."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rnnm_dagster.customers import Customers
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs import loading
from rnnm_dagster.inputs.attributes import attribute_problems
from rnnm_dagster.inputs.campaign import Campaign
from rnnm_dagster.inputs.config import Config, load_config
from rnnm_dagster.inputs.discovery import find_campaigns
from rnnm_dagster.inputs.lift_tests import load_lift_tests
from rnnm_dagster.inputs.paths import lift_test_files
from rnnm_dagster.pipeline.audience import hash_audience
from rnnm_dagster.pipeline.batch import Batch, Rows, explain
from rnnm_dagster.pipeline.plans import Plan, finished, plan_for
from rnnm_dagster.pipeline.progress import Progress
from rnnm_dagster.pipeline.session import Session
from rnnm_dagster.pipeline.versions import code_version, digest, file_state
from rnnm_dagster.warehouse.format import LAST_GOOD
from rnnm_dagster.warehouse.store import AMONG, typed
from rnnm_dagster.warehouse.tables.catalogue import CAMPAIGN_TABLES
from rnnm_dagster.warehouse.tables.inputs import CAMPAIGN_COLUMNS, CAMPAIGNS, LIFT_TESTS, RAW_CAMPAIGNS
from rnnm_dagster.warehouse.tables.operation import LISTED_CAMPAIGNS

_TESTS_IN_FORCE = "FROM lift_tests SEMI JOIN listed_campaigns USING (campaign)"


def ingest(session: Session) -> None:
    """Bring the warehouse into line with campaigns.yaml. If that cannot be read, nothing changes."""
    store = session.store
    config = load_config(session.home)
    known = {row["campaign"]: row for (row,) in store.rows("SELECT l FROM listed_campaigns l")}
    campaigns = find_campaigns(
        session.home, config, known={name: row["origin"] for name, row in known.items()}
    )
    listed = [_list(campaign, known.get(campaign.name, {}), session) for campaign in campaigns]
    problems = attribute_problems(campaigns)
    with store.transaction():
        # Until the last campaign is read, the other assets must not take the warehouse as complete.
        session.note("settings", None)
        session.note("settled", None)
        store.replace(LISTED_CAMPAIGNS, pd.DataFrame(listed))
        _remove(session, sorted(known.keys() - {campaign.name for campaign in campaigns}))
    session.discard_unused_files()

    batch = Batch(session, "raw_campaigns")
    sound = {}
    for campaign, entry in zip(campaigns, listed, strict=True):
        if reason := entry["reason"] or problems.get(campaign.name):
            batch.fail(campaign.name, reason)
        else:
            sound[campaign.name] = campaign, _describe(campaign, entry["data_hash"]), entry["file_state"]
    plans = [plan_for(row) for _, row, _ in sound.values()]
    unread = batch.due(plans)

    def read(plan: Plan) -> Iterator[Rows]:
        yield _read(session, plan, *sound[plan.name])

    batch.run(unread, read)
    failed = {
        name for (name,) in store.rows("SELECT campaign FROM listed_campaigns WHERE reason IS NOT NULL")
    }
    described = finished(store, "campaigns")
    for plan in plans:
        if plan.name not in failed and described.get(plan.name) != plan.hashes["campaigns"]:
            batch.add(plan, {CAMPAIGNS: pd.DataFrame([sound[plan.name][1]])}, "campaigns")
    batch.save()
    with store.transaction():
        _read_lift_tests(session, config, campaigns)
        session.note("settings", config.settings.model_dump(mode="json"))


def _list(campaign: Campaign, before: dict[str, Any], session: Session) -> dict[str, Any]:
    """Hash the campaign's data, unless its file has not been touched since it was last hashed."""
    entry = dict.fromkeys(LISTED_CAMPAIGNS.names) | {"campaign": campaign.name, "origin": campaign.origin}
    try:
        state = _state(campaign)
        if state and state == before.get("file_state"):
            return entry | {"file_state": state, "data_hash": before["data_hash"]}
        session.journal.tell(Progress("raw_campaigns", campaign.name))
        return entry | {"file_state": state, "data_hash": loading.fingerprint(campaign)}
    except Exception as error:
        return entry | {"reason": explain(error)}


def _state(campaign: Campaign) -> str | None:
    state = campaign.path and file_state(campaign.path)
    return digest(state, campaign.source, campaign.reading, code_version("reading")) if state else None


def _describe(campaign: Campaign, data_hash: str) -> dict[str, Any]:
    """The campaign's row of `campaigns`."""
    return campaign.definition.model_dump(include=set(CAMPAIGNS.names)) | {
        "campaign": campaign.name,
        "source": campaign.source,
        "attributes": json.dumps(campaign.definition.attributes, sort_keys=True, ensure_ascii=False),
        "options": campaign.options.model_dump_json(),
        "data_hash": data_hash,
        "reading_hash": digest(campaign.reading),
    }


def _read(session: Session, plan: Plan, campaign: Campaign, row: dict[str, Any], state: str | None) -> Rows:
    columns_before = session.store.rows(
        f'SELECT "column" FROM {LAST_GOOD}.campaign_columns JOIN {LAST_GOOD}.campaigns USING (campaign) '
        "WHERE campaign = ? AND reading_hash = ?",
        plan.name,
        row["reading_hash"],
    )
    ((rows_before,),) = session.store.rows(
        f"SELECT max(n_treated + n_control + n_holdout + left_out) FROM {LAST_GOOD}.raw_campaigns "
        "WHERE campaign = ?",
        plan.name,
    )
    loaded = loading.load_customers(
        campaign, previous_columns=[name for (name,) in columns_before], previous_rows=rows_before or 0
    )
    if _state(campaign) != state:
        raise InputError(
            f"{campaign.source} changed while it was being read. Refresh again once it is complete."
        )
    customers, name = loaded.customers, plan.hashes["raw_campaigns"]
    if "id" in customers.labels:
        session.vault.put(f"{name}.audience", hash_audience(customers.labels["id"][customers.treated]))
    session.vault.put(name, customers)
    counts = _count(customers).assign(notes=" ".join(loaded.notes) or None)
    return {RAW_CAMPAIGNS: counts, CAMPAIGN_COLUMNS: loaded.columns}


def _count(customers: Customers) -> pd.DataFrame:
    compared = np.ones(len(customers), bool) if customers.holdout is None else ~customers.holdout
    treated, control = customers.treated & compared, ~customers.treated & compared
    outcomes = {name: column.to_numpy() for name, column in customers.outcomes.items()}
    return pd.DataFrame(
        {
            "outcome": name,
            "binary": bool(((values == 0) | (values == 1)).all()),
            "randomised": customers.randomised,
            "n_treated": treated.sum(),
            "n_control": control.sum(),
            "n_holdout": (~compared).sum(),
            "left_out": customers.left_out,
            "n_covariates": customers.covariates.shape[1],
            "treated_mean": values[treated].mean(),
            "control_mean": values[control].mean(),
            "outcome_sd": values.std(),
        }
        for name, values in outcomes.items()
    )


def _remove(session: Session, names: list[str]) -> None:
    for table in CAMPAIGN_TABLES if names else ():
        for schema in ("main", LAST_GOOD):
            session.store.rows(f"DELETE FROM {schema}.{table.name} WHERE {AMONG}", names)


def _read_lift_tests(session: Session, config: Config, campaigns: Sequence[Campaign]) -> None:
    """A bad file leaves the last good tests in force: without them, every lift would change for no reason."""
    try:
        if not lift_test_files(session.home, config) and session.store.rows(_TESTS_IN_FORCE):
            raise InputError(
                "The file of lift tests has gone. Put it back or, to do without them, leave only its header."
            )
        tests = typed(LIFT_TESTS, load_lift_tests(session.home, config, campaigns))
    except Exception as error:
        session.note("lift_tests_problem", explain(error))
        session.store.delete(LIFT_TESTS, "campaign NOT IN (SELECT campaign FROM listed_campaigns)")
    else:
        session.note("lift_tests_problem", None)
        session.store.delete(LIFT_TESTS)
        session.store.append(LIFT_TESTS, tests)
