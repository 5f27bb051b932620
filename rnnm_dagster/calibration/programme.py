"""What a global control group says of each campaign, and of all marketing together.

In each period, att = Σ over campaigns of gap × effect + noise. `logs.programme` measures att and the gaps.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from rnnm_dagster.calibration.evidence import Contrasts
from rnnm_dagster.calibration.frames import Floats
from rnnm_dagster.calibration.lift import corrected_lift, lift_draws
from rnnm_dagster.calibration.portfolio import Portfolio
from rnnm_dagster.terms import Z95

# Standard deviations, as shares of a campaign's effect: of the part that comes at once and not evenly, and
# of what is added or paid back in each of the next two windows.
_AT_ONCE, _AFTER, _LATER = 0.5, 0.3, 0.2
# Effects on whether anybody bought add up only roughly, and less so over other spans than their window.
_NOT_ADDITIVE, _PER_LOG_LENGTH = 0.1, 0.5
# A campaign with no lift is taken to move the outcome by about this share of its usual level.
_UNKNOWN_EFFECT = 0.5
# The share of each of these doubts that campaigns have in common.
_SHARED = 0.3
_AGREE_Z = 2.576


class Programme:
    """One outcome's comparison. Matrices are (periods, campaigns in `names`)."""

    def __init__(self, measured: Mapping[str, Any]) -> None:
        self.periods, self.binary = pd.DataFrame(measured["periods"]), measured["binary"]
        self.att, self.covariance = self.periods["att"].to_numpy(), np.array(measured["covariance"])
        self.days = (self.periods["until"] - self.periods["since"]).to_numpy() / 86_400
        self.names, self.windows = pd.Index(measured["windows"]), np.array([*measured["windows"].values()])
        cells, self.gaps = measured["gaps"], {}
        places = np.array(cells["period"], int), self.names.get_indexer(cells["campaign"])
        for kind in ("gap", "early", "after", "later"):
            self.gaps[kind] = np.zeros((len(self.att), len(self.names)))
            self.gaps[kind][places] = cells[kind]

    def gaps_of(self, campaigns: pd.Series) -> Floats:
        """Zero for a campaign that is not in the logs."""
        places = self.names.get_indexer(campaigns)
        return self.gaps["gap"][:, places] * (places >= 0)

    def doubts(self, campaigns: pd.Series, sizes: Floats, *, lasting: bool = True) -> Floats:
        """The covariance of what att holds beside sampling noise and gap × effect for these campaigns.

        sizes: about how large their effects are. lasting: allow for effects after the window.
        """
        size = pd.Series(sizes, campaigns).reindex(self.names).to_numpy()
        unknown, level = np.isnan(size), self.periods["mean"].abs()
        usual = level.mean() if self.binary else level.sum() / self.days.sum() * self.windows
        typical = 0 if unknown.all() else np.sqrt(np.mean(size[~unknown] ** 2))
        size = np.where(unknown, np.maximum(_UNKNOWN_EFFECT * usual, typical), size)
        gap = self.gaps["gap"]
        parts = [gap * unknown, _AT_ONCE * (self.gaps["early"] - gap)]
        if lasting:
            parts += [_AFTER * self.gaps["after"], _LATER * self.gaps["later"]]
        if self.binary:
            parts += [_NOT_ADDITIVE * gap, _PER_LOG_LENGTH * np.log(self.days[:, None] / self.windows) * gap]
        own, together = np.hstack([part * size for part in parts]), np.array([part @ size for part in parts])
        return (1 - _SHARED) * own @ own.T + _SHARED * together.T @ together


