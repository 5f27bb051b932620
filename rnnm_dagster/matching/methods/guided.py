"""The default: random projections that always hold the propensity and the predicted untreated outcome."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..pairing import Space, pair_up
from ..projections import random_directions
from ..scores import Scores
from ..variance import effective_size
from .method import Method, Study

_DIRECTIONS = 2
_RANDOM_SPREAD = 0.4
_NEIGHBOURS = 12
_MAX_NEIGHBOURS = 32
# The scores are continuous, so only identical customers tie. R's tolerance would tie thousands at a million
# rows.
_TIE_TOLERANCE = 1e-10
_PROPENSITY_WEIGHTS = (0.8, 0.4, 0.2, 0.1)
_ENOUGH_CONTROLS = 150
_NEARLY_ALL = 0.85


def _standardised(score: NDArray) -> NDArray:
    if not np.ptp(score):
        return np.zeros(len(score))
    return (score - score.mean(dtype=float)) / score.std(dtype=float)


def _neighbours(study: Study) -> int:
    """More where controls are plentiful, since then they cost no closeness and take out noise."""
    sample = study.sample
    wanted = max(_NEIGHBOURS, round(4 * sample.n_control / sample.n_treated))
    return study.options.neighbours or max(1, min(wanted, _MAX_NEIGHBOURS, sample.n_control // 8))


def _space(study: Study, outcome: int, projection: int) -> Space:
    design, scores, options = study.sample.study, study.scores, study.options
    assert scores.untreated is not None
    k = options.k or _DIRECTIONS
    directions = np.zeros((design.width, k + 2), np.float32)
    directions[:, 2:] = random_directions(design.width, k, projection, options) * _RANDOM_SPREAD / k**0.5
    points = design.project(directions)
    points[:, 0] = _standardised(scores.targeting) * scores.propensity_weight[outcome]
    predicted, of_levels = scores.untreated[outcome, : len(design)], scores.of_levels[outcome]
    # A small level's mean is noisy. Subtracted, its noise averages out; matched on, it leaves a bias.
    points[:, 1] = _standardised(predicted if of_levels is None else predicted - of_levels)
    return Space(points, _neighbours(study), _TIE_TOLERANCE)


def _propensity_weight(study: Study, outcome: int) -> float:
    """The propensity's weight: the highest, unless it piles matches on a few controls and less would not.

    This looks at no estimate. Its threshold is a fixed number of controls, so a large campaign always keeps
    the protection of both scores, and a small one with poor overlap leans on the outcome model.
    """
    sample, sizes = study.sample, {}
    for weight in _PROPENSITY_WEIGHTS:
        candidate = replace(
            study, scores=replace(study.scores, propensity_weight=np.full(len(sample.outcomes), weight))
        )
        matched = pair_up(_space(candidate, outcome, 0), sample.n_control, slice(sample.n_control, None))
        sizes[weight] = effective_size(matched.weights)
        if sizes[weight] >= min(_ENOUGH_CONTROLS, sample.n_treated / 2):
            return weight
    return next(weight for weight, size in sizes.items() if size >= _NEARLY_ALL * max(sizes.values()))


def _tune(study: Study) -> Scores:
    return replace(
        study.scores,
        propensity_weight=np.array([_propensity_weight(study, o) for o in range(len(study.sample.outcomes))]),
    )


GUIDED = Method(space=_space, projected=True, learned=True, tune=_tune)
