"""The steps from a sample to its estimates. `estimate()` runs them all, the pipeline one per asset."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..customers import FollowUp
from ..errors import InputError
from . import curve
from .adjustment import residuals
from .bundles import in_bundles, weigh_bundle
from .comparison import Match, compare, match_treated, slot_weights
from .methods.method import Study, find_method
from .options import Options
from .pairing import list_pairs, pair_up
from .pooling import pool
from .result import Estimate
from .sample import Sample
from .scores import Scores, learn_scores
from .segments import by_segment
from .summary import describe
from .threads import steady_blas, thread_count
from .tuning import SEGMENT_PROJECTIONS

WORTH_PREDICTING = 100_000  # customers
_TIMED_QUERIES = 4096
MAX_PAIRS = 50_000_000


def projection_count(options: Options) -> int:
    """Methods that are not random have one match, which is projection 0."""
    return options.projections if find_method(options).projected else 1


def segment_projections(options: Options) -> int:
    """Projections without the scores differ so much that a level needs them all."""
    count = projection_count(options)
    return min(count, SEGMENT_PROJECTIONS) if find_method(options).learned else count


def _refuse_misfit(sample: Sample, options: Options) -> None:
    if find_method(options).weights and (options.caliper or options.neighbours or sample.strata is not None):
        raise InputError(
            f'Method "{options.method}" weights the controls and does not match them, so it takes no '
            'neighbours, caliper or exact strata. Leave those out, or use the method "guided".'
        )
    if options.neighbours and options.neighbours > sample.n_control:
        raise InputError(
            f"neighbours is {options.neighbours}, but there are only {sample.n_control} controls. "
            "Ask for fewer."
        )


@steady_blas()
def fit_scores(sample: Sample, options: Options) -> Scores:
    """The propensity and, for methods that use it, each outcome's untreated prediction."""
    _refuse_misfit(sample, options)
    method = find_method(options)
    scores = learn_scores(sample, options.seed, with_outcomes=method.learned)
    return method.tune(Study(sample, scores, options)) if method.tune else scores


def match(sample: Sample, scores: Scores, options: Options, projections: Sequence[int]) -> Iterator[Match]:
    """Match in each of these projections, on all cores."""
    study = Study(sample, scores, options)
    with steady_blas():
        yield from compare(study, projections)


@steady_blas()
def summarise(
    sample: Sample, scores: Scores, options: Options, matches: Iterable[Match]
) -> dict[str, Estimate]:
    """Each outcome's median over the projections, with its uncertainty and diagnostics."""
    study = Study(sample, scores, options)
    return describe(study, pool(study, matches))


@steady_blas()
def segment_lift(sample: Sample, scores: Scores, options: Options) -> pd.DataFrame:
    """One row per outcome, segment and level."""
    return by_segment(Study(sample, scores, options), segment_projections(options))


