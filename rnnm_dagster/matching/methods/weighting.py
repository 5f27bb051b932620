"""Estimators that weight the controls without matching them."""

import numpy as np
from numpy.typing import NDArray

from .method import Method, Study

_MAX_ODDS_RATIO = 100


def _odds(study: Study) -> NDArray:
    """The odds of treatment, capped at a multiple of the campaign's own odds."""
    sample = study.sample
    odds = np.exp(study.scores.propensity[: sample.n_control], dtype=float)
    return np.minimum(odds, _MAX_ODDS_RATIO * sample.n_treated / sample.n_control)


AIPW = Method(weights=_odds, learned=True)
NAIVE = Method(weights=lambda study: np.ones(study.sample.n_control))
