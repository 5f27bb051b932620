"""A campaign's customers, from its source or from a frame in memory."""

from collections.abc import Hashable, Iterable
from typing import Any

import pandas as pd

from rnnm_dagster.config.definition import Definition
from rnnm_dagster.config.schema import validated
from rnnm_dagster.customers import Customers
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.assembly.customers import Assembly, Loaded
from rnnm_dagster.inputs.campaign import Campaign, HoldoutColumn
from rnnm_dagster.inputs.parsing.cells import from_series
from rnnm_dagster.inputs.parsing.table import Rows, SourceTable
from rnnm_dagster.messages import did_you_mean, fold, quote

Names = Hashable | Iterable[Hashable]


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


def customers_from_frame(
    frame: pd.DataFrame,
    *,
    treatment: Hashable,
    outcomes: Names,
    covariates: Names,
    treated: object = None,
    control: object = None,
    id: Hashable | None = None,
    cluster: Hashable | None = None,
    exact: Names = (),
    segments: Names = (),
    placebo: Hashable | None = None,
    **keys: Any,
) -> Customers:
    """Type and check a frame as a file would be. Numeric columns are not copied.

    Other keys of a campaign, such as `holdout`, `types` or `decimal`, are taken too.
    """
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"The customers must be a pandas DataFrame, not a {type(frame).__name__}.")
    single = {"treatment": treatment, "treated": treated, "control": control, "id": id}
    single |= {"cluster": cluster, "placebo": placebo}
    several = {"outcomes": outcomes, "covariates": covariates, "exact": exact, "segments": segments}
    keys |= {key: str(value) for key, value in single.items() if value is not None}
    keys |= {key: _names(value) for key, value in several.items()}
    definition = validated(Definition, keys)
    if not definition.outcomes or not (definition.covariates or definition.randomised):
        raise InputError("Name at least one outcome, and one covariate: a column known before the campaign.")
    if definition.holdout and fold(definition.holdout) not in {fold(str(name)) for name in frame.columns}:
        raise InputError(f"The frame has no column {quote(definition.holdout)} (holdout).")
    series = [column for _, column in frame.items()]
    rows = Rows(len(frame), lambda position: from_series(series[position]), lambda row: f"position {row:,}")
    table = SourceTable("The frame", [str(name) for name in frame.columns], lambda positions: rows)
    return Assembly(table, definition).finish().customers


def _names(given: Names) -> tuple[str, ...]:
    if given is None:
        return ()
    return tuple(map(str, given if isinstance(given, Iterable) and not isinstance(given, str) else [given]))
