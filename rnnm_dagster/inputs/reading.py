"""One campaign's source, read once: its customers, their hash, and whether they can be used."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from rnnm_dagster.customers import Customers
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.assembly.customers import Assembly, Loaded
from rnnm_dagster.inputs.assembly.losses import refuse_losses
from rnnm_dagster.inputs.assembly.roles import assign_roles
from rnnm_dagster.inputs.assembly.summary import Summary, summarise
from rnnm_dagster.inputs.campaign import Campaign
from rnnm_dagster.inputs.loading import examine, holdout_hint
from rnnm_dagster.inputs.parsing.table import SourceTable
from rnnm_dagster.inputs.sources.kinds import File
from rnnm_dagster.messages import Problems


@dataclass(frozen=True)
class Reading:
    """stamp: the size and times of its file, if it has one to itself. loaded: None when nothing is new."""

    summary: Summary
    stamp: str | None = None
    loaded: Loaded | None = None


def read_campaign(
    campaign: Campaign,
    previous: Summary | None = None,
    held: Reading | None = None,
    look: Callable[[SourceTable, Assembly], None] | None = None,
) -> Reading:
    """Read, type and check the campaign's rows. The hash is of the very rows that come back.

    previous: the last good reading, since which the source must not have lost data.
    held: a reading with the same keys whose customers the caller still has. It stands if nothing is new.
    look: is shown the table and what could be read of it, even when there are problems.
    """
    file = campaign.rows if isinstance(campaign.rows, File) else None
    stamp = file.stamp() if file else None
    untouched = held and stamp and stamp == held.stamp
    file_hash = file.hash() if file and not untouched else None
    if held and (untouched or file_hash == held.summary.data_hash):
        summary, loaded = held.summary, None
    else:
        summary, loaded = _load(campaign, file_hash, previous, look)
        if held and summary.data_hash == held.summary.data_hash:
            summary, loaded = held.summary, None
    if file and not untouched:
        file.refuse_change(stamp)
    if previous:
        refuse_losses(campaign.source, previous, summary, campaign.definition.accept)
    return Reading(summary, stamp, loaded)


def _load(
    campaign: Campaign,
    file_hash: str | None,
    previous: Summary | None,
    look: Callable[[SourceTable, Assembly], None] | None,
) -> tuple[Summary, Loaded]:
    table = campaign.rows.open(campaign.definition)
    assembly = examine(campaign, table)
    if look:
        look(table, assembly)
    loaded = assembly.finish()
    in_use = assign_roles(table, campaign.definition, Problems())
    summary = summarise(
        loaded.customers,
        data_hash=file_hash or _hash(loaded.customers, loaded.notes),
        reading_hash=campaign.reading_hash,
        names=tuple(dict.fromkeys(column.name for column in in_use)),
        holdout_hint=holdout_hint(campaign, table),
    )
    if table.may_be_cut and previous and summary.rows < previous.rows:
        raise InputError(
            f"{table.label} looks half written: it stops in mid-line after {summary.rows:,} rows, and had "
            f"{previous.rows:,} before. Export it again or, if it is whole, end it with a line break."
        )
    _refuse_misfit(campaign, summary, table.label)
    return summary, loaded


def _refuse_misfit(campaign: Campaign, summary: Summary, label: str) -> None:
    """What the estimator would refuse, as far as counts can tell."""
    options = campaign.options
    if min(summary.n_treated, summary.n_control) < 2:
        raise InputError(
            f"{label} has {summary.n_treated:,} treated customers and {summary.n_control:,} controls. "
            "A standard error needs at least two of each."
        )
    if (neighbours := options.neighbours or 0) > summary.n_control:
        raise InputError(
            f"neighbours is {neighbours}, but {label} has only {summary.n_control} controls. Ask for fewer."
        )
    if options.caliper or options.neighbours or campaign.definition.exact:
        from rnnm_dagster.matching.methods.method import find_method

        if find_method(options).weights:
            raise InputError(
                f'The method "{options.method}" makes no matches in {label}, so it takes no `neighbours`, '
                '`caliper` or `exact`. Leave those out, or use the method "guided".'
            )


def _hash(customers: Customers, notes: tuple[str, ...]) -> str:
    """Of the typed values, since the same text may be read otherwise when other campaigns' rows change.

    A database keeps no order, so order counts only without an id, where the audit knows a customer by place.
    """
    digest = hashlib.sha256(repr(notes).encode())
    rows = np.zeros(len(customers), np.uint64)
    for field in fields(customers):
        part = getattr(customers, field.name)
        if not isinstance(part, np.ndarray | pd.DataFrame):
            digest.update(repr((field.name, part)).encode())
            continue
        for name, column in [("", pd.Series(part))] if isinstance(part, np.ndarray) else part.items():
            digest.update(repr((field.name, name, column.dtype.kind)).encode())
            values = pd.util.hash_pandas_object(column, index=False, categorize=False).to_numpy()
            rows = pd.util.hash_array(rows ^ values, categorize=False)
    digest.update((np.sort(rows) if "id" in customers.labels else rows).tobytes())
    return digest.hexdigest()
