"""Matching after a linear reduction that is learned from the covariates."""

import numpy as np

from ..pairing import Space
from ..projections import dimension
from .classical import fixed_space, whitening
from .method import Method, Study

_GRAPH_ROWS = 5000
_GRAPH_NEIGHBOURS = 5


def _pca(study: Study, outcome: int, projection: int) -> Space:
    design = study.sample.study
    axes = np.linalg.eigh(design.cross_products())[1][:, ::-1]
    return fixed_space(study, design.project(axes[:, : dimension(study.options, len(design))].copy()))


def _lpp(study: Study, outcome: int, projection: int) -> Space:
    """Locality preserving projections (He and Niyogi 2004), from the graph of a sample of the rows."""
    from sklearn.neighbors import kneighbors_graph

    design, white = study.sample.study, whitening(study)
    if not design.width:
        return fixed_space(study, design.dense())
    x = design.take(slice(None, None, -(-len(design) // _GRAPH_ROWS))).dense()
    graph = kneighbors_graph(x, min(_GRAPH_NEIGHBOURS, len(x) - 1), mode="distance")
    graph.data = np.exp(-(graph.data**2) / (np.mean(graph.data**2) or 1))
    graph = graph.maximum(graph.T)
    x = x @ white
    spread = x.T @ (x * np.asarray(graph.sum(axis=1)))
    sizes, axes = np.linalg.eigh(spread)
    unit = axes[:, sizes > 1e-9] / np.sqrt(sizes[sizes > 1e-9])
    smoothest = np.linalg.eigh(unit.T @ (spread - x.T @ (graph @ x)) @ unit)[1]
    directions = white @ unit @ smoothest[:, : dimension(study.options, len(design))]
    return fixed_space(study, design.project(directions / np.linalg.norm(directions, axis=0)))


PCA = Method(space=_pca)
LPP = Method(space=_lpp)
