"""Which campaigns should get the next holdouts, why, how large, and what they would teach and cost."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnnm_dagster.calibration.forecast import Forecast
from rnnm_dagster.calibration.frames import stack
from rnnm_dagster.calibration.holdout_sizes import SHARES, Sizes, holdout_sizes
from rnnm_dagster.calibration.portfolio import OutcomeModel, Portfolio
from rnnm_dagster.calibration.similarity import unlike_tested
from rnnm_dagster.errors import InputError

ENOUGH = 0.8
# A holdout that removes this share of the portfolio's variance is of use, however vague its own lift.
USEFUL = 0.1
USUAL_SHARE = int(np.searchsorted(SHARES, 0.1))
COLUMNS = [
    *("outcome", "rank", "campaign", "holdout_share", "holdout_size", "holdout_se"),
    *("narrowing", "cumulative_narrowing", "total_sd_before", "total_sd_after", "forgone", "calibrated"),
    *("purpose", "too_small", "reason"),
]
REASONS = {
    "first holdout": "The first holdout makes verdicts possible. Ranges will widen to include the bias.",
    "untested kind": "It is unlike every tested campaign, so its kind gets no verdict until one is tested.",
    "withheld": "It has no lift today, and a holdout measures one without matching.",
    "stands alone": "Matching drops some of its customers, so a holdout measures it but corrects no others.",
    "narrowing": "Of the campaigns left, it teaches the most about the others and itself.",
}
Row = dict[str, object]


def plan_holdouts(portfolio: Portfolio, draws: pd.DataFrame, *, steps: int = 5) -> pd.DataFrame:
    """For each outcome the best next holdouts, in order, each assuming that those before it are run.

    draws: `Posterior.draws`. The portfolio needs n_treated and n_control; with outcome_sd (the standard
    deviation between customers) the sizes are sharper. Any campaign with no sound experiment may be named.

    rank, campaign: 1 is the one to run first.
    holdout_share, holdout_size: of an audience as large as the last; the smallest share that teaches 80% of
        what the largest would and can find the lift. The largest is 30%, or `largest_holdout_share`.
    holdout_se: the standard error to expect from it.
    narrowing: the share by which it should narrow the campaigns' intervals for their incremental outcome,
        as a root sum of squares. cumulative_narrowing: with the earlier ranks.
    total_sd_before, total_sd_after: the standard deviation of those campaigns' incremental total.
    forgone: how much of the outcome (conversions, revenue) is lost by withholding, at today's lift if any.
    calibrated: False with no holdouts yet, when the narrowing and the total's deviations are empty.
    purpose: `first holdout`, `untested kind`, `withheld`, `stands alone` or `narrowing`.
    too_small: one holdout of this audience cannot find the lift. reason: all this in plain words.
    """
    if steps < 1:
        raise InputError(f"steps is {steps}, but must be 1 or more.")
    models = {outcome.name: outcome for outcome in portfolio.outcomes}
    plans = []
    for name in sorted(portfolio.rows["outcome"].unique(), key=str):
        rows, model = portfolio.rows[portfolio.rows["outcome"] == name], models.get(name)
        shared = list(islice(_for_all(model, rows.loc[model.rows.index], draws), steps)) if model else []
        plan = pd.DataFrame(_merged(shared, list(islice(_for_itself(rows), steps)))[:steps])
        plan = plan.reindex(columns=COLUMNS).assign(
            outcome=name, rank=np.arange(len(plan)) + 1, calibrated=bool(model and model.informed)
        )
        if shared:
            # A holdout that stands alone leaves the others' intervals as they are.
            before = plan["total_sd_before"].fillna(plan["total_sd_after"].ffill()).bfill()
            plan = plan.assign(total_sd_before=before, total_sd_after=plan["total_sd_after"].fillna(before))
            promised = ["narrowing", "cumulative_narrowing"]
            plan["cumulative_narrowing"] = plan["cumulative_narrowing"].ffill()
            plan[promised] = plan[promised].fillna(0).where(before.notna(), axis=0)
        plans.append(plan)
    return stack(plans, COLUMNS)


def _merged(shared: list[Row], alone: list[Row]) -> list[Row]:
    """The two kinds take turns, each in its own order, and tests that cannot work come last."""
    turns = [
        (all(later["too_small"] for later in rows[turn:]), turn, kind, row)
        for kind, rows in enumerate((shared, alone))
        for turn, row in enumerate(rows)
    ]
    return [turn[-1] for turn in sorted(turns, key=lambda turn: turn[:-1])]


def _for_all(outcome: OutcomeModel, rows: pd.DataFrame, draws: pd.DataFrame) -> Iterator[Row]:
    """Holdouts that train the bias model, chosen greedily."""
    sizes, left = holdout_sizes(rows), (~rows["tested"] & ~(rows["n_dropped"] > 0)).to_numpy(copy=True)
    if not left.any():
        return
    forecast, trains = Forecast(outcome, draws, sizes.covariance), outcome.evidence.trains.copy()
    start = before = forecast.uncertainty()
    while left.any():
        gains = forecast.gains(sizes.se)
        most = sizes.at_largest(gains)
        too_small = sizes.too_small & ~(forecast.published & (most >= USEFUL))
        first = not (outcome.informed or trains.any())
        unlike = np.full(len(rows), None) if first else _unlike(outcome, trains)
        best = max(
            map(int, np.flatnonzero(left)), key=lambda one: (not too_small[one], bool(unlike[one]), most[one])
        )
        # Where no share can find its own lift, only what it teaches of the others counts.
        telling = sizes.telling[:, best] | (sizes.too_small[best] and not too_small[best])
        size = sizes.smallest(best, telling & (gains[:, best] >= ENOUGH * most[best]))
        purpose = "first holdout" if first else "untested kind" if unlike[best] else "narrowing"
        lift = forecast.lift[best] if forecast.published else rows["obs_att"].iloc[best]
        row = _row(rows, sizes, best, size, purpose, too_small[best], unlike[best])
        row["forgone"] = SHARES[size] * sizes.exposed[best] * max(lift, 0.0)
        forecast.run(best, sizes.se[size, best])
        after = forecast.uncertainty()
        if forecast.published:
            row |= {
                "narrowing": 1 - after[0] / before[0],
                "cumulative_narrowing": 1 - after[0] / start[0],
                "total_sd_before": before[1],
                "total_sd_after": after[1],
            }
        yield row
        before, left[best], trains[best] = after, False, True


def _unlike(outcome: OutcomeModel, trains: NDArray[np.bool_]) -> NDArray[np.object_]:
    """`unlike_tested`, once these have been tested."""
    model = replace(outcome.model, evidence=replace(outcome.evidence, trains=trains))
    return unlike_tested(replace(outcome, model=model))


def _for_itself(rows: pd.DataFrame) -> Iterator[Row]:
    """Holdouts that measure only their own campaign, the largest first."""
    alone = ~rows["tested"] & (~rows["modelled"] | (rows["n_dropped"] > 0)) & (rows["n_treated"] > 0)
    rows = rows[alone].sort_values("campaign", key=lambda names: names.astype(str))
    sizes = holdout_sizes(rows)
    for one in np.lexsort([-sizes.exposed, sizes.too_small]):
        known = np.isfinite(sizes.se[0, one] * sizes.sought[one])
        size = sizes.smallest(one, sizes.telling[:, one]) if known else min(USUAL_SHARE, sizes.largest[one])
        modelled = rows["modelled"].iloc[one]
        remark = None if known else "Nothing says yet how noisy it is, so the share is a usual one."
        row = _row(
            rows, sizes, one, size, "stands alone" if modelled else "withheld", sizes.too_small[one], remark
        )
        lift = max(rows["obs_att"].iloc[one], 0.0) if modelled else np.nan
        yield row | {"forgone": SHARES[size] * sizes.exposed[one] * lift}


def _row(
    rows: pd.DataFrame, sizes: Sizes, one: int, size: int, purpose: str, too_small: bool, remark: str | None
) -> Row:
    reasons = [REASONS[purpose], remark]
    if rows["holdout_fault"].iloc[one]:
        reasons.append("Its last experiment could not be used, so first fix the cause.")
    if size == sizes.largest[one] < len(SHARES) - 1:
        reasons.append("A larger holdout could leave too few customers to pass matching's checks.")
    if too_small:
        needed = float(f"{sizes.needed(one):.2g}")
        reasons = [
            f"Its {sizes.drawn_from[one]:,.0f} customers are too few for one test to find its lift, "
            f"which takes about {needed:,.0f}.",
            *reasons[purpose == "narrowing" :],
        ]
    return {
        "campaign": rows["campaign"].iloc[one],
        "holdout_share": SHARES[size],
        "holdout_size": int(np.ceil(SHARES[size] * sizes.drawn_from[one])),
        "holdout_se": sizes.se[size, one],
        "purpose": purpose,
        "too_small": bool(too_small),
        "reason": " ".join(filter(None, reasons)),
    }
