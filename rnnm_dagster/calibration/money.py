"""What the lifts are worth: incremental conversions and revenue, return on spend, break-even and totals."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rnnm_dagster.calibration.frames import KEY, Floats, numbers, refuse, stack
from rnnm_dagster.calibration.lift import corrected_lift, lift_draws
from rnnm_dagster.calibration.portfolio import Portfolio
from rnnm_dagster.errors import InputError


def _ranged(*names: str) -> list[str]:
    return [name + end for name in names for end in ("", "_low", "_high")]


TRUSTED = ("experiment", "calibrated")
LIKELY = 0.9
RETURNS = _ranged(
    *("incremental_conversions", "incremental_revenue", "profit"),
    *("iroas", "cost_per_conversion", "break_even_margin"),
)
INCREMENTS = [*KEY, "evidence", "n_treated", *_ranged("incremental", "relative_lift")]
CAMPAIGNS = ["campaign", "evidence", "cost", *RETURNS, "p_break_even", "verdict"]
TOTALS = ["measure", "total", "total_low", "total_high", "p_positive", "n_campaigns", "n_left_out", "note"]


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
        verdict. An uncalibrated lift has none of those, and no break_even_margin.
    totals: a row per measure (incremental_conversions, incremental_revenue, cost, profit, iroas,
        cost_per_conversion, break_even_margin) over the n_campaigns whose lift is an experiment or
        calibrated and that have what the measure needs: total, total_low, total_high, p_positive,
        n_left_out and a note. The cost is that of the campaigns in iroas.
    """

    increments: pd.DataFrame
    campaigns: pd.DataFrame
    totals: pd.DataFrame


def value_campaigns(
    portfolio: Portfolio,
    draws: pd.DataFrame,
    economics: pd.DataFrame,
    *,
    overlap: float | None = None,
    seed: int = 0,
) -> Money:
    """Turn the lifts into money. The portfolio needs n_treated; draws is `Posterior.draws`.

    economics: a row per campaign, with any of cost, conversion and revenue (which outcomes those are),
        margin and value_per_conversion (which gives revenue where no outcome does), and provisional (it
        gets no verdict, since more of its sends are still to be measured).
    overlap: the share of exposed customers who are in more than one campaign; None if unknown.
    """
    rows = portfolio.rows
    lift = corrected_lift(portfolio, draws)
    shown = lift["evidence"] != "withheld"
    refuse(rows, shown & ~(rows["n_treated"] > 0), "n_treated must be above zero to turn a lift into money.")
    per_customer = lift_draws(portfolio, draws, lift, seed)
    quantiles = _quantiles(per_customer)
    treated_mean = rows[["treated_mean"]].where(rows[["treated_mean"]] > 0).to_numpy()
    relative = _ratio(quantiles, treated_mean - quantiles)
    increments = lift[[*KEY, "evidence"]].assign(n_treated=rows["n_treated"])
    increments[_ranged("relative_lift")] = np.where(np.isinf(relative), np.nan, relative)
    increments[_ranged("incremental")] = quantiles * rows[["n_treated"]].to_numpy()
    incremental = per_customer * rows["n_treated"].to_numpy()

    terms = _read_economics(economics, rows)
    conversions, conversion_grade = _pick(incremental, lift, terms, "conversion")
    revenue, revenue_grade = _pick(incremental, lift, terms, "revenue")
    valued = pd.isna(revenue_grade)
    revenue[:, valued] = (conversions * terms["value_per_conversion"].to_numpy())[:, valued]
    revenue_grade[valued] = conversion_grade[valued]
    cost, margin = terms["cost"].to_numpy(), terms["margin"].to_numpy()
    sure_conversions = np.where(pd.Series(conversion_grade).isin(TRUSTED), conversions, np.nan)
    sure_revenue = np.where(pd.Series(revenue_grade).isin(TRUSTED), revenue, np.nan)
    profit = sure_revenue * margin - cost

    table = terms[["campaign", "cost"]].assign(evidence=revenue_grade)
    figures = [conversions, revenue, profit, _ratio(revenue, cost), _ratio(cost, conversions)]
    figures.append(_ratio(cost, sure_revenue))
    table[RETURNS] = np.hstack([_quantiles(values) for values in figures])
    table["p_break_even"] = np.where(np.isnan(profit[0]), np.nan, (profit > 0).mean(axis=0))
    table.loc[terms["provisional"], "p_break_even"] = np.nan
    judged = table[["profit_low", "profit_high", "p_break_even"]].to_numpy()
    table["verdict"] = pd.Series([verdict_of(*row) for row in judged], dtype=object)
    totals = _totals(sure_conversions, sure_revenue, profit, cost, overlap)
    return Money(increments[INCREMENTS], table[CAMPAIGNS], totals)


