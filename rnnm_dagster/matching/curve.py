"""The matched contrast beyond its window: week by week, and in exposure to the sends that followed."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..customers import FollowUp
from .adjustment import influence
from .methods.method import Study
from .precision import FEWEST_CUSTOMERS, LEAST_EXPOSURE_GAP
from .variance import effective_size, signed_shares, uncertainty

# Later weeks are known only for the earlier sends. Below this share, the curve is about other customers.
_LEAST_SHARE = 0.5
# A smaller gap moves no lift, and would restate one whenever the other campaign changed.
_LEAST_GAP = 0.005


def lift_curve(
    study: Study, follow_up: FollowUp, outcome: int, weights: NDArray, matched: Mapping[str, float]
) -> Iterator[dict[str, Any]]:
    """The cumulative lift at each of the follow-up's days. `weights` are by customer, and `matched` is the
    estimate for the window itself: att, se, ci_low and ci_high.
    """
    sample, n_control = study.sample, study.sample.n_control
    rows, predicted = sample.rows[outcome, : sample.size], study.scores.untreated
    level = np.zeros(sample.size) if predicted is None else predicted[outcome, : sample.size]
    for day, column in follow_up.outcomes[sample.outcomes[outcome]].items():
        values = column.to_numpy(float)[rows]
        used = weights[rows] * ~np.isnan(values)
        treated = used[n_control:].sum()
        if treated < _LEAST_SHARE * weights[rows[n_control:]].sum() or not used[:n_control].any():
            return
        shares, values = signed_shares(used, n_control), np.nan_to_num(values)
        gap = shares @ follow_up.exposure[day].to_numpy()[rows] if day in follow_up.exposure else 1.0
        if gap < LEAST_EXPOSURE_GAP or effective_size(used[:n_control]) < FEWEST_CUSTOMERS:
            return
        point = {"day": int(str(day)), "week": int(str(day)) / 7, "n_treated": round(treated)}
        if point["day"] == follow_up.window_days:
            yield point | dict(matched)
            continue
        residuals = values - _slope(level[:n_control], values[:n_control], used[:n_control]) * level
        clusters = None if sample.clusters is None else sample.clusters[: sample.size]
        rate = float(np.mean(values != 0))
        spread = uncertainty(residuals, influence(study, used), n_control, clusters=clusters, event_rate=rate)
        att, margin = shares @ residuals / gap, spread.margin / gap
        yield point | {"att": att, "se": spread.se / gap, "ci_low": att - margin, "ci_high": att + margin}


def later_sends(study: Study, follow_up: FollowUp, outcome: int, weights: NDArray) -> pd.DataFrame:
    """For each other campaign, how much of its effect the matched estimate holds.

    gap: if that effect builds up evenly over its window. early_gap: if it all comes at once.
    """
    sample, sends = study.sample, follow_up.later
    shares = sample.in_customer_order(
        outcome, signed_shares(weights[sample.rows[outcome, : sample.size]], sample.n_control)
    )
    own = sample.exposure_gap(outcome, weights[sample.rows[outcome, : sample.size]])
    signed = shares[sends["row"]] / own
    gaps = pd.DataFrame({"other": sends["campaign"], "gap": signed * sends["share"], "early_gap": signed})
    gaps = gaps.groupby("other", observed=True, as_index=False).sum().astype({"other": str})
    return gaps[gaps[["gap", "early_gap"]].abs().max(axis=1) >= _LEAST_GAP]


def _slope(level: NDArray, values: NDArray, weights: NDArray) -> float:
    """The outcome model is for the window, and this scales it to another span."""
    centred = level - np.average(level, weights=weights)
    spread = weights @ centred**2
    return max(float(weights @ (centred * values) / spread), 0.0) if np.ptp(level) and spread > 0 else 0.0
