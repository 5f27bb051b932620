"""Linear regression that learns from the data how sparse it should be.

Each coefficient has a prior that mixes zero with normals of many widths, and the mixture of each kind of
coefficient is fitted by variational empirical Bayes (Kim, Wang, Carbonetto and Stephens 2024). Unlike the
lasso it needs no tuning, and it leaves large coefficients unshrunk, which matters: what is shrunk off a
confounder ends up in the effect.
"""

import numpy as np
from numpy.typing import NDArray

from ..exponential import exp
from ..threads import kernel

_WIDTHS = 8
_MAX_SWEEPS = 60
_MIXTURE_STEPS = 4


def shrink(
    gram: NDArray, moments: NDArray, squares: float, rows: float, kinds: NDArray, noise: float
) -> NDArray:
    """Posterior means, from XᵀX, Xᵀy and yᵀy of centred data with `rows` rows.

    Coefficients of one kind share a prior. `noise` is the residual variance, or zero to estimate it.
    """
    size, coefficients = np.sqrt(np.maximum(np.diag(gram), 0.0)), np.zeros(len(moments))
    if noise <= 0 and squares <= 0:
        return coefficients
    # A width is a prior variance over the sampling variance of a coefficient.
    widths = np.r_[0, 0.5 * (20.0 * rows) ** np.linspace(0, 1, _WIDTHS)]
    mixture = np.tile([0.8, *[0.2 / _WIDTHS] * _WIDTHS], (kinds.max() + 1, 1))
    usable = np.flatnonzero(size > 1e-5 * np.sqrt(rows))
    sequence = usable[np.argsort(-np.abs(moments[usable]) / size[usable], kind="stable")]
    prior, data = (widths / (1 + widths), 1 / np.sqrt(1 + widths), mixture), (gram, moments, size, kinds)
    _sweeps(*data, *prior, sequence, float(squares), rows, noise, coefficients)
    return coefficients


@kernel
def _sweeps(
    gram: NDArray,
    moments: NDArray,
    size: NDArray,
    kinds: NDArray,
    kept: NDArray,
    height: NDArray,
    mixture: NDArray,
    sequence: NDArray,
    squares: float,
    rows: float,
    noise: float,
    coefficients: NDArray,
) -> None:
    """Coordinate ascent over the terms in `sequence`. Array expressions would be slow to compile."""
    count, left = len(moments), moments.copy()
    claims, likelihood = np.empty_like(mixture), np.empty((count, _WIDTHS + 1))
    variance = noise if noise > 0 else squares / rows
    for _ in range(_MAX_SWEEPS):
        moved = spent = 0.0
        for term in sequence:
            alone = left[term] / size[term] + coefficients[term] * size[term]
            total = share = 0.0
            for width in range(_WIDTHS + 1):
                exponent = 0.5 * alone**2 / variance * (kept[width] - kept[_WIDTHS])
                likelihood[term, width] = height[width] * exp(np.float32(exponent))
                weight = mixture[kinds[term], width] * likelihood[term, width]
                total += weight
                share += weight * kept[width]
            spent += share / total * alone**2 * (1 - share / total)
            step = share / total * alone / size[term] - coefficients[term]
            moved += (step * size[term]) ** 2
            coefficients[term] += step
            for other in range(count):
                left[other] -= step * gram[term, other]
        if noise <= 0:
            unexplained = squares
            for term in sequence:
                unexplained -= coefficients[term] * (moments[term] + left[term])
            variance = max((unexplained + spent) / rows, 1e-6 * squares / rows)
        for _ in range(_MIXTURE_STEPS):
            for kind in range(len(mixture)):
                for width in range(_WIDTHS + 1):
                    claims[kind, width] = 0.02 if width else 1.0
            for term in sequence:
                total, kind = 0.0, kinds[term]
                for width in range(_WIDTHS + 1):
                    total += mixture[kind, width] * likelihood[term, width]
                each = 1 / total
                for width in range(_WIDTHS + 1):
                    claims[kind, width] += mixture[kind, width] * likelihood[term, width] * each
            for kind in range(len(mixture)):
                total = 0.0
                for width in range(_WIDTHS + 1):
                    total += claims[kind, width]
                for width in range(_WIDTHS + 1):
                    mixture[kind, width] = claims[kind, width] / total
        if moved < 0.02 * variance:
            break