def _read_economics(economics: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    if "campaign" not in economics:
        raise InputError('economics has no column "campaign". Give it a row per campaign.')
    given = economics.reset_index(drop=True)
    refuse(given, given["campaign"].duplicated(), "it is a duplicate in economics. Keep one row.")
    refuse(
        given, ~given["campaign"].isin(rows["campaign"]), "it is in economics but unknown. Check its name."
    )
    terms = given.reindex(columns=["campaign", "conversion", "revenue"])
    terms["provisional"] = given.reindex(columns=["provisional"])["provisional"].isin([True])
    for column in ("cost", "margin", "value_per_conversion"):
        terms[column] = numbers(given, column)
        refuse(given, terms[column] < 0, f"{column} must not be negative.")
    refuse(given, terms["margin"] > 1, "margin is the share of revenue that is profit, so at most 1.")
    for column in ("conversion", "revenue"):
        unknown = terms[column].notna() & ~pd.MultiIndex.from_frame(terms[["campaign", column]]).isin(
            list(rows[KEY].itertuples(index=False))
        )
        refuse(given, unknown, f"{column} must name one of the campaign's outcomes.")
    return terms


def _pick(values: Floats, lift: pd.DataFrame, terms: pd.DataFrame, role: str) -> tuple[Floats, np.ndarray]:
    """Each campaign's draws and evidence for the outcome that plays this role; empty where none does."""
    position = {key: row for row, key in enumerate(lift[KEY].itertuples(index=False, name=None))}
    found = np.array([position.get(key, -1) for key in zip(terms["campaign"], terms[role], strict=True)], int)
    return np.where(found >= 0, values[:, found], np.nan), np.array([*lift["evidence"], None])[found]


def _ratio(top: Floats, bottom: Floats) -> Floats:
    """Infinite where the divisor is not positive, which keeps the draws in order."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where((bottom <= 0) & ~np.isnan(top), np.inf, top / bottom)


def _quantiles(values: Floats) -> Floats:
    """(columns, 3): the median and the 95% interval, with NaN for the unbounded."""
    ranks = (np.array([0.5, 0.025, 0.975]) * len(values)).astype(int)
    found = np.sort(values.T, axis=1)[:, ranks]
    return np.where(np.isfinite(found), found, np.nan)


def verdict_of(low: float, high: float, chance: float) -> str | None:
    """The firm verdicts are read from the published interval, so that the two cannot disagree."""
    if np.isnan(chance):
        return None
    if low > 0 or high < 0:
        return "paid off" if low > 0 else "lost money"
    if max(chance, 1 - chance) >= LIKELY:
        return "likely paid off" if chance > 0.5 else "likely lost money"
    return "too close to call"


def _totals(
    conversions: Floats, revenue: Floats, profit: Floats, cost: Floats, overlap: float | None
) -> pd.DataFrame:
    """Sums within each draw, so that the bias which campaigns share does not average out."""
    spend = np.broadcast_to(cost, profit.shape)
    measures = {
        "incremental_conversions": (conversions, None),
        "incremental_revenue": (revenue, None),
        "cost": (np.where(np.isnan(revenue), np.nan, spend), None),
        "profit": (profit, None),
        "iroas": (revenue, spend),
        "cost_per_conversion": (spend, conversions),
        "break_even_margin": (spend, revenue),
    }
    rows = []
    for measure, (top, bottom) in measures.items():
        counted = ~np.isnan(top[0] if bottom is None else top[0] + bottom[0])
        if not counted.any():
            continue
        total = top[:, counted].sum(axis=1)
        if bottom is not None:
            total = _ratio(total, bottom[:, counted].sum(axis=1))
        chance = (total > 0).mean() if bottom is None and measure != "cost" else np.nan
        note = _overlap_note(overlap) if counted.sum() > 1 else None
        rows.append([measure, *_quantiles(total[:, None])[0], chance, counted.sum(), (~counted).sum(), note])
    return stack([pd.DataFrame(rows, columns=TOTALS)], TOTALS)


def _overlap_note(overlap: float | None) -> str | None:
    caveat = "the total may count a purchase more than once, and its interval may be too narrow."
    if overlap is None:
        return f"Whether audiences overlap is unknown. If they do, {caveat}"
    if overlap == 0:
        return None
    share = f"{overlap:.0%}" if overlap >= 0.01 else "under 1%"
    return f"Audiences overlap: {share} of exposed customers are in several campaigns, so {caveat}"
