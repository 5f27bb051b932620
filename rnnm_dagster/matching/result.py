"""What an estimate consists of, and how it prints."""

from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..checks import Check, objection

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS = (
    "outcome method att se ci_low ci_high naive_att treated_mean n_treated n_control n_dropped withheld"
)


@dataclass(frozen=True, repr=False, eq=False)
class Estimate:
    """The average effect on the treated (ATT) of one outcome, per customer, with its 95% interval.

    n_treated: the treated customers whom the estimate describes; `n_dropped` more had no match.
    weights: by input row. A control's is how many treated customers it stands for; a treated one's is 1, or 0
        if it was dropped.
    contributions: by input row, each customer's signed part in the estimate's error.
    balance: each feature's standardised difference between the arms, before and after matching.
    overlap: the customers of each arm in each band of the propensity.
    segments: the lift in each level of the segment columns.
    without_controls: the largest `exact` strata whose treated were dropped, in words.
    """

    outcome: str
    method: str
    att: float
    se: float
    ci_low: float
    ci_high: float
    naive_att: float
    treated_mean: float
    n_treated: int
    n_control: int
    n_dropped: int
    projection_atts: NDArray[np.float64]
    weights: NDArray[np.float64]
    contributions: NDArray[np.float64]
    balance: pd.DataFrame
    overlap: pd.DataFrame
    checks: dict[str, Check]
    segments: pd.DataFrame = field(default_factory=pd.DataFrame)
    without_controls: tuple[str, ...] = ()

    @property
    def describes(self) -> str:
        """Whose effect this is."""
        if not self.n_dropped:
            return f"all {self.n_treated:,} treated customers"
        who = f" ({'; '.join(self.without_controls)})" if self.without_controls else ""
        return (
            f"the {self.n_treated:,} treated customers with a control within the caliper and exact strata, "
            f"and not the {self.n_dropped:,} who were dropped{who}"
        )

    @property
    def withheld(self) -> str | None:
        """Why the data cannot support this estimate, or None when they can."""
        return objection(self.checks.values())

    def to_frame(self) -> pd.DataFrame:
        """The estimate as one row."""
        return pd.DataFrame([{column: getattr(self, column) for column in _COLUMNS.split()}])

    def plot(self) -> "Figure":
        """Balance, overlap and the spread over projections."""
        from ..plots.estimate import plot_estimate

        return plot_estimate(
            self.balance, self.overlap, self.projection_atts, self.att, self.ci_low, self.ci_high
        )

    def _headline(self) -> list[str]:
        return [
            f"Effect on {self.outcome}: {self.att:+.4g} per customer (95% interval {self.ci_low:+.4g} to "
            f"{self.ci_high:+.4g}, standard error {self.se:.3g})",
            f"Method {self.method}, for {self.describes}, against {self.n_control:,} controls. "
            f"The naive difference is {self.naive_att:+.4g}.",
            *(["The data cannot support this estimate: see the failed checks."] if self.withheld else []),
        ]

    def _verdicts(self) -> list[tuple[str, str, str]]:
        return [
            ("ok" if check.passed else "FAILED" if check.blocking else "warning", name, check.verdict)
            for name, check in self.checks.items()
        ]

    def __repr__(self) -> str:
        rows = [f"  {state:<8}{name:<20}{verdict}" for state, name, verdict in self._verdicts()]
        return "\n".join(self._headline() + rows)

    def _repr_html_(self) -> str:
        first, *rest = map(escape, self._headline())
        table = pd.DataFrame(self._verdicts(), columns=["", "check", "verdict"]).to_html(
            index=False, border=0
        )
        return f"<p><b>{first}</b><br>{'<br>'.join(rest)}</p>{table}"
