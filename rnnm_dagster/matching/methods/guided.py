"""The default: random projections that always hold the propensity and the predicted untreated outcome."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..bundles import BUNDLE, one_of
from ..learners.features import standardised
from ..pairing import SCORE_TIE_TOLERANCE, Space, pair_up
from ..projections import random_directions
from ..scores import Scores
from ..threads import kernel
from ..tuning import (
    ENOUGH_CONTROLS,
    FEW_CONTROLS,
    HEAVY_TAILS,
    MAX_NEIGHBOURS,
    NEARLY_ALL,
    NEIGHBOURS,
    PROPENSITY_WEIGHTS,
    RANDOM_SPREAD,
)
from ..variance import effective_size
from .method import Method, Study


def _neighbours(study: Study) -> int:
    """More where controls are plentiful, since then they cost no closeness and take out noise."""
    sample = study.sample
    if_few = min(MAX_NEIGHBOURS * FEW_CONTROLS // sample.n_control, sample.n_control // MAX_NEIGHBOURS)
    wanted = max(NEIGHBOURS, if_few, round(4 * sample.n_control / sample.n_treated))
    return study.options.neighbours or max(1, min(wanted, MAX_NEIGHBOURS, sample.n_control // 8))


def _points(study: Study, outcome: int, directions: NDArray, k: int) -> Space:
    """The two scores, and then an axis for each of the `directions`, of which a space has `k`."""
    design, scores = study.sample.study, study.scores
    assert scores.untreated is not None
    points = np.empty((len(design), 2 + directions.shape[1]), np.float32)
    points[:, 0] = standardised(scores.targeting) * scores.propensity_weight[outcome]
    predicted, local = scores.untreated[outcome, : len(design)], scores.local[outcome]
    # A few customers' mean is noisy. Subtracted, its noise averages out; matched on, it leaves a bias.
    points[:, 1] = standardised(predicted if local is None else predicted - local)
    projected, spread = design.project(directions.astype(np.float32)), np.float32(RANDOM_SPREAD / k**0.5)
    if design.kurtosis() > HEAVY_TAILS:
        np.multiply(projected, spread, out=points[:, 2:])
    else:
        _bound(projected, spread, points)
    return Space(points, _neighbours(study), SCORE_TIE_TOLERANCE)


@kernel
def _bound(projected: NDArray, reach: float, points: NDArray) -> None:
    """Draw in the ends of each axis, where customers are sparse and the search would have to look far."""
    for row in range(len(points)):
        values, out = projected[row], points[row, 2:]
        for axis in range(len(values)):
            out[axis] = reach * values[axis] / np.sqrt(np.float32(1) + values[axis] * values[axis])


def _bundle(study: Study, outcome: int, projections: Sequence[int]) -> Space:
    width, options = study.sample.design.width, study.options
    directions = np.zeros((width, BUNDLE))
    for projection in projections:
        directions[:, projection % BUNDLE] = random_directions(width, 1, projection, options)[:, 0]
    return _points(study, outcome, directions, 1)


def _space(study: Study, outcome: int, projection: int) -> Space:
    if GUIDED.bundles(study.options):
        # Taken from its bundle, so that it is rounded alike.
        return one_of(_bundle(study, outcome, [projection]), projection % BUNDLE)
    width, k = study.sample.design.width, study.options.k or 1
    return _points(study, outcome, random_directions(width, k, projection, study.options), k)


def _propensity_weight(study: Study, outcome: int) -> float:
    """The propensity's weight: the highest, unless it piles matches on a few controls and less would not.

    This looks at no estimate. Its threshold is a fixed number of controls, so a large campaign always keeps
    the protection of both scores, and a small one with poor overlap leans on the outcome model.
    """
    sample, sizes = study.sample, {}
    for weight in PROPENSITY_WEIGHTS:
        candidate = replace(
            study, scores=replace(study.scores, propensity_weight=np.full(len(sample.outcomes), weight))
        )
        matched = pair_up(_space(candidate, outcome, 0), sample.n_control, slice(sample.n_control, None))
        sizes[weight] = effective_size(matched.weights)
        if sizes[weight] >= min(ENOUGH_CONTROLS, sample.n_treated / 2):
            return weight
    return next(weight for weight, size in sizes.items() if size >= NEARLY_ALL * max(sizes.values()))


def _tune(study: Study) -> Scores:
    return replace(
        study.scores,
        propensity_weight=np.array([_propensity_weight(study, o) for o in range(len(study.sample.outcomes))]),
    )


GUIDED = Method(space=_space, bundle=_bundle, projected=True, learned=True, tune=_tune)
