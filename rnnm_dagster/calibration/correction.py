"""Every step of the calibration in one call, and its result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

import pandas as pd

from rnnm_dagster.calibration.discrepancy import discrepancy_table
from rnnm_dagster.calibration.frames import stack
from rnnm_dagster.calibration.groups import groups_of
from rnnm_dagster.calibration.lift import LIFT, corrected_lift
from rnnm_dagster.calibration.money import Money, value_campaigns
from rnnm_dagster.calibration.planning import plan_holdouts
from rnnm_dagster.calibration.portfolio import Portfolio, prepare_portfolio
from rnnm_dagster.calibration.posterior import fit_posterior, to_arviz
from rnnm_dagster.calibration.validation import CHECKS, convergence_checks, validate_correction
from rnnm_dagster.errors import InputError

if TYPE_CHECKING:
    import xarray
    from matplotlib.figure import Figure

SHOWN_ROWS = 30
_STYLE: dict[str, Any] = {
    "index": False,
    "na_rep": "",
    "max_rows": SHOWN_ROWS,
    "float_format": "{:.4g}".format,
}


@dataclass(frozen=True, repr=False, eq=False)
class Correction:
    """The corrected lifts and the evidence for them. Frames have an outcome column if the input had one.

    lift: see `corrected_lift`. discrepancy: see `discrepancy_table`.
    draws, parameters, diagnostics: see `Posterior`.
    leave_one_out, accuracy, prior_predictive, sensitivity, checks: see `CorrectionValidation`.
    economics, overlap: what `.money()` uses unless told otherwise, when the campaigns came from `estimate`.
    """

    lift: pd.DataFrame
    discrepancy: pd.DataFrame
    draws: pd.DataFrame
    parameters: pd.DataFrame
    diagnostics: pd.DataFrame
    leave_one_out: pd.DataFrame
    accuracy: pd.DataFrame
    prior_predictive: pd.DataFrame
    sensitivity: pd.DataFrame
    checks: pd.DataFrame
    portfolio: Portfolio
    seed: int
    groups: pd.DataFrame
    economics: pd.DataFrame | None = None
    overlap: float | None = None

    def to_frame(self) -> pd.DataFrame:
        """The lifts beside the estimates that they were made from. A holdout that is not used is left out."""
        rows = self.portfolio.rows
        estimates = rows[["naive_att", "obs_att", "obs_se"]]
        return self.lift.join([estimates, rows[["holdout_att", "holdout_se"]].where(rows["tested"], axis=0)])

    def to_arviz(self, outcome: str | None = None) -> "xarray.Dataset":
        """The draws of one outcome, for `arviz.summary` and the like."""
        return to_arviz(self.draws, outcome)

    def plot(self, outcome: str | None = None) -> "Figure":
        """A forest plot of one outcome: the first, unless named."""
        from rnnm_dagster.plots.portfolio import plot_correction

        known = self.portfolio.rows["outcome"]
        chosen = known == (known.iloc[0] if outcome is None else outcome)
        if not chosen.any():
            raise InputError(f'"{outcome}" is not one of the outcomes in this correction.')
        return plot_correction(self.to_frame()[chosen])

    def money(self, economics: pd.DataFrame | None = None, *, overlap: float | None = None) -> Money:
        """What the lifts are worth; see `value_campaigns`. Needs outcome and n_treated columns."""
        if "outcome" not in self.lift:
            raise InputError(
                'Money needs to know which outcome is which. Give campaigns an "outcome" column.'
            )
        economics = self.economics if economics is None else economics
        if economics is None:
            raise InputError("Give money() a frame with each campaign's cost, revenue and margin.")
        overlap = self.overlap if overlap is None else overlap
        return value_campaigns(
            self.portfolio, self.draws, economics, overlap=overlap, groups=self.groups, seed=self.seed
        )

    def plan(self, steps: int = 5) -> pd.DataFrame:
        """The best next holdouts; see `plan_holdouts`. The campaigns need n_treated and n_control columns."""
        if "outcome" in self.lift:
            return plan_holdouts(self.portfolio, self.draws, steps=steps)
        return plan_holdouts(self.portfolio, self.draws.assign(outcome=""), steps=steps).drop(
            columns="outcome"
        )

    def __repr__(self) -> str:
        table = self._table().to_string(**_STYLE)
        return "\n".join([self._heading(), table, *self._notes()])

    def _repr_html_(self) -> str:
        notes = "".join(f"<li>{escape(note)}</li>" for note in self._notes())
        return f"<p><b>{self._heading()}</b></p>{self._table().to_html(**_STYLE)}<ul>{notes}</ul>"

    def _heading(self) -> str:
        grades = ", ".join(
            f"{count} {grade}" for grade, count in self.lift["evidence"].value_counts().items()
        )
        return f"Lift per exposed customer, with 95% intervals ({grades})"

    def _table(self) -> pd.DataFrame:
        return self.to_frame().filter(["campaign", "outcome", "obs_att", "holdout_att", *LIFT, "evidence"])

    def _notes(self) -> list[str]:
        notes = []
        for column in ("reason", "unlike_tested"):
            for text, campaigns in self.lift.groupby(column, sort=False)["campaign"].unique().items():
                more = f" and {len(campaigns) - 3:,} more" if len(campaigns) > 3 else ""
                notes.append(f"{', '.join(map(str, campaigns[:3]))}{more}: {text}")
        for outcome in self.portfolio.trained:
            if outcome.scale.note:
                name = f"{outcome.name}: " if outcome.name else ""
                notes.append(f"{name}{outcome.scale.note} The scale is {outcome.scale.name}.")
        for check in self.checks.to_dict("records"):
            if not check["passed"]:
                notes.append(
                    f"{check['outcome']}: {check['verdict']}" if "outcome" in check else check["verdict"]
                )
        return notes[:SHOWN_ROWS]


def correct_summaries(
    campaigns: pd.DataFrame,
    *,
    attributes: Sequence[str] = (),
    scale: str = "relative",
    priors: Mapping[str, float] | None = None,
    seed: int = 0,
    correlations: pd.DataFrame | None = None,
) -> Correction:
    """`correct_bias` for a frame of summaries. `correlations` are those of `prepare_portfolio`."""
    portfolio = prepare_portfolio(
        campaigns, attributes=attributes, scale=scale, priors=priors, correlations=correlations
    )
    if portfolio.rows.empty:
        raise InputError("campaigns has no rows. Give it a row per campaign.")
    posterior = fit_posterior(portfolio, seed=seed)
    validation = validate_correction(portfolio)
    frames = {
        "lift": corrected_lift(portfolio, posterior.draws),
        "discrepancy": discrepancy_table(portfolio),
        **vars(posterior),
        **vars(validation),
        "checks": stack([convergence_checks(posterior.diagnostics), validation.checks], CHECKS),
    }
    if "outcome" not in campaigns:
        frames = {name: frame.drop(columns="outcome") for name, frame in frames.items()}
    names = list(dict.fromkeys([attributes] if isinstance(attributes, str) else attributes))
    by_campaign = portfolio.rows["campaign"].to_numpy()
    groups = groups_of(
        campaigns[names].groupby(by_campaign).first(), portfolio.rows["date"].groupby(by_campaign).first()
    )
    return Correction(**frames, portfolio=portfolio, seed=seed, groups=groups)