@steady_blas()
def follow(
    sample: Sample,
    scores: Scores,
    options: Options,
    follow_up: FollowUp,
    matched: Mapping[str, Mapping[str, Any]],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The lift by week, and the gaps in later sends. `matched` has each outcome's weights and figures."""
    study, points, gaps = Study(sample, scores, options), [], []
    for name, own in matched.items():
        number = sample.outcomes.index(name)
        found = curve.lift_curve(study, follow_up, number, own["weights"], own["figures"])
        points += [point | {"outcome": name} for point in found]
        gaps.append(curve.later_sends(study, follow_up, number, own["weights"]).assign(outcome=name))
    return pd.DataFrame(points), pd.concat(gaps) if gaps else pd.DataFrame()


def baseline(sample: Sample, scores: Scores, outcome: str) -> NDArray[np.float64] | None:
    """Every customer's predicted untreated outcome, the holdout's too, where the method has one."""
    number = sample.outcomes.index(outcome)
    return None if scores.untreated is None else sample.in_customer_order(number, scores.untreated[number])


@steady_blas()
def predict_seconds(sample: Sample, scores: Scores, options: Options) -> float:
    """How long all the matching will take, from a search for some of the treated."""
    method, study, count = find_method(options), Study(sample, scores, options), projection_count(options)
    if not method.space:
        return 0.0
    started, bundled = perf_counter(), method.bundle if method.bundles(options) else None
    runs = in_bundles(range(count))
    space = bundled(study, 0, runs[0]) if bundled else method.space(study, 0, 0)
    fixed, searches = perf_counter() - started, []
    # The first search loads the kernels, the second times the tree, and the third adds the queries.
    for controls, seekers in ((2, 1), (sample.n_control, 1), (sample.n_control, _TIMED_QUERIES)):
        slots = np.r_[:controls, sample.n_control : min(sample.n_control + seekers, sample.size)]
        some, strata = space._replace(points=space.points[slots]), sample.strata
        limits = None if strata is None else strata[slots], options.caliper
        started = perf_counter()
        if bundled:
            weigh_bundle(some, runs[0], controls, *limits)
        else:
            pair_up(some, controls, slice(controls, None), *limits)
        searches.append(perf_counter() - started)
    each = (
        fixed + searches[1] + max(0.0, searches[2] - searches[1]) * sample.n_treated / (len(slots) - controls)
    )
    rounds = len(runs) if bundled else count
    return each * rounds * (len(sample.outcomes) if method.learned else 1) / thread_count()


@steady_blas()
def matched_pairs(
    sample: Sample, scores: Scores, options: Options, outcome: str, projection: int = 0
) -> pd.DataFrame:
    """Who was matched with whom in one projection, as rows of `Customers`."""
    method, number = find_method(options), sample.outcomes.index(outcome)
    if not method.space:
        raise InputError(f'Method "{options.method}" makes no pairs. Ask for the weights instead.')
    if not 0 <= projection < projection_count(options):
        raise InputError(f"There is no projection {projection}: the last is {projection_count(options) - 1}.")
    study = Study(sample, scores, options)
    space = method.space(study, number, projection)
    matched = match_treated(study, space)
    if matched.found.sum() > MAX_PAIRS:
        raise InputError(
            f"Ties make {matched.found.sum():,.0f} pairs, and the limit is {MAX_PAIRS:,}. "
            "Ask for the weights instead."
        )
    slots = pd.concat(list_pairs(space, sample.n_control, sample.strata, options.caliper))
    rows = sample.rows[number]
    pairs = pd.DataFrame(
        {
            "treated_row": rows[slots["treated"]],
            "control_row": rows[slots["control"]],
            "weight": 1 / matched.found[slots["treated"] - sample.n_control],
        }
    )
    return pairs.sort_values(["treated_row", "control_row"], ignore_index=True)


@steady_blas()
def audit_rows(
    sample: Sample, scores: Scores, options: Options, outcome: str, projection_atts: Sequence[float] | NDArray
) -> pd.DataFrame:
    """A `weight` and an `adjustment` for each row of `Customers`, which give the estimate exactly.

    The estimate is the treated's weighted mean of outcome less adjustment, less the controls', over
    the same difference in exposure where that varies. It is the median of `projection_atts`, which are
    in the order of the projections, so the middle one or two are matched again. The holdout's rows are zero.
    """
    study, number = Study(sample, scores, options), sample.outcomes.index(outcome)
    ranked, values = np.argsort(projection_atts, kind="stable"), sample.values[number, : sample.size]
    middle = ranked[(len(ranked) - 1) // 2 : len(ranked) // 2 + 1]
    weights = np.array([slot_weights(study, number, int(projection)) for projection in middle])
    adjustments = np.array([values - residuals(study, number, used) for used in weights])
    # Under a caliper the two keep different numbers of the treated, and must still count equally.
    kept = weights[:, sample.n_control :].sum(axis=1, keepdims=True)
    kept *= [[sample.exposure_gap(number, used)] for used in weights]
    weights *= kept.mean() / kept
    total = weights.sum(axis=0)
    adjustment = np.divide(
        np.sum(weights * adjustments, axis=0), total, out=adjustments.mean(axis=0), where=total > 0
    )
    columns = {"weight": total / len(middle), "adjustment": adjustment}
    return pd.DataFrame({name: sample.in_customer_order(number, each) for name, each in columns.items()})
