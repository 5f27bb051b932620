"""The default: random projections that always hold the propensity and the predicted untreated outcome."""

from dataclasses import replace

import numpy as np

from ..learners.features import standardised
from ..pairing import SCORE_TIE_TOLERANCE, Space, pair_up
from ..projections import random_directions
from ..scores import Scores
from ..tuning import (
    DIRECTIONS,
    ENOUGH_CONTROLS,
    FEW_CONTROLS,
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


def _space(study: Study, outcome: int, projection: int) -> Space:
    design, scores, options = study.sample.study, study.scores, study.options
    assert scores.untreated is not None
    k = options.k or DIRECTIONS
    directions = np.zeros((design.width, k + 2), np.float32)
    directions[:, 2:] = random_directions(design.width, k, projection, options) * RANDOM_SPREAD / k**0.5
    points = design.project(directions)
    points[:, 0] = standardised(scores.targeting) * scores.propensity_weight[outcome]
    predicted, local = scores.untreated[outcome, : len(design)], scores.local[outcome]
    # A few customers' mean is noisy. Subtracted, its noise averages out; matched on, it leaves a bias.
    points[:, 1] = standardised(predicted if local is None else predicted - local)
    return Space(points, _neighbours(study), SCORE_TIE_TOLERANCE)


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


GUIDED = Method(space=_space, projected=True, learned=True, tune=_tune)