def control_group_contrasts(
    measured: Mapping[str, Mapping[str, Any]], modelled: pd.DataFrame, others: pd.DataFrame
) -> Contrasts | None:
    """With the measurements by outcome, this is the `contrasts` of `prepare_portfolio`."""
    if (outcome := modelled["outcome"].iloc[0]) not in measured:
        return None
    programme, alone = Programme(measured[outcome]), others[others["tested"]]
    # A period in which nobody did anything has no measured error.
    used, gaps = np.diag(programme.covariance) > 0, programme.gaps_of(modelled["campaign"])
    if not gaps[used].any():
        return None
    theirs = programme.gaps_of(alone["campaign"])
    sizes = np.r_[
        np.hypot(modelled["obs_att"], modelled["obs_se"]), np.hypot(alone["holdout_att"], alone["holdout_se"])
    ]
    covariance = (
        programme.covariance
        + (theirs * alone["holdout_se"].to_numpy() ** 2) @ theirs.T
        + programme.doubts(pd.concat([modelled["campaign"], alone["campaign"]]), sizes)
    )
    att = programme.att - theirs @ alone["holdout_att"].to_numpy()
    return Contrasts(gaps[used], att[used], covariance[np.ix_(used, used)])


def programme_table(
    measured: Mapping[str, Mapping[str, Any]], portfolio: Portfolio, draws: pd.DataFrame, seed: int
) -> pd.DataFrame:
    """`programme_lift` for every outcome, from `Posterior.draws`."""
    lifts, parts = corrected_lift(portfolio, draws), []
    samples = lift_draws(portfolio, draws, lifts, seed)
    for outcome, own in measured.items():
        known = ((lifts["outcome"] == outcome) & lifts["lift"].notna()).to_numpy()
        parts.append(programme_lift(own, lifts[known], samples[:, known]).assign(outcome=outcome))
    return pd.concat(parts, ignore_index=True)


def programme_lift(measured: Mapping[str, Any], lifts: pd.DataFrame, draws: Floats) -> pd.DataFrame:
    """One outcome's rows of the table of this name.

    lifts: its campaigns that have a lift, with campaign and evidence. draws: (samples, those campaigns).
    """
    programme, rows = Programme(measured), []
    periods, gaps = programme.periods, programme.gaps_of(lifts["campaign"])
    # Lifts that are paid back after their windows do overstate the total, which is worth a warning.
    sizes = np.sqrt(np.mean(draws**2, axis=0))
    noise = programme.covariance + programme.doubts(lifts["campaign"], sizes, lasting=False)
    since, until = (pd.to_datetime(periods[edge], unit="s") for edge in ("since", "until"))
    quarters = since.dt.to_period("Q").astype(str)
    # A lift that was fitted to these very contrasts is no further from them for being uncertain.
    independent = (lifts["evidence"] != "calibrated").to_numpy()
    missing = ~programme.names.isin(lifts["campaign"]) & (programme.names != "")
    for quarter in [*quarters.unique(), "all"]:
        inside = ((quarters == quarter) | (quarter == "all")).to_numpy()
        customers = inside * periods["customers"].to_numpy(float)
        row = {
            "quarter": quarter,
            "starts_at": since[inside].min(),
            "ends_at": until[inside].max(),
            "days": round(programme.days[inside].sum()),
            "n_members": periods["members"][inside].max(),
            "n_customers": periods["customers"][inside].max(),
            "n_left_out": int(programme.gaps["gap"][inside][:, missing].any(axis=0).sum()),
        }
        for name, weights in (("lift", inside * 1.0), ("total", customers)):
            value, margin = weights @ programme.att, Z95 * np.sqrt(weights @ programme.covariance @ weights)
            row |= {name: value, f"{name}_low": value - margin, f"{name}_high": value + margin}
        sends = customers @ gaps
        totals = draws @ sends
        low, high = np.quantile(totals, [0.025, 0.975])
        error = np.sqrt(customers @ noise @ customers + np.var(draws @ (sends * independent)))
        agrees = bool(abs(totals.mean() - row["total"]) <= _AGREE_Z * error)
        rows.append(
            row
            | {
                "campaigns_total": totals.mean(),
                "campaigns_low": low,
                "campaigns_high": high,
                "agrees": agrees,
            }
        )
    return pd.DataFrame(rows)
