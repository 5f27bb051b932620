"""The default: random projections that always hold the propensity and the predicted untreated outcome."""

import os
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..pairing import Space, pair_up
from ..projections import random_directions
from ..variance import effective_size
from .method import Method, Study

_DIRECTIONS = 2
_RANDOM_SPREAD = 0.3
_NEIGHBOURS = 8
_TRUST_STEPS = (1.0, 0.5, 0.25, 0.12, 0.06, 0.0)
_ENOUGH_CONTROLS = 150


def _standardised(score: NDArray) -> NDArray:
    if not np.ptp(score):
        return np.zeros(len(score))
    return (score - score.mean(dtype=float)) / score.std(dtype=float)


def _neighbours(study: Study) -> int:
    """More where controls are plentiful, since then they cost no closeness and take out noise."""
    sample = study.sample
    spare = round(4 * sample.n_control / sample.n_treated)
    return study.options.neighbours or max(
        1, min(max(_NEIGHBOURS, spare), 32, round(sample.n_control**0.5 / 2))
    )


def _space(study: Study, outcome: int, projection: int) -> Space:
    design, scores, options = study.sample.study, study.scores, study.options
    assert scores.untreated is not None
    k = options.k or _DIRECTIONS
    directions = np.zeros((design.width, k + 2), np.float32)
    directions[:, 2:] = random_directions(design.width, k, projection, options) * _RANDOM_SPREAD / k**0.5
    points = design.project(directions)
    points[:, 0] = _standardised(scores.propensity) * scores.trust[outcome]
    points[:, 1] = _standardised(scores.untreated[outcome, : len(design)])
    # Scores are continuous, so only identical customers tie. A tolerance would tie thousands on a large campaign.
    return Space(points, _neighbours(study), tolerance=1e-10)


def _trust(study: Study, outcome: int) -> float:
    """The largest weight on the propensity that still spreads the matches over enough controls."""
    sample = study.sample
    enough = min(_ENOUGH_CONTROLS, sample.n_control / 2, sample.n_treated / 2)
    for trust in _TRUST_STEPS:
        trial = replace(study, scores=replace(study.scores, trust=np.full(len(sample.names), trust)))
        space = _space(trial, outcome, 0)
        matched = pair_up(space, sample.n_control, slice(sample.n_control, None), np.empty((0, 0)))
        if effective_size(matched.weights) >= enough:
            break
    return trust


def _tune(study: Study):
    trust = np.array([_trust(study, outcome) for outcome in range(len(study.sample.names))])
    return replace(study.scores, trust=trust)


GUIDED = Method(space=_space, projected=True, learned=True, tune=_tune)
