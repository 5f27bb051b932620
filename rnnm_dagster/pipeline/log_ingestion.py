"""Reading the logs into the cache, and building the campaigns in them that changed.

A home with no logs imports none of that.
"""

import json
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from rnnm_dagster.config.definition import Definition
from rnnm_dagster.config.schema import Config, load_config
from rnnm_dagster.inputs.assembly.summary import summarise, summary_rows
from rnnm_dagster.pipeline.progress import Progress
from rnnm_dagster.pipeline.step import Job, Step
from rnnm_dagster.warehouse.artifact_store import ArtifactStore
from rnnm_dagster.warehouse.cache import KEPT, PORTFOLIO, AssetState, Rows, digest
from rnnm_dagster.warehouse.faults import RefreshError, explain
from rnnm_dagster.warehouse.tables.inputs import CAMPAIGN_COLUMNS, RAW_CAMPAIGNS
from rnnm_dagster.warehouse.tables.logs import LOG_CAMPAIGNS, LOGS

if TYPE_CHECKING:
    from rnnm_dagster.logs.records import Records

# The keys of a campaign that its customers depend on.
_BUILT_FROM = {"outcomes", "exact", "segments", "window_days", "same_day"}
_STORED = ["data_hash", "follow_up_hash"]


def read(step: Step) -> None:
    """After an error the last good reading stays, and the facts have the problem."""
    config, earlier = load_config(step.home), step.previous
    if not (logs := config.logs):
        return
    from rnnm_dagster.logs.index import index_logs, refuse_losses
    from rnnm_dagster.logs.parts import store_logs

    def progress(log: str, done: int, total: int) -> None:
        step.warehouse.tell(Progress(step.asset.name, log, done, total))

    files, step.facts["settings"] = step.cache.files, _settings(config)
    before = dict(step.cache.store.read(LOGS)[["log", "rows"]].to_numpy())
    try:
        parts, stamps = store_logs(
            step.home, logs, step.key_for(), earlier.facts.get("stamps", {}), files, progress
        )
        key = step.key_for(parts, logs.model_dump())
        if key not in step.cache.entries or key not in files.names():
            index = index_logs(logs, parts, files)
            refuse_losses(before, index.summary, logs.accept)
            files.put(key, index)
            step.put(key, index.summary)
            step.recomputed = []
    except Exception as error:
        step.keys = dict(earlier.keys)
        step.facts = {**earlier.facts, **step.facts, "problem": explain(error)}
        step.log.error("The logs cannot be read: %s", step.facts["problem"])
        return
    step.keys[PORTFOLIO] = key
    step.facts |= {"stamps": stamps, KEPT: [part for own in parts.values() for part in own]}


def build(step: Step, logs: AssetState) -> None:
    config = load_config(step.home)
    require_current(config, logs)
    if not config.logs:
        return
    step.facts = {"settings": _settings(config), KEPT: step.previous.facts.get(KEPT, [])}
    # As with the campaigns, the last good comparison stays if the logs fail.
    step.facts["control_group"] = step.previous.facts.get("control_group", {})
    try:
        if problem := logs.facts.get("problem"):
            step.facts["logged"] = {"problem": problem}
        else:
            _build_all(step, config, logs.keys[PORTFOLIO])
    except Exception as error:
        step.keys, step.facts["logged"] = {}, {"problem": explain(error)}


def require_current(config: Config, state: AssetState) -> None:
    if state.facts.get("settings") != _settings(config):
        raise RefreshError("campaigns.yaml has changed since the logs were read. Refresh everything.")


def _settings(config: Config) -> str | None:
    return (
        digest(config.model_dump(include={"logs", "defaults", "campaigns", "retired"}))
        if config.logs
        else None
    )


def _build_all(step: Step, config: Config, index_key: str) -> None:
    from rnnm_dagster.logs.fingerprints import reach_of
    from rnnm_dagster.logs.programme import compare_control_group
    from rnnm_dagster.logs.reading import definitions
    from rnnm_dagster.logs.records import load_records

    assert config.logs is not None
    files, earlier, names = step.cache.files, step.previous, step.cache.files.names()
    index = files.get(index_key)
    wanted = definitions(config, index)
    keys = {name: one.model_dump(include=_BUILT_FROM) for name, one in wanted.items()}
    whole = step.key_for(index_key, keys)
    step.facts |= {"logged": {"campaigns": index.campaigns}, "whole": whole}
    unchanged = earlier.facts.get("whole") == whole and earlier.keys.keys() == wanted.keys()
    if unchanged and names.issuperset(earlier.facts[KEPT]):
        step.keys = dict(earlier.keys)
        return
    step.warehouse.tell(Progress(step.asset.name))
    records = load_records(config.logs, index, wanted, files)
    stored = step.cache.store.rows("SELECT cache_key, data_hash, follow_up_hash FROM cache.log_campaigns")
    hashes = {key: list(filter(None, own)) for key, *own in stored}
    jobs, settings = [], config.logs.model_dump()
    for name, definition in wanted.items():
        key = step.keys[name] = step.key_for(name, keys[name], settings, reach_of(records, name))
        if key not in hashes or not names.issuperset(hashes[key]):
            jobs.append(Job(name, partial(_build, step.key_for(), records, name, definition), here=True))
    for job, (row, rows) in step.run(jobs):
        if rows and row["data_hash"] not in step.cache.entries:
            step.put(row["data_hash"], rows, job.campaign)
        step.put(
            step.keys[job.campaign], pd.DataFrame([row]).reindex(columns=LOG_CAMPAIGNS.names), job.campaign
        )
        hashes[step.keys[job.campaign]] = [row[column] for column in _STORED if column in row]
    step.facts[KEPT] = [one for key in step.keys.values() for one in hashes[key]]
    step.facts["control_group"] = compare_control_group(records)


def _build(
    version: str, records: "Records", name: str, definition: Definition, files: ArtifactStore
) -> tuple[dict[str, Any], Rows]:
    """Stored under the hash of what was built, so that a late event restates only what it touches."""
    from rnnm_dagster.logs.building import build_campaign, describe_columns
    from rnnm_dagster.logs.fingerprints import content_hash

    built = build_campaign(records, name, definition)
    row = built.row | {"outcomes": json.dumps(definition.outcomes)}
    if (customers := built.customers) is None:
        return row, {}
    for column, value in zip(_STORED, (customers, built.follow_up), strict=True):
        row[column] = content_hash(version, name, value)
        if not (files.folder / row[column]).exists():
            files.put(row[column], value)
    summary = summarise(customers, data_hash=row["data_hash"], reading_hash="", names=())
    counts = summary_rows(summary, customers.covariates.shape[1], " ".join(records.notes.values()) or None)
    row["summary"] = summary.model_dump_json()
    return row, {RAW_CAMPAIGNS: counts, CAMPAIGN_COLUMNS: describe_columns(customers)}
