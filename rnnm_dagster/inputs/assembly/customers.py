"""From a table and a definition to typed, validated customers."""

from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnnm_dagster import limits
from rnnm_dagster.config.definition import Definition
from rnnm_dagster.customers import Customers
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.assembly.arms import Arms, read_arms
from rnnm_dagster.inputs.assembly.roles import RoleColumn, assign_roles, declared_kinds
from rnnm_dagster.inputs.parsing.bands import cut_into_bands
from rnnm_dagster.inputs.parsing.labels import MISSING, read_groups, read_ids, read_labels
from rnnm_dagster.inputs.parsing.reader import Reader, Typed
from rnnm_dagster.inputs.parsing.table import SourceTable
from rnnm_dagster.messages import Problems, counted, quote

_ARM_ROLES = ("treatment", "holdout", "ghost")


@dataclass(frozen=True)
class Loaded:
    """A campaign's customers, with what was skipped or left out (`notes`) and how each column was read."""

    customers: Customers
    notes: tuple[str, ...]
    _read: list[tuple[RoleColumn, Any, str]]

    @cached_property
    def columns(self) -> pd.DataFrame:
        return describe(self._read)


def describe(read: list[tuple[RoleColumn, Any, str]]) -> pd.DataFrame:
    """A row per column and role: column, role, kind, understood, missing. It holds no customer's values."""
    rows = []
    for column, values, remark in read:
        missing = int(np.sum(values == MISSING if column.role in ("exact", "segment") else pd.isna(values)))
        if isinstance(values, pd.Categorical):
            kind, summary = "category", counted(len(values.categories), "level")
        elif isinstance(values, pd.Series):
            kind, summary = "text", "all different"
        elif values.dtype.kind == "M":
            kind, summary = "date", "dates"
        elif values.dtype == bool or np.count_nonzero((values == 0) | (values == 1)) + missing == len(values):
            kind, summary = "flag", "empty" if missing == len(values) else "yes or no"
        else:
            kind, summary = "number", "numbers"
        understood = remark if column.role == "treatment" else ", ".join(filter(None, (summary, remark)))
        rows.append((column.name, column.role, kind, understood, missing))
    return pd.DataFrame(rows, columns=["column", "role", "kind", "understood", "missing"])


