"""The heavy work on logs: tasks like those of `tasks`, which run alike here and on a Dask worker."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from rnnm_dagster.config.definition import Definition
from rnnm_dagster.config.logs import Logs
from rnnm_dagster.inputs.assembly.summary import summarise, summary_rows
from rnnm_dagster.logs.building import build_campaign, describe_columns
from rnnm_dagster.logs.fingerprints import content_hash, reach_of
from rnnm_dagster.logs.index import index_logs
from rnnm_dagster.logs.programme import compare_control_group
from rnnm_dagster.logs.records import Records, load_records
from rnnm_dagster.warehouse.artifact_store import ArtifactStore
from rnnm_dagster.warehouse.cache import Rows
from rnnm_dagster.warehouse.tables.inputs import CAMPAIGN_COLUMNS, RAW_CAMPAIGNS

STORED = ["data_hash", "follow_up_hash"]

_loaded: dict[Path, tuple[str, Records]] = {}


@dataclass(frozen=True)
class StoredLogs:
    """What a process needs to load the logs, which it keeps until `unload`. `key` is a hash of the rest."""

    key: str
    logs: Logs
    index_key: str
    definitions: Mapping[str, Definition]

    def records(self, files: ArtifactStore) -> Records:
        if files.folder not in _loaded or _loaded[files.folder][0] != self.key:
            unload(files.folder)
            records = load_records(self.logs, files.get(self.index_key), self.definitions, files)
            _loaded[files.folder] = self.key, records
        return _loaded[files.folder][1]


def unload(folder: Path) -> None:
    _loaded.pop(folder, None)


def index(key: str, logs: Logs, parts: dict[str, list[str]], files: ArtifactStore) -> pd.DataFrame:
    joined = index_logs(logs, parts, files)
    files.put(key, joined)
    return joined.summary


def reaches(stored: StoredLogs, files: ArtifactStore) -> dict[str, list[Any]]:
    return {name: reach_of(stored.records(files), name) for name in stored.definitions}


def control_group(stored: StoredLogs, files: ArtifactStore) -> dict[str, Any]:
    return compare_control_group(stored.records(files))


def build(version: str, stored: StoredLogs, name: str, files: ArtifactStore) -> tuple[dict[str, Any], Rows]:
    """Stored under the hash of what was built, so that a late event restates only what it touches."""
    records, definition = stored.records(files), stored.definitions[name]
    built = build_campaign(records, name, definition)
    row = built.row | {"outcomes": json.dumps(definition.outcomes)}
    if (customers := built.customers) is None:
        return row, {}
    for column, value in zip(STORED, (customers, built.follow_up), strict=True):
        row[column] = content_hash(version, name, value)
        if row[column] not in files:
            files.put(row[column], value)
    summary = summarise(customers, data_hash=row["data_hash"], reading_hash="", names=())
    counts = summary_rows(summary, customers.covariates.shape[1], " ".join(records.notes.values()) or None)
    row["summary"] = summary.model_dump_json()
    return row, {RAW_CAMPAIGNS: counts, CAMPAIGN_COLUMNS: describe_columns(customers)}
