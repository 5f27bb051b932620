"""Matching on all covariates, or on a logistic propensity."""

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ..pairing import Space
from .method import Method, Study

MAX_CELLS = 500_000_000


def _refuse_if_huge(study: Study) -> None:
    """These methods hold every feature of every customer as a float."""
    cells = study.sample.size * study.sample.design.width
    if cells > MAX_CELLS:
        raise InputError(
            f'Method "{study.options.method}" takes at most {MAX_CELLS:,} customers × features, and this '
            f'campaign has {cells:,}. Use the default method, "guided".'
        )


def fixed_space(study: Study, points: NDArray) -> Space:
    """With no feature that varies, everyone is in one place."""
    return Space(points if points.shape[1] else np.zeros((len(points), 1)), study.options.neighbours or 1)


def whitening(study: Study) -> NDArray:
    """Directions along which the features are uncorrelated with variance one, less any that do not vary."""
    variances, axes = np.linalg.eigh(study.sample.study.cross_products() / (study.sample.size - 1))
    varies = variances > 1e-9
    return axes[:, varies] / np.sqrt(variances[varies])


def _euclidean(study: Study, outcome: int, projection: int) -> Space:
    _refuse_if_huge(study)
    return fixed_space(study, study.sample.study.dense())


def _mahalanobis(study: Study, outcome: int, projection: int) -> Space:
    _refuse_if_huge(study)
    directions = whitening(study)
    if directions.shape[1] >= study.sample.size - 1:
        raise InputError(
            f"With {study.sample.design.width:,} features and {study.sample.size:,} customers, all customers "
            'are the same Mahalanobis distance apart. Name fewer covariates, or use the method "guided".'
        )
    return fixed_space(study, study.sample.study.project(directions))


def _propensity(study: Study, outcome: int, projection: int) -> Space:
    from sklearn.linear_model import LogisticRegression

    _refuse_if_huge(study)
    design = study.sample.study
    slopes = np.zeros((design.width, 1))
    if design.width:
        treated = np.arange(len(design)) >= study.sample.n_control
        slopes = (
            LogisticRegression(max_iter=1000).fit(design.dense(np.float32), treated).coef_.T.astype(float)
        )
    logits = design.project(slopes)
    return fixed_space(study, logits / (logits.std(ddof=1) or 1))


EUCLIDEAN = Method(space=_euclidean)
MAHALANOBIS = Method(space=_mahalanobis)
PROPENSITY = Method(space=_propensity)
