"""Linear regression that learns from the data how sparse it should be.

Each coefficient has a prior that mixes zero with normals of many widths, and the mixture of each kind of
coefficient is fitted by variational empirical Bayes (Kim, Wang, Carbonetto and Stephens 2024). Unlike the
lasso it needs no tuning, and it leaves large coefficients unshrunk, which matters: what is shrunk off a
confounder ends up in the effect.
"""

import numpy as np
from numpy.typing import NDArray

from ..threads import kernel

_WIDTHS = 8
_MAX_SWEEPS = 60
_MIXTURE_STEPS = 4


@kernel
def shrink(
    gram: NDArray, moments: NDArray, squares: float, rows: float, kinds: NDArray, noise: float
) -> NDArray:
    """Posterior means, from XᵀX, Xᵀy and yᵀy of centred data with `rows` rows.

    Coefficients of one kind share a prior. `noise` is the residual variance, or zero to estimate it.
    """
    count = len(moments)
    size = np.sqrt(np.maximum(np.diag(gram), 0.0))
    usable = size > 1e-5 * np.sqrt(rows)
    # A width is a prior variance over the sampling variance of a coefficient.
    widths = np.zeros(_WIDTHS + 1)
    for width in range(_WIDTHS):
        widths[width + 1] = 0.5 * (20.0 * rows) ** (width / (_WIDTHS - 1))
    kept, height = widths / (1 + widths), 1 / np.sqrt(1 + widths)
    mixture = np.full((kinds.max() + 1, _WIDTHS + 1), 0.2 / _WIDTHS)
    mixture[:, 0] = 0.8
    claims = np.empty_like(mixture)
    likelihood = np.ones((count, _WIDTHS + 1))
    coefficients, left = np.zeros(count), moments.copy()
    variance = noise if noise > 0 else squares / rows
    if variance <= 0:
        return coefficients
    sequence = np.argsort(-np.abs(moments) / np.maximum(size, 1e-300), kind="mergesort")

    for _ in range(_MAX_SWEEPS):
        moved = spent = 0.0
        for term in sequence:
            if not usable[term]:
                continue
            alone = left[term] / size[term] + coefficients[term] * size[term]
            total = share = 0.0
            for width in range(_WIDTHS + 1):
                exponent = 0.5 * alone**2 / variance * (kept[width] - kept[_WIDTHS])
                likelihood[term, width] = height[width] * np.exp(max(exponent, -200.0))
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
            unexplained = squares - np.sum(coefficients * (moments + left))
            variance = max((unexplained + spent) / rows, 1e-6 * squares / rows)
        for _ in range(_MIXTURE_STEPS):
            claims[:] = 0.02
            claims[:, 0] = 1.0
            for term in range(count):
                if usable[term]:
                    total = 0.0
                    for width in range(_WIDTHS + 1):
                        total += mixture[kinds[term], width] * likelihood[term, width]
                    for width in range(_WIDTHS + 1):
                        claims[kinds[term], width] += (
                            mixture[kinds[term], width] * likelihood[term, width] / total
                        )
            for kind in range(len(mixture)):
                total = claims[kind].sum()
                for width in range(_WIDTHS + 1):
                    mixture[kind, width] = claims[kind, width] / total
        if moved < 0.02 * variance:
            break
    return coefficients
