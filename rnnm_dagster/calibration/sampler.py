"""The PyMC model of the discrepancies, sampled with nutpie. Importing this module loads PyMC."""

import warnings
from functools import cache
from typing import Any

import numpy as np
import nutpie
import pymc as pm

from rnnm_dagster.calibration.frames import Floats
from rnnm_dagster.calibration.model import BiasModel, decorrelate

CHAINS = 4


@cache
def compiled_model() -> Any:
    """The marginal model of the spread, in units of its prior.

    The true effects, the average bias and the attributes' effects are integrated out, which leaves
    independent discrepancies along the axes of `decorrelate`. So there is no funnel, and one compiled model
    serves any number of holdouts, attributes and outcomes.
    """
    with pm.Model() as model:
        discrepancy = pm.Data("discrepancy", np.zeros(2))
        variance = pm.Data("variance", np.ones(2))
        spread = pm.HalfNormal("spread", 1.0)
        pm.Normal("observed", 0.0, pm.math.sqrt(variance + spread**2), observed=discrepancy)
    with warnings.catch_warnings():
        # The model has no matrix product, so a missing BLAS costs it nothing.
        warnings.filterwarnings("ignore", message=".*BLAS")
        return nutpie.compile_pymc_model(model)


def sample_spread(
    model: BiasModel, seed: int, *, draws: int, tune: int, target_accept: float
) -> tuple[Floats, int]:
    """Draws of the spread, (chains, draws), and the number of divergences."""
    unit = model.priors.spread_sd

    def rounded(values: Floats) -> Floats:
        # NUTS amplifies the last bit, so without this dollars and cents would get different draws.
        return values.astype(np.float32).astype(np.float64)

    variance, axes = decorrelate(rounded(model.loadings[model.trains] / unit), rounded(model.noise / unit**2))
    trace = nutpie.sample(
        compiled_model().with_data(discrepancy=rounded(model.discrepancy / unit) @ axes, variance=variance),
        draws=draws,
        tune=tune,
        target_accept=target_accept,
        chains=CHAINS,
        seed=seed,
        save_warmup=False,
        progress_bar=False,
    )
    return trace.posterior["spread"].to_numpy() * unit, int(trace.sample_stats["diverging"].sum())
