"""What an estimate consists of, and how it prints."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..checks import Check, objection
from ..customers import Customers
from ..terms import Z95

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS = (
    "outcome method att se ci_low ci_high naive_att treated_mean n_treated n_control n_dropped withheld"
)


@dataclass(frozen=True)
class Experiment:
    """The effect on the exposed, as the campaign's holdout or its randomisation measures it.

    design: `itt`, `ghost` or `randomised`. att, se: NaN where the data give none.
    covariance: with the matched estimate. exposure_rate: outside the holdout.
    n_holdout: the control arm's size. n_exposed, exposed_mean: of the exposed whom it describes.
    fault: why it must not be used, or None when it is sound.
    """

    design: str
    att: float
    se: float
    covariance: float
    exposure_rate: float
    n_holdout: int
    n_exposed: int
    exposed_mean: float
    checks: dict[str, Check]
    fault: str | None

    @property
    def ci_low(self) -> float:
        return self.att - Z95 * self.se

    @property
    def ci_high(self) -> float:
        return self.att + Z95 * self.se


@dataclass(frozen=True, repr=False, eq=False)
class Origin:
    """What `correct_bias` needs of a campaign: its keys, and its customers without their covariates."""

    keys: Mapping[str, Any]
    customers: Customers
    baselines: Mapping[str, NDArray[np.float64] | None]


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
    experiment: what the holdout or the randomisation measures, if the campaign has either.
    campaign: its `name`. notes: what was skipped or left out in reading it.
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
    experiment: Experiment | None = None
    campaign: str | None = None
    notes: tuple[str, ...] = ()
    origin: Origin | None = None

    @property
    def randomised(self) -> bool:
        """Whether chance alone decided who was exposed. The lift is then the experiment's."""
        return self.origin is not None and self.origin.customers.randomised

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
        not_random = self.experiment.fault if self.experiment and self.randomised else None
        return objection(self.checks.values()) or not_random

    def to_frame(self) -> pd.DataFrame:
        """The estimate as one row, with the experiment's figures if there is one."""
        row = {column: getattr(self, column) for column in _COLUMNS.split()}
        if held := self.experiment:
            row |= {"holdout_att": held.att, "holdout_se": held.se, "holdout_fault": held.fault}
        return pd.DataFrame([row])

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
            *self._about_experiment(),
            *self.notes,
        ]

    def _about_experiment(self) -> list[str]:
        if not (held := self.experiment):
            return []
        if held.fault:
            return [f"The experiment cannot be used. {held.fault}"]
        return [
            f"The experiment ({held.design}) measures {held.att:+.4g} (95% interval {held.ci_low:+.4g} to "
            f"{held.ci_high:+.4g}), against {held.n_holdout:,} customers withheld at random."
        ]

    def verdicts(self) -> list[tuple[str, str, str]]:
        """Each check's result, name and meaning, the experiment's last."""
        checks = self.checks | (self.experiment.checks if self.experiment else {})
        return [
            ("ok" if check.passed else "FAILED" if check.blocking else "warning", name, check.verdict)
            for name, check in checks.items()
        ]

    def __repr__(self) -> str:
        rows = [f"  {state:<8}{name:<20}{verdict}" for state, name, verdict in self.verdicts()]
        return "\n".join(self._headline() + rows)

    def _repr_html_(self) -> str:
        first, *rest = map(escape, self._headline())
        table = pd.DataFrame(self.verdicts(), columns=["", "check", "verdict"]).to_html(index=False, border=0)
        return f"<p><b>{first}</b><br>{'<br>'.join(rest)}</p>{table}"


class Estimates(Mapping[str, Estimate]):
    """One campaign's estimates, by outcome."""

    def __init__(self, estimates: Mapping[str, Estimate]) -> None:
        self._estimates = dict(estimates)

    def __getitem__(self, outcome: str) -> Estimate:
        return self._estimates[outcome]

    def __iter__(self) -> Iterator[str]:
        return iter(self._estimates)

    def __len__(self) -> int:
        return len(self._estimates)

    def to_frame(self) -> pd.DataFrame:
        """A row per outcome."""
        return pd.concat([one.to_frame() for one in self.values()], ignore_index=True)

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.values()))

    def _repr_html_(self) -> str:
        return "".join(one._repr_html_() for one in self.values())
