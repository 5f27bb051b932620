"""Randomised nearest-neighbour matching, as in Li, Vlassis, Kawale and Fu (IJCAI 2016)."""

import numpy as np

from ..pairing import Space
from ..projections import dimension, random_directions
from .method import Method, Study

_ROTATE_ABOVE = 8000


def _space(study: Study, outcome: int, projection: int) -> Space:
    design, options = study.sample.study, study.options
    directions = random_directions(design.width, dimension(options, len(design)), projection, options)
    if len(design) > _ROTATE_ABOVE:
        # A rotation to principal axes keeps every distance, and lets the tree's boxes fit the points.
        some = design.take(slice(1000)).project(directions.astype(np.float32))
        directions = directions @ np.linalg.eigh(some.T @ some.astype(float))[1]
    return Space(design.project(directions.astype(np.float32)), options.neighbours or 1)


RNNM = Method(space=_space, projected=True)
