"""Reading a home into the cache: which campaigns there are, and the customers of those that changed."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd
from pydantic import BaseModel

from rnnm_dagster.config.definition import Definition
from rnnm_dagster.config.schema import load_config
from rnnm_dagster.errors import InputError
from rnnm_dagster.home import Home
from rnnm_dagster.inputs.admission import LastGood, admit
from rnnm_dagster.inputs.assembly.summary import Summary
from rnnm_dagster.inputs.campaign import Campaign
from rnnm_dagster.inputs.discovery import Logged, find_campaigns, watched_files
from rnnm_dagster.inputs.reading import Reading
from rnnm_dagster.inputs.sources.kinds import File, InLogs, Query
from rnnm_dagster.matching.options import Options
from rnnm_dagster.pipeline import log_ingestion
from rnnm_dagster.pipeline.read_task import read_source, reading_key
from rnnm_dagster.pipeline.step import Job, Step
from rnnm_dagster.warehouse.cache import AssetState, digest
from rnnm_dagster.warehouse.tables.inputs import CAMPAIGNS


class Listed(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    """A campaign as this refresh found it. `summary` is of its last good rows, if it failed."""

    name: str
    definition: Definition
    options: Options
    source: str
    origin: str
    summary: Summary | None
    stamp: str | None

    def row(self) -> dict[str, Any]:
        """Of `campaigns`."""
        summary = self.summary
        return self.definition.model_dump(include=set(CAMPAIGNS.names)) | {
            "source": self.source,
            "attributes": json.dumps(self.definition.attributes, sort_keys=True, ensure_ascii=False),
            "options": self.options.model_dump_json(),
            "data_hash": summary and summary.data_hash,
            "reading_hash": summary and summary.reading_hash,
            "origin": self.origin,
            "summary": summary and summary.model_dump_json(),
        }


def listed(facts: Mapping[str, Any]) -> dict[str, Listed]:
    """From the facts of `raw_campaigns`."""
    return {one.name: one for one in map(Listed.model_validate_json, facts.get("campaigns", ()))}


def home_stamp(home: Home) -> str:
    """Changes whenever campaigns.yaml, or a file that it names, is written."""
    try:
        paths = watched_files(home, load_config(home))
    except InputError:
        paths = [home.config]
    return digest([File(path, "").stamp() for path in paths])


def ingest(step: Step, built: AssetState, rows_built: pd.DataFrame) -> None:
    """`built` is the state of `log_campaigns`. If campaigns.yaml cannot be read, nothing changes."""
    stamp, config = home_stamp(step.home), load_config(step.home)
    log_ingestion.require_current(config, built)
    step.settings = config.settings
    last = LastGood.from_tables(step.cache.store.read(CAMPAIGNS, settled=True))
    campaigns = find_campaigns(step.home, config, last.origins, Logged(**built.facts.get("logged", {})))
    from_logs = {row["campaign"]: row for row in rows_built.to_dict("records")}
    stamps: dict[str, str | None] = {}
    before, files = listed(step.previous.facts), step.cache.files.names()
    version = step.key_for()

    def job(campaign: Campaign) -> Job:
        previous, earlier = last.summaries.get(campaign.name), before.get(campaign.name)
        held = Reading(earlier.summary, earlier.stamp) if earlier and earlier.summary else None
        key = held and reading_key(version, campaign, held.summary)
        held = held if key in step.cache.entries and key in files else None
        if isinstance(campaign.rows, File):
            here = bool(held and held.stamp == campaign.rows.stamp())
        else:
            # A table of many campaigns is in this process already, and Dask's workers have no database URL.
            here = not isinstance(campaign.rows, Query) or bool(config.settings.dask_address)
        size = campaign.rows.size() if isinstance(campaign.rows, File) else None
        return Job(campaign.name, partial(read_source, version, campaign, previous, held), here, size=size)

    def read(campaigns: Sequence[Campaign]) -> Iterator[tuple[str, Summary]]:
        for name in (one.name for one in campaigns if isinstance(one.rows, InLogs)):
            if name in built.failures:
                step.failures[name] = built.failures[name]
            elif pd.notna(key := from_logs[name]["data_hash"]):
                step.keys[name], stamps[name] = key, None
                yield name, Summary.model_validate_json(from_logs[name]["summary"])
        jobs = [job(one) for one in campaigns if not isinstance(one.rows, InLogs)]
        for done, (key, reading, rows) in step.run(jobs):
            step.keys[done.campaign], stamps[done.campaign] = key, reading.stamp
            if rows:
                step.put(key, rows, done.campaign)
            yield done.campaign, reading.summary

    admission = admit(campaigns, last, read)
    for name, problem in admission.problems.items():
        step.fail(name, problem)
    unmeasured = {one.name for one in campaigns} - step.keys.keys() - step.failures.keys()
    entries = (
        Listed(
            **{key: getattr(one, key) for key in ("name", "definition", "options", "source", "origin")},
            summary=None if one.name in unmeasured else admission.in_force.get(one.name),
            stamp=stamps[one.name] if one.name in step.keys else None,
        )
        for one in campaigns
    )
    step.facts = {
        "settings": config.settings.model_dump(mode="json"),
        "campaigns": [entry.model_dump_json(exclude_defaults=True) for entry in entries],
        "defaults": config.defaults.model_dump(include={"cost", "margin", "value_per_conversion"}),
        "stamp": stamp,
    }
