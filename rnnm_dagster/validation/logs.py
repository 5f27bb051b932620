"""The logs, and each campaign in them, read and built as a refresh would but held in memory."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from rnnm_dagster.config.schema import Config
from rnnm_dagster.home import Home
from rnnm_dagster.inputs.assembly.summary import Summary, summarise
from rnnm_dagster.inputs.campaign import Campaign
from rnnm_dagster.logs.building import build_campaign, describe_columns
from rnnm_dagster.logs.index import index_logs, refuse_losses
from rnnm_dagster.logs.parts import store_logs
from rnnm_dagster.logs.reading import definitions
from rnnm_dagster.logs.records import Records, load_records


class _InMemory(dict[str, Any]):
    def put(self, name: str, value: Any) -> None:
        self[name] = value


class Inspected(NamedTuple):
    """`fields` are those of the campaign's report. There is no summary while there is nobody to compare."""

    fields: dict[str, Any]
    summary: Summary | None = None


def open_logs(
    home: Home, config: Config, rows_before: Mapping[str, int], progress: Callable[[str, int, int], None]
) -> Records:
    assert config.logs is not None
    files = _InMemory()
    index = index_logs(config.logs, store_logs(home, config.logs, "", {}, files, progress).parts, files)
    refuse_losses(rows_before, index.summary, config.logs.accept)
    return load_records(config.logs, index, definitions(config, index), files)


def describe_logs(records: Records) -> pd.DataFrame:
    """The rows of the table `logs`, with what was noted on putting the parts together."""
    rows = records.index.summary
    notes = zip(rows["notes"].fillna(""), map(records.notes.get, rows["log"]), strict=True)
    return rows.assign(notes=[" ".join(filter(None, own)) or None for own in notes])


def inspect_campaign(records: Records, campaign: Campaign) -> Inspected:
    built = build_campaign(records, campaign.name, campaign.definition)
    note = built.row["notes"]
    fields: dict[str, Any] = {"sends": built.row}
    if note and note != built.row["reason"]:
        fields["notes"] = (note,)
    if (customers := built.customers) is None:
        return Inspected(fields)
    held = customers.control_arm if customers.holdout is None else customers.holdout
    n_treated, n_holdout = int(customers.treated.sum()), 0 if held is None else int(held.sum())
    fields |= {
        "columns": describe_columns(customers),
        "n_treated": n_treated,
        "n_control": len(customers) - n_treated - n_holdout,
        "n_holdout": n_holdout,
        "randomised": customers.randomised,
    }
    return Inspected(fields, summarise(customers, data_hash="", reading_hash="", names=()))