class Assembly:
    """Reads every column that it can, and gathers the problems of the rest."""

    def __init__(self, table: SourceTable, definition: Definition) -> None:
        self.problems = Problems()
        self.read: list[tuple[RoleColumn, Any, str]] = []
        self.notes = table.notes
        self.arms: Arms | None = None
        self.source_rows = 0
        self._later: list[tuple[str, NDArray[Any]]] = []
        with self.problems.gather():
            columns = assign_roles(table, definition, self.problems)
            if columns:
                self._read_columns(table, definition, columns)

    def _read_columns(self, table: SourceTable, definition: Definition, columns: list[RoleColumn]) -> None:
        positions = sorted({column.position for column in columns})
        reader = Reader(table, table.read(positions), positions, definition)
        self.source_rows = reader.rows.count
        if not reader.rows.count:
            raise InputError(f"{table.label} has a header and no rows. Check the export.")
        limits.check_size(table.label, reader.rows.count, len(positions))
        of_arms = {column.role: column.position for column in columns if column.role in _ARM_ROLES}
        if "treatment" in of_arms:
            with self.problems.gather():
                self.arms = read_arms(reader, definition, of_arms)
                self.notes += self.arms.notes
                reader = reader if self.arms.kept is None else reader.only(self.arms.kept)
        kinds = declared_kinds(table, definition)
        for column in columns:
            with self.problems.gather():
                values, remark = self._read_column(reader, column, kinds.get(column.position))
                if values is not None:
                    self.read.append((column, values, remark))

    def _read_column(self, reader: Reader, column: RoleColumn, kind: str | None) -> tuple[Any, str]:
        position, role, arms = column.position, column.role, self.arms
        if role == "covariate":
            values, remark = reader.covariate(position, kind)
            self._refuse_copy(reader, column, values)
            if pd.isna(values[0]) and pd.isna(values).all():
                self.notes += (f"{quote(column.name)} is empty in every row, so it adjusts for nothing.",)
            return values, remark
        if role == "treatment" and arms:
            self._later += [("the treatment", arms.treated), ("the treatment", ~arms.treated)]
            return arms.treated, arms.understood
        if role in _ARM_ROLES:
            return getattr(arms, role, None), ""
        if role in ("outcome", "placebo"):
            numbers = reader.numbers(position)
            reader.require(position, np.isnan(numbers), "Write 0 where nothing happened, or remove the row")
            if role == "outcome":
                self._later.append((f"the outcome {quote(column.name)}", numbers))
            return numbers, ""
        if role == "segment" and arms:
            # What cannot be read as numbers or dates, such as the stores 12 and 12A, is a set of labels.
            with suppress(InputError) if kind is None else nullcontext():
                if (bands := cut_into_bands(reader.covariate(position, kind)[0], arms.treated)) is not None:
                    return bands, "cut into bands"
        with reader.cells(position) as cells:
            if role == "id":
                return _checked_ids(reader, position, read_ids(cells)), ""
            if role == "cluster":
                clusters = read_labels(cells, most=limits.ROWS)
                reader.require(position, clusters.isna(), "Give such customers a cluster of their own")
                return clusters, ""
            return read_groups(cells), ""

    def _refuse_copy(self, reader: Reader, column: RoleColumn, values: Typed) -> None:
        """A covariate that repeats the treatment or an outcome would match the effect away."""
        if isinstance(values, pd.Categorical):
            if len(values.categories) != 2:
                return
            values = values.codes
        # In a handful of rows, or with hardly any events, two columns can agree by chance.
        if len(values) < 20 or values.dtype.kind == "M":
            return
        head = values[:32].tolist()
        for what, other in self._later:
            same = head == other[:32].tolist() and np.array_equal(values, other)
            if same and np.count_nonzero(other != other[0]) >= 5 and np.count_nonzero(other) >= 5:
                complaint = f"repeats {what} in every row, so it was not known before the campaign"
                raise reader.error(column.position, None, f"{complaint}. Take it out of the covariates")

    def finish(self) -> Loaded:
        self.problems.stop_if_any()
        arms = self.arms
        assert arms is not None
        index = pd.RangeIndex(len(arms.treated))

        def frame(role: str) -> pd.DataFrame:
            columns = {column.name: values for column, values, _ in self.read if column.role == role}
            return pd.DataFrame(columns, index=index, copy=False) if columns else pd.DataFrame()

        labels = {column.role: values for column, values, _ in self.read if column.role in ("id", "cluster")}
        covariates = frame("covariate")
        customers = Customers(
            covariates=covariates if len(covariates) else pd.DataFrame(index=index),
            outcomes=frame("outcome"),
            treated=arms.treated,
            holdout=arms.holdout,
            ghost=arms.ghost,
            labels=pd.DataFrame(labels),
            placebo=frame("placebo"),
            exact=frame("exact"),
            segments=frame("segment"),
            randomised=arms.randomised,
            control_arm=arms.control_arm,
            left_out=self.source_rows - len(index),
        )
        return Loaded(customers, self.notes, self.read)


def _checked_ids(reader: Reader, position: int, ids: pd.Series) -> pd.Series:
    """The messages give places and never the id, since they are stored and logged."""
    reader.require(position, (ids == "").to_numpy(bool), "Fill it in, or set `id: null`")
    if (repeats := ids.duplicated().to_numpy()).any():
        row = int(repeats.argmax())
        first = reader.rows.place(int((ids == ids[row]).to_numpy(bool).argmax()))
        total = counted(int(repeats.sum()), "duplicate")
        raise reader.error(
            position, row, f"repeats the id on {first} ({total} in all). Keep one row per customer"
        )
    return ids
