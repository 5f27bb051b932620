"""Hints of what matching cannot mend: confounders that are not among the covariates."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..checks import Check
from .design import Design
from .learners.missed import Missed
from .methods.method import Study
from .sample import Sample
from .threads import pieces, thread_map

_PLACEBO_Z = 3.0
_MAX_BENCHMARKS = 250
_ROWS_PER_BENCHMARK = 5
# Of the variance. This much widens an interval by a tenth.
_NOTICEABLE = 0.17


def check_placebo(study: Study, weights: NDArray) -> Check:
    """Whether the arms differ in a placebo by more than the other covariates explain.

    The lift matches on it, so this withholds nothing. It says that the other covariates were not enough.
    """
    sample, scores = study.sample, {}
    kept = np.r_[np.ones(sample.n_control, bool), weights[sample.n_control :] > 0]
    strata = np.zeros(sample.size) if sample.strata is None else sample.strata[: sample.size]
    for name, unexplained in study.scores.placebos.items():
        both = pd.DataFrame(unexplained.T[kept])
        parts = (both - both.groupby(strata[kept]).transform("mean")).to_numpy(float).prod(axis=1)
        if sample.clusters is not None:
            parts = np.bincount(sample.clusters[: sample.size][kept], parts)
        scores[name] = float(abs(parts.sum()) / (np.linalg.norm(parts) or 1))
    name = max(scores, key=scores.__getitem__)
    if scores[name] <= _PLACEBO_Z:
        verdict = f'The other covariates explain how the arms differ in "{name}", from before the campaign.'
        return Check("placebo", True, scores[name], verdict)
    verdict = (
        f'The arms differ in "{name}" by more than the other covariates explain ({scores[name]:.1f} standard '
        "errors). The lift matches on it, which is enough if the targeting read that column. If it did not, "
        "something unrecorded drove the targeting, and part of its bias remains."
    )
    return Check("placebo", False, scores[name], verdict)


def _partial_r_squared(covariance: NDArray, groups: list[NDArray], rows: int) -> tuple[NDArray, float]:
    """Of each group of variables with the last, given all others and less chance; and the variance left."""
    inverse = np.linalg.inv(covariance[:-1, :-1])
    slopes = inverse @ covariance[-1, :-1]
    left = max(float(covariance[-1, -1] - slopes @ covariance[-1, :-1]), 1e-12)

    def gain(group: NDArray) -> float:
        if len(group) == 1:
            return float(slopes[group[0]] ** 2 / inverse[group[0], group[0]])
        return float(slopes[group] @ np.linalg.solve(inverse[np.ix_(group, group)], slopes[group]))

    gains = np.array([gain(group) for group in groups])
    gains = np.maximum(gains - left * np.array([len(g) for g in groups]) / (rows - len(slopes)), 0)
    return gains / (gains + left), left


def _covariance(design: Design, features: NDArray, targets: NDArray) -> NDArray[np.float64]:
    """Of these features and then the targets (2, rows)."""

    def products(piece: slice) -> NDArray:
        block = np.vstack(
            [design.take(piece).columns(features), targets[:, piece], np.ones_like(targets[:1, piece])]
        )
        return block @ block.T

    size = len(design) * len(features)
    moments = np.sum(list(thread_map(products, pieces(0, len(design), 2048), size)), axis=0) / len(design)
    return moments[:-1, :-1] - np.outer(moments[-1, :-1], moments[-1, :-1])


def benchmark_biases(sample: Sample, outcome: int, slots: NDArray) -> pd.Series:
    """By covariate, the most that a hidden factor as strong as it could bias the effect.

    These are the bounds of Cinelli and Hazlett (2020, section 4.4) for a linear regression, with each
    covariate's features together. Of very many features, it uses those most related to targeting and outcome.
    """
    design, targets = (
        sample.design.take(slots),
        np.array([slots >= sample.n_control, sample.values[outcome, slots]]),
    )
    spreads = targets.std(axis=1)
    account = sample.encoding[: design.width]
    # A level's share targeted is made from the treatment, and would overstate its own strength.
    usable = np.flatnonzero(account["kind"] != "share")
    if not (spreads.all() and len(usable) and len(slots) >= _ROWS_PER_BENCHMARK):
        return pd.Series(dtype=float)
    targets = (targets - targets.mean(axis=1, keepdims=True)) / spreads[:, None]
    related = np.abs(design.totals(targets[0]) * design.totals(targets[1]))[usable]
    chosen = usable[
        np.argsort(-related, kind="stable")[: min(_MAX_BENCHMARKS, len(slots) // _ROWS_PER_BENCHMARK)]
    ]
    covariance = _covariance(design, chosen, targets)
    covariance += 1e-8 * np.eye(len(covariance))
    groups = account.iloc[chosen].groupby("covariate").indices
    members = [np.asarray(group) for group in groups.values()]
    of_treatment, treatment_left = _partial_r_squared(covariance[:-1, :-1], members, len(slots))
    of_outcome, outcome_left = _partial_r_squared(covariance, members, len(slots))

    r2_dz = np.minimum(of_treatment / (1 - of_treatment), 1 - 1e-6)
    r2_yz = np.minimum((1 + r2_dz) / (1 - r2_dz) * of_outcome / (1 - of_outcome), 1)
    biases = np.sqrt(r2_yz * r2_dz / (1 - r2_dz) * outcome_left / treatment_left) * spreads[1] / spreads[0]
    return pd.Series(biases, list(groups))


def check_hidden_confounding(sample: Sample, outcome: int, slots: NDArray, att: float, se: float) -> Check:
    """The figure is the robustness value. It fails if a covariate's bound takes the interval to zero."""
    if abs(att) <= 1.96 * se:
        verdict = "The effect is within chance of zero, so it takes no hidden factor to explain it."
        return Check("hidden_confounding", True, 0.0, verdict)
    f_squared = (att / se) ** 2 / sample.size if se else 1e12
    needed = float(2 / (1 + np.sqrt(1 + 4 / f_squared)))
    verdict = (
        f"To erase the effect, a hidden factor would have to explain {needed:.1%} of what is left of both "
        "targeting and the outcome."
    )
    biases = benchmark_biases(sample, outcome, slots)
    if biases.empty:
        return Check("hidden_confounding", True, needed, verdict)
    passed = bool(abs(att) - biases.max() > 1.96 * se)
    verdict += (
        f' One as strong as "{biases.idxmax()}", the strongest covariate, could account for '
        f"{min(biases.max() / abs(att), 1):.0%} of it"
    )
    ending = ". Only a holdout can rule out a stronger one." if passed else ", and leave no clear effect."
    return Check("hidden_confounding", passed, needed, verdict + ending)


def check_missed_pattern(missed: Missed, se: float) -> Check:
    """Its figure is the share of the estimate's variance that is the bias likely to be left."""
    share = (missed.left / se) ** 2 if se else 0.0
    if share <= _NOTICEABLE:
        verdict = "No intricate pattern in the covariates was found that would leave a bias worth noting."
        return Check("missed_pattern", True, share, verdict)
    verdict = (
        "An intricate pattern in the covariates drives both the targeting and the outcome. A bias of "
        f"{missed.removed:+.2g} from it was removed, and the interval is widened for the "
        f"±{missed.left:.2g} that may be left. The targeting's own score, as a covariate, would narrow it."
    )
    return Check("missed_pattern", False, share, verdict)
