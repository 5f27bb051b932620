"""What is remembered of a campaign's rows: enough to judge the next reading, and no customer's value."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel

from rnnm_dagster.customers import Customers

_SAMPLED = 1_000


class ColumnSummary(BaseModel, frozen=True):
    """filled: rows with a value. varied: rows that differ from the commonest value, an empty one included."""

    filled: int
    varied: int


class OutcomeSummary(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    """The means are outside any holdout.

    control_losses: the controls' mean with every positive value as 0. negative_share: of all customers.
    """

    binary: bool
    treated_mean: float
    control_mean: float
    outcome_sd: float
    control_losses: float
    negative_share: float


class Summary(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    """One reading of a campaign.

    reading_hash: of the keys that it was read with.
    names: every column in use, whatever its role.
    columns: those that the lift rests on, apart from the arms.
    holdout_hint: None, unless the table lacks the holdout column. Then the nearest name's sentence, or "".
    """

    data_hash: str
    reading_hash: str
    randomised: bool
    n_treated: int
    n_control: int
    n_holdout: int
    left_out: int
    names: tuple[str, ...]
    columns: dict[str, ColumnSummary]
    outcomes: dict[str, OutcomeSummary]
    holdout_hint: str | None = None

    @property
    def customers(self) -> int:
        return self.n_treated + self.n_control + self.n_holdout

    @property
    def rows(self) -> int:
        return self.customers + self.left_out


def summarise(customers: Customers, **known: Any) -> Summary:
    """`known` has the fields that the customers do not show."""
    compared = np.ones(len(customers), bool) if customers.holdout is None else ~customers.holdout
    treated, control = customers.treated & compared, ~customers.treated & compared
    outcomes = {name: column.to_numpy() for name, column in customers.outcomes.items()}
    return Summary(
        randomised=customers.randomised,
        n_treated=int(treated.sum()),
        n_control=int(control.sum()),
        n_holdout=int((~compared).sum()),
        left_out=customers.left_out,
        columns={str(name): _column(column) for name, column in _relied_on(customers)},
        outcomes={str(name): _outcome(values, treated, control) for name, values in outcomes.items()},
        **known,
    )


def summary_rows(summary: Summary, n_covariates: int, notes: str | None) -> pd.DataFrame:
    """One for each outcome."""
    shared = summary.model_dump(exclude={"columns", "outcomes", "names"}) | {
        "n_covariates": n_covariates,
        "notes": notes,
    }
    return pd.DataFrame(
        shared | own.model_dump() | {"outcome": name} for name, own in summary.outcomes.items()
    )


def _relied_on(customers: Customers) -> Iterator[tuple[Any, pd.Series]]:
    for frame in (customers.exact, customers.covariates, customers.placebo, customers.outcomes):
        yield from frame.items()
    if "cluster" in customers.labels:
        yield "cluster", customers.labels["cluster"]


def _column(column: pd.Series) -> ColumnSummary:
    categorical = isinstance(column.dtype, pd.CategoricalDtype)
    values = column.cat.codes.to_numpy() if categorical else column.to_numpy()
    rows = len(values)
    if values.dtype == bool:
        ones = int(np.count_nonzero(values))
        return ColumnSummary(filled=rows, varied=min(ones, rows - ones))
    empty = int(np.count_nonzero(values < 0 if categorical else pd.isna(values)))
    # Only a value that much of the column has can matter, and a sample finds that one without a sort.
    distinct, counts = np.unique(values[:: max(1, rows // _SAMPLED)], return_counts=True)
    commonest = int(np.count_nonzero(values == distinct[counts.argmax()]))
    return ColumnSummary(filled=rows - empty, varied=rows - max(empty, commonest))


def _outcome(values: NDArray[Any], treated: NDArray[np.bool_], control: NDArray[np.bool_]) -> OutcomeSummary:
    controls = values[control]
    return OutcomeSummary(
        binary=bool(((values == 0) | (values == 1)).all()),
        treated_mean=values[treated].mean(),
        control_mean=controls.mean(),
        outcome_sd=values.std(),
        control_losses=np.minimum(controls, 0).mean(),
        negative_share=float(np.mean(values < 0)),
    )
