"""What the lifts are worth: incremental conversions and revenue, return on spend, break-even and totals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rnnm_dagster.calibration.figures import median_and_interval, ratio
from rnnm_dagster.calibration.frames import Floats, numbers, refuse
from rnnm_dagster.calibration.groups import GROUPS
from rnnm_dagster.calibration.lift import corrected_lift, lift_draws
from rnnm_dagster.calibration.portfolio import Portfolio
from rnnm_dagster.calibration.totals import Ledger
from rnnm_dagster.errors import InputError
from rnnm_dagster.terms import KEY, TRUSTED


def _ranged(*names: str) -> list[str]:
    return [name + end for name in names for end in ("", "_low", "_high")]


LIKELY = 0.9
RETURNS = _ranged(
    *("incremental_conversions", "incremental_revenue", "profit"),
    *("iroas", "cost_per_conversion", "break_even_margin"),
)
INCREMENTS = [*KEY, "evidence", "n_treated", *_ranged("incremental", "relative_lift")]
CAMPAIGNS = ["campaign", "evidence", "cost", *RETURNS, "p_break_even", "verdict", "no_verdict", "left_out"]
_FLAGS = ["provisional", "pulled_forward", "from_logs", "per_send", "stale"]


@dataclass(frozen=True)
class Money:
    """Every figure X is a median of the draws, with X_low and X_high for 95%. An empty bound is unbounded.

    increments: per campaign and outcome: evidence, n_treated, incremental (lift × n_treated) and
        relative_lift (over what the exposed would have done anyway).
    campaigns: per campaign: evidence (of the outcome that its revenue comes from), cost,
        incremental_conversions, incremental_revenue, profit (revenue × margin − cost), iroas (revenue per
        unit of cost), cost_per_conversion, break_even_margin (cost over revenue: above 1 no margin would
        do, and it is unbounded where revenue did not rise), p_break_even, and a verdict: `paid off` or
        `lost money` when the profit's interval excludes zero, `likely paid off` or `likely lost money`
        when 90% sure, else `too close to call`. With no margin there is no profit, p_break_even or
        verdict. A lift that is uncalibrated or `unlike_tested` has none of those, and no
        break_even_margin. no_verdict says why: `stale`, `unlike tested`, `pulled forward` or `provisional`.
        left_out says why the total profit does not count the campaign.
    totals: a row per measure (incremental_conversions, incremental_revenue, cost, profit, iroas,
        cost_per_conversion, break_even_margin) over the n_campaigns whose lift is an experiment or
        calibrated and that have what the measure needs: total, total_low, total_high, p_positive,
        n_left_out and a note. The cost is that of the campaigns in iroas. Campaigns that are stale or
        unlike the tested, or whose lift was pulled forward, are left out.
    group_totals: the same for each level of each dimension, which is `quarter` or an attribute.
    """

    increments: pd.DataFrame
    campaigns: pd.DataFrame
    totals: pd.DataFrame
    group_totals: pd.DataFrame


def value_campaigns(
    portfolio: Portfolio,
    draws: pd.DataFrame,
    economics: pd.DataFrame,
    *,
    overlap: float | None = None,
    groups: pd.DataFrame | None = None,
    seed: int = 0,
) -> Money:
    """Turn the lifts into money. The portfolio needs n_treated; draws is `Posterior.draws`.

    economics: a row per campaign, with any of cost, conversion and revenue (which outcomes those are),
        margin and value_per_conversion (which gives revenue where no outcome does), and these flags:
        provisional (more of its sends are still to be measured), pulled_forward (its lift fell back after
        the window), from_logs (its lift is net of other sends), per_send (its conversion is yes or no
        for each send) and stale (its terms may be out of date, so its cost is taken as unknown).
    groups: from `groups_of`.
    overlap: the share of exposed customers who are in more than one campaign; None if unknown.
    """
    rows = portfolio.rows
    lift = corrected_lift(portfolio, draws)
    shown = lift["evidence"] != "withheld"
    refuse(rows, shown & ~(rows["n_treated"] > 0), "n_treated must be above zero to turn a lift into money.")
    per_customer = lift_draws(portfolio, draws, lift, seed)
    quantiles = median_and_interval(per_customer)
    treated_mean = rows[["treated_mean"]].where(rows[["treated_mean"]] > 0).to_numpy()
    relative = ratio(quantiles, treated_mean - quantiles)
    increments = lift[[*KEY, "evidence"]].assign(n_treated=rows["n_treated"])
    increments[_ranged("relative_lift")] = np.where(np.isinf(relative), np.nan, relative)
    increments[_ranged("incremental")] = quantiles * rows[["n_treated"]].to_numpy()
    incremental = per_customer * rows["n_treated"].to_numpy()

    terms = _read_economics(economics, rows)
    conversions, conversion_grade, unlike_conversion = _pick(incremental, lift, terms, "conversion")
    revenue, revenue_grade, unlike = _pick(incremental, lift, terms, "revenue")
    valued = pd.isna(revenue_grade)
    revenue[:, valued] = (conversions * terms["value_per_conversion"].to_numpy())[:, valued]
    revenue_grade[valued], unlike[valued] = conversion_grade[valued], unlike_conversion[valued]
    cost, margin = terms["cost"].to_numpy(), terms["margin"].to_numpy()
    sure_conversions = np.where(np.isin(conversion_grade, TRUSTED) & ~unlike_conversion, conversions, np.nan)
    sure_revenue = np.where(np.isin(revenue_grade, TRUSTED) & ~unlike, revenue, np.nan)
    profit = sure_revenue * margin - cost

    table = terms[["campaign", "cost"]].assign(evidence=revenue_grade)
    figures = [conversions, revenue, profit, ratio(revenue, cost), ratio(cost, conversions)]
    figures.append(ratio(cost, sure_revenue))
    table[RETURNS] = np.hstack([median_and_interval(values) for values in figures])
    table["p_break_even"] = np.where(np.isnan(profit[0]), np.nan, (profit > 0).mean(axis=0))
    _judge(table, terms, unlike)
    table["left_out"] = _left_out(table, terms, unlike)

    sums = {"conversions": sure_conversions, "revenue": sure_revenue, "profit": profit}
    left_out = terms["pulled_forward"] | terms["stale"]
    sums = {name: np.where(left_out, np.nan, values) for name, values in sums.items()}
    costs = {"cost": cost, "cost_of_revenue": np.where(np.isnan(sums["revenue"][0]), np.nan, cost)}
    ledger = Ledger(
        sums | {name: np.broadcast_to(values, profit.shape) for name, values in costs.items()},
        terms.assign(unlike_conversion=unlike_conversion, unlike_revenue=unlike),
        overlap,
        correlated=overlap is not None and portfolio.correlations is not None,
    )
    grouped = ledger.totals_by(pd.DataFrame(columns=GROUPS) if groups is None else groups)
    return Money(increments[INCREMENTS], table[CAMPAIGNS], ledger.totals(), grouped)


def _judge(table: pd.DataFrame, terms: pd.DataFrame, unlike: np.ndarray) -> None:
    """Adds verdict and no_verdict, and empties p_break_even where there is no verdict."""
    chance = table["p_break_even"]
    reasons = {
        "stale": terms["stale"],
        "unlike tested": unlike,
        # A loss inside the window only grows when the lift falls back.
        "pulled forward": terms["pulled_forward"] & (1 - chance < LIKELY),
        "provisional": terms["provisional"] & chance.notna(),
    }
    table["no_verdict"] = _first_of(reasons)
    table["p_break_even"] = chance.mask(table["no_verdict"].notna())
    judged = table[["profit_low", "profit_high", "p_break_even"]].to_numpy()
    table["verdict"] = pd.Series([verdict_of(*row) for row in judged], dtype=object)


def _left_out(table: pd.DataFrame, terms: pd.DataFrame, unlike: np.ndarray) -> pd.Series:
    return _first_of(
        {
            "stale": terms["stale"],
            "withheld": table["evidence"] == "withheld",
            "uncalibrated": table["evidence"] == "uncalibrated",
            "unlike tested": unlike,
            "pulled forward": terms["pulled_forward"],
            "no revenue": table["incremental_revenue"].isna(),
            "no cost": terms["cost"].isna(),
            "no margin": terms["margin"].isna(),
        }
    )


def _first_of(reasons: dict[str, Any]) -> pd.Series:
    """For each campaign, the first reason that applies, or None."""
    applies = [np.asarray(mask, bool) for mask in reasons.values()]
    return pd.Series(np.select(applies, list(reasons), np.array(None)), dtype=object)


def _read_economics(economics: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    if "campaign" not in economics:
        raise InputError('economics has no column "campaign". Give it a row per campaign.')
    given = economics.reset_index(drop=True)
    refuse(given, given["campaign"].duplicated(), "it is a duplicate in economics. Keep one row.")
    refuse(
        given, ~given["campaign"].isin(rows["campaign"]), "it is in economics but unknown. Check its name."
    )
    terms = given.reindex(columns=["campaign", "conversion", "revenue"])
    terms[_FLAGS] = given.reindex(columns=_FLAGS).isin([True])
    for column in ("cost", "margin", "value_per_conversion"):
        terms[column] = numbers(given, column)
        refuse(given, terms[column] < 0, f"{column} must not be negative.")
    terms["cost"] = terms["cost"].mask(terms["stale"])
    refuse(given, terms["margin"] > 1, "margin is the share of revenue that is profit, so at most 1.")
    for column in ("conversion", "revenue"):
        unknown = terms[column].notna() & ~pd.MultiIndex.from_frame(terms[["campaign", column]]).isin(
            list(rows[KEY].itertuples(index=False))
        )
        refuse(given, unknown, f"{column} must name one of the campaign's outcomes.")
    return terms


def _pick(
    values: Floats, lift: pd.DataFrame, terms: pd.DataFrame, role: str
) -> tuple[Floats, np.ndarray, np.ndarray]:
    """Each campaign's draws, evidence and unlikeness, for its outcome with this role if it has one."""
    position = {key: row for row, key in enumerate(lift[KEY].itertuples(index=False, name=None))}
    found = np.array([position.get(key, -1) for key in zip(terms["campaign"], terms[role], strict=True)], int)
    grades, unlike = np.array([*lift["evidence"], None]), np.array([*lift["unlike_tested"].notna(), False])
    return np.where(found >= 0, values[:, found], np.nan), grades[found], unlike[found]


def verdict_of(low: float, high: float, chance: float) -> str | None:
    """The firm verdicts are read from the published interval, so that the two cannot disagree."""
    if np.isnan(chance):
        return None
    if low > 0 or high < 0:
        return "paid off" if low > 0 else "lost money"
    if max(chance, 1 - chance) >= LIKELY:
        return "likely paid off" if chance > 0.5 else "likely lost money"
    return "too close to call"
