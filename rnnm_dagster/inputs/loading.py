"""A campaign's customers, from its source or from a frame in memory."""

import datetime
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any, Protocol, TypeAlias, runtime_checkable

import pandas as pd
import pyarrow as pa

from rnnm_dagster.config.definition import Defaults, Definition
from rnnm_dagster.config.schema import Config, validated
from rnnm_dagster.config.settings import Settings
from rnnm_dagster.customers import Customers
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.assembly.customers import Assembly, Loaded
from rnnm_dagster.inputs.assembly.roles import named_by_role
from rnnm_dagster.inputs.campaign import Campaign, HoldoutColumn
from rnnm_dagster.inputs.parsing.cells import Cells, from_arrow, from_series
from rnnm_dagster.inputs.parsing.table import Rows, SourceTable
from rnnm_dagster.matching.options import Options
from rnnm_dagster.messages import InputProblems, did_you_mean, fold, quote


@runtime_checkable
class ArrowStream(Protocol):
    """The Arrow PyCapsule interface, which Polars, pyarrow and DuckDB have."""

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...


Frame: TypeAlias = pd.DataFrame | ArrowStream
Names = Hashable | Iterable[Hashable]

_LISTS = ("outcomes", "covariates", "exclude", "exact", "segments")
_LABELS = (
    *("treatment", "treated", "control", "id", "cluster", "placebo"),
    *("holdout", "holdout_label", "ghost", "conversion", "revenue"),
)


def load_customers(campaign: Campaign) -> Loaded:
    """Read, type and check the campaign's rows. The error has every problem that was found."""
    return examine(campaign, campaign.rows.open(campaign.definition)).finish()


def examine(campaign: Campaign, table: SourceTable) -> Assembly:
    """The columns that can be read, and the problems of the rest."""
    assembly = Assembly(table, campaign.definition)
    present = set(map(fold, table.names))
    if table.may_be_cut:
        assembly.notes += ("The last line has no line break: check that the file was written to its end.",)
    holdout = campaign.holdout_column
    if holdout and (hint := holdout_hint(campaign, table)) is not None:
        if len(holdout.campaigns) == 1:
            assembly.problems.add(no_holdout_column(table.label, holdout, hint))
        else:
            assembly.notes += (f"No column {quote(holdout.name)}, so no holdout.{hint}",)
    ghost = campaign.definition.ghost
    if ghost and fold(ghost) not in present and assembly.arms and assembly.arms.holdout is not None:
        hint = did_you_mean(ghost, table.names)
        assembly.notes += (f"No column {quote(ghost)}, so the holdout is compared by intent to treat.{hint}",)
    return assembly


def holdout_hint(campaign: Campaign, table: SourceTable) -> str | None:
    """None unless the table lacks the campaign's holdout column. Then the nearest name's sentence, or ""."""
    holdout = campaign.holdout_column
    if holdout is None or fold(holdout.name) in map(fold, table.names):
        return None
    return did_you_mean(holdout.name, table.names)


def no_holdout_column(label: str, holdout: HoldoutColumn, hint: str) -> str:
    others = "" if len(holdout.campaigns) == 1 else ", and nor has any other table that it is set for"
    advice = "Correct `holdout`, or remove it."
    return f"{label} has no column {quote(holdout.name)} (holdout){others}.{hint} {advice}"


def is_frame(value: object) -> bool:
    """A lazy frame counts, so that it is told what to do."""
    return isinstance(value, pd.DataFrame | ArrowStream) or hasattr(value, "collect")


def frame_table(frame: Frame) -> SourceTable:
    """A frame, to be typed and checked as a file would be. A pandas frame's numbers are not copied."""
    if isinstance(frame, pd.DataFrame):
        names, count = list(frame.columns), len(frame)
        columns, cells = [column for _, column in frame.items()], from_series
    else:
        table = _to_arrow(frame)
        names, count = table.column_names, table.num_rows
        columns, cells = table.columns, _from_arrow
    rows = Rows(count, lambda position: cells(columns[position]), lambda row: f"position {row:,}")
    return SourceTable("The frame", list(map(str, names)), lambda positions: rows)


def _to_arrow(frame: object) -> pa.Table:
    kind = type(frame).__name__
    if not isinstance(frame, ArrowStream):
        if is_frame(frame):
            raise InputError(f"The frame is a {kind}, whose rows are not computed yet. Pass its .collect().")
        raise InputError(
            f"The frame must be a pandas, Polars or pyarrow table, or a DuckDB relation, not {kind}."
        )
    try:
        return pa.table(frame)
    except pa.ArrowInvalid as error:
        raise InputError(f"The frame, a {kind}, cannot be read as a table of columns: {error}") from None


def _from_arrow(series: pa.ChunkedArray) -> Cells:
    # Polars keeps its categories as string views, which Arrow cannot take out of a dictionary.
    if pa.types.is_dictionary(series.type) and pa.types.is_string_view(series.type.value_type):
        series = series.cast(pa.dictionary(series.type.index_type, pa.large_string()))
    return from_arrow(series)


@dataclass(frozen=True)
class _InMemory:
    frame: Frame

    def open(self, definition: Definition) -> SourceTable:
        return frame_table(self.frame)


def campaign_for_frame(
    frame: Frame, keys: Mapping[str, Any], options: Options, name: str | None = None
) -> Campaign:
    """A frame as a campaign. The keys are an entry's, as Python values, and None leaves one unset."""
    written = {key: _as_written(key, value) for key, value in keys.items() if value is not None}
    config = Config(settings=Settings(projections=options.projections), defaults=validated(Defaults, written))
    definition, _ = config.resolve()
    if not definition.outcomes or not (definition.covariates or definition.randomised):
        raise InputError("Name at least one outcome, and one covariate: a column known before the campaign.")
    if objections := list(config.objections(definition, options)):
        raise InputProblems(*(text.replace(", here or in defaults", "") for text in objections))
    name = "" if name is None else str(name)
    holdout = HoldoutColumn(definition.holdout, [name]) if definition.holdout else None
    rows = _InMemory(_with_named_levels(frame, definition))
    return Campaign(name, definition, options, "The frame", rows, holdout_column=holdout)


def _with_named_levels(frame: Frame, definition: Definition) -> Frame:
    """A level of a pandas index is a column if a key names it. No pattern takes one: it may be an id."""
    if not isinstance(frame, pd.DataFrame):
        return frame
    named = {fold(name) for name in chain(definition.covariates, *named_by_role(definition).values()) if name}
    named -= {fold(str(column)) for column in frame.columns}
    levels = [level for level in frame.index.names if level is not None and fold(str(level)) in named]
    return frame.reset_index(levels) if levels else frame


def customers_from_frame(frame: Frame, **keys: Any) -> Customers:
    """Type and check a frame, given a campaign's keys."""
    return load_customers(campaign_for_frame(frame, keys, Options())).customers


def _as_written(key: str, value: Any) -> Any:
    """As campaigns.yaml would have it: a frame's names and labels need not be text."""
    if key in _LISTS:
        return _names(value)
    if key in ("types", "attributes") and isinstance(value, Mapping):
        return {str(name): own for name, own in value.items()}
    if key == "date" and isinstance(value, datetime.date):
        return f"{value:%Y-%m-%d}"
    return str(value) if key in _LABELS else value


def _names(given: Names) -> tuple[str, ...]:
    return tuple(map(str, given if isinstance(given, Iterable) and not isinstance(given, str) else [given]))
