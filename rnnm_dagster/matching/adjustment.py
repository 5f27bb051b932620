"""Bias adjustment: what is subtracted from the outcomes, and what that does to each control's influence."""

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from .design import Design
from .methods.method import Study
from .variance import signed_shares


def _solve(design: Design, shares: NDArray, moments: NDArray) -> NDArray:
    """C⁻¹ × moments, with C the features' covariance under these shares of the rows."""
    used = np.flatnonzero(shares)
    if len(used) <= design.width + 1:
        raise InputError(
            f"Bias adjustment fits {design.width + 1:,} coefficients, but only {len(used):,} controls are "
            'matched. Turn off bias_adjust, name fewer covariates, or use the method "guided".'
        )
    means = design.totals(shares)
    covariance = design.take(used).cross_products(shares[used]) - np.outer(means, means)
    return np.linalg.lstsq(covariance, moments, rcond=1e-10)[0]


def residuals(study: Study, outcome: int, weights: NDArray) -> NDArray[np.float64]:
    """The outcome of each compared slot, less what the outcome model or a weighted regression predicts."""
    sample = study.sample
    values = sample.values[outcome, : sample.size]
    if study.scores.untreated is not None:
        return values - study.scores.untreated[outcome, : sample.size]
    if not study.options.bias_adjust:
        return values
    controls = slice(sample.n_control)
    design, shares = sample.design.take(controls), weights[controls] / weights[controls].sum()
    slopes = _solve(design, shares, design.totals(shares * (values[controls] - shares @ values[controls])))
    return values - sample.study.project(slopes[:, None])[:, 0]


def influence(study: Study, weights: NDArray) -> NDArray[np.float64]:
    """The weights, tilted to close the gap that matching left and that the adjustment has to bridge.

    A model's error grows with that gap. For a regression the tilted weights give the adjusted estimate
    exactly. For the outcome model they stand in for its error along the propensity, where errors become bias.
    """
    sample, n_control = study.sample, study.sample.n_control
    if study.scores.untreated is not None:
        numbers = study.scores.propensity[:, None] - study.scores.propensity.mean()
        design = Design(np.empty((sample.size, 0), np.uint8), np.empty(0), np.empty(0), numbers)
    elif study.options.bias_adjust:
        design = sample.study
    else:
        return weights
    if np.count_nonzero(weights[:n_control]) < 3:
        return weights
    controls, shares = design.take(slice(n_control)), weights[:n_control] / weights[:n_control].sum()
    gap = design.totals(signed_shares(weights, n_control))
    tilt = controls.project(_solve(controls, shares, gap)[:, None])[:, 0]
    return np.concatenate([weights[:n_control] * (1 + tilt - shares @ tilt), weights[n_control:]])
