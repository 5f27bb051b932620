"""Reading one campaign's source into the store: a task like those of `tasks`."""

from dataclasses import replace

from rnnm_dagster.inputs.assembly.summary import Summary, summary_rows
from rnnm_dagster.inputs.campaign import Campaign
from rnnm_dagster.inputs.reading import Reading, read_campaign
from rnnm_dagster.warehouse.artifact_store import ArtifactStore
from rnnm_dagster.warehouse.cache import Rows, digest
from rnnm_dagster.warehouse.tables.inputs import CAMPAIGN_COLUMNS, RAW_CAMPAIGNS


def reading_key(version: str, campaign: Campaign, summary: Summary) -> str:
    return digest(version, campaign.name, campaign.reading_hash, summary.data_hash)


def read_source(
    version: str, campaign: Campaign, previous: Summary | None, held: Reading | None, files: ArtifactStore
) -> tuple[str, Reading, Rows]:
    reading = read_campaign(campaign, previous, held)
    summary, key = reading.summary, reading_key(version, campaign, reading.summary)
    if (loaded := reading.loaded) is None:
        return key, reading, {}
    files.put(key, loaded.customers)
    rows = summary_rows(summary, loaded.customers.covariates.shape[1], " ".join(loaded.notes) or None)
    return key, replace(reading, loaded=None), {RAW_CAMPAIGNS: rows, CAMPAIGN_COLUMNS: loaded.columns}
