"""Which campaigns should get the next holdouts, how large, what they would teach and what they would cost."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rnnm_dagster.calibration.frames import Floats, refuse, stack
from rnnm_dagster.calibration.portfolio import OutcomeModel, Portfolio
from rnnm_dagster.errors import InputError

SHARES = np.array([0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3])
ENOUGH = 0.8
DETECTABLE = 2.8  # standard errors, for 80% power at the 5% level
COLUMNS = [
    *("outcome", "rank", "campaign", "holdout_share", "holdout_size", "holdout_se"),
    *("narrowing", "cumulative_narrowing", "total_sd_before", "total_sd_after", "forgone", "calibrated"),
]


def plan_holdouts(portfolio: Portfolio, *, steps: int = 5) -> pd.DataFrame:
    """For each outcome the best next holdouts, in order, each assuming that those before it are run.

    The portfolio needs n_treated and n_control; with outcome_sd (the standard deviation between customers)
    the sizes are sharper. Candidates are the campaigns that are neither tested nor withheld.

    rank, campaign: 1 is the one to run first.
    holdout_share, holdout_size: of an audience as large as the last; the smallest share, up to 30%, that
        teaches 80% of what 30% would and can tell the matched lift from zero.
    holdout_se: the standard error to expect from it.
    narrowing: the share by which it narrows the campaigns' intervals for their incremental outcome, taken
        together as a root sum of squares. cumulative_narrowing: with the earlier ranks.
    total_sd_before, total_sd_after: the standard deviation of those campaigns' incremental total.
    forgone: how much of the outcome (conversions, revenue) is lost by withholding, at today's lift.
    calibrated: False with no holdouts yet, when these figures rest on the priors and the matched lift.
    """
    if steps < 1:
        raise InputError(f"steps is {steps}, but must be 1 or more.")
    return stack((pd.DataFrame(_plan(outcome, steps)) for outcome in portfolio.outcomes), COLUMNS)


def _plan(outcome: OutcomeModel, steps: int) -> Iterator[dict[str, object]]:
    """Greedy linear-Bayes design. It leaves out what a holdout teaches about the spread, so it errs low."""
    rows, model = outcome.rows, outcome.model
    counted = (rows["n_treated"] > 0) & (rows["n_control"] > 0)
    refuse(rows, ~counted, "n_treated and n_control must be above zero to plan a holdout.")
    exposed, audience = rows["n_treated"].to_numpy(), (rows["n_treated"] + rows["n_control"]).to_numpy()
    lift = outcome.scale.from_model(model.effects().mean)
    worth = exposed * outcome.scale.step(lift) * outcome.pooled
    covariance = model.effect_covariance() * np.outer(worth, worth)
    holdout_se = _expected_se(rows)
    noise = (holdout_se * exposed) ** 2
    telling = DETECTABLE * holdout_se <= rows["obs_att"].abs().to_numpy()
    candidates = ~rows["tested"].to_numpy()
    start = np.trace(covariance)

    for rank in range(1, min(steps, candidates.sum()) + 1):
        gains = (covariance**2).sum(axis=0) / (np.diag(covariance) + noise)
        best = int(np.where(candidates, gains[-1], -np.inf).argmax())
        enough = (gains[:, best] >= ENOUGH * gains[-1, best]) & telling[:, best]
        size = enough.argmax() if enough.any() else -1
        shared = covariance[best]
        after = covariance - np.outer(shared, shared) / (shared[best] + noise[size, best])
        yield {
            "outcome": outcome.name,
            "rank": rank,
            "campaign": rows["campaign"].iloc[best],
            "holdout_share": SHARES[size],
            "holdout_size": int(np.ceil(SHARES[size] * audience[best])),
            "holdout_se": holdout_se[size, best],
            "narrowing": 1 - np.sqrt(np.trace(after) / np.trace(covariance)),
            "cumulative_narrowing": 1 - np.sqrt(np.trace(after) / start),
            "total_sd_before": np.sqrt(covariance.sum()),
            "total_sd_after": np.sqrt(after.sum()),
            "forgone": SHARES[size] * exposed[best] * max(lift[best], 0.0),
            "calibrated": outcome.informed,
        }
        covariance, candidates[best] = after, False


def _expected_se(rows: pd.DataFrame) -> Floats:
    """(shares, campaigns): the standard error of intent-to-treat over the exposure rate."""
    exposed, unexposed = rows["n_treated"].to_numpy(), rows["n_control"].to_numpy()
    # No weighting of the controls is more precise than an even one, so this bounds the deviation from above.
    implied = rows["obs_se"] / np.sqrt(1 / exposed + 1 / unexposed)
    sd = rows["outcome_sd"].where(rows["outcome_sd"] > 0, implied).to_numpy()
    return sd / exposed * np.sqrt((exposed + unexposed) / (SHARES * (1 - SHARES))[:, None])
