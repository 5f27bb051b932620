"""The PyMC model of the discrepancies, sampled with nutpie. Importing this module loads PyMC."""

import warnings
from collections.abc import Callable
from functools import cache

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt
from nutpie.compiled_pyfunc import from_pyfunc
from pytensor.graph import graph_replace

from rnnm_dagster.calibration.frames import Floats
from rnnm_dagster.calibration.model import BiasModel, decorrelate

CHAINS = 4


def marginal_model() -> pm.Model:
    """The model of the spread, in units of its prior.

    The true effects, the average bias and the attributes' effects are integrated out, which leaves
    independent discrepancies along the axes of `decorrelate`. So there is no funnel, and one compiled model
    serves any number of holdouts, attributes and outcomes.
    """
    with pm.Model() as model:
        discrepancy = pm.Data("discrepancy", np.zeros(2))
        variance = pm.Data("variance", np.ones(2))
        # On the usual log scale the prior's tail is a wall, on which trajectories diverge.
        spread = pm.HalfNormal("spread", 1.0, default_transform=pm.distributions.transforms.log_exp_m1)
        pm.Normal("observed", 0.0, pm.math.sqrt(variance + spread**2), observed=discrepancy)
    return model


@cache
def log_density() -> Callable[[Floats, Floats, Floats], tuple[Floats, Floats]]:
    """(unconstrained spread, discrepancy, variance) -> the model's log density and its gradient.

    PyTensor keeps this function on disk between processes. nutpie's own `compile_pymc_model` wraps it in C
    callbacks that Numba cannot cache, and compiling those takes far longer than sampling does.
    """
    model = marginal_model()
    point, discrepancy, variance = pt.dvectors(3)
    inputs = {model.value_vars[0]: point[0], model["discrepancy"]: discrepancy, model["variance"]: variance}
    density = graph_replace(model.logp(), inputs)
    with warnings.catch_warnings():
        # The model has no matrix product, so a missing BLAS costs it nothing.
        warnings.filterwarnings("ignore", message=".*BLAS")
        compiled = pm.compile(
            [point, discrepancy, variance], [density, pt.grad(density, point)], mode="NUMBA"
        )
    return compiled.vm.jit_fn


def sample_spread(
    model: BiasModel, seed: int, *, draws: int, tune: int, target_accept: float
) -> tuple[Floats, int]:
    """Draws of the spread, (chains, draws), and the number of divergences."""
    unit = model.priors.spread_sd
    variance, axes = decorrelate(_round(model.loadings[model.trains] / unit), _round(model.noise / unit**2))
    discrepancy = _round(model.discrepancy / unit) @ axes
    compiled = log_density()

    def density(point: Floats) -> tuple[float, Floats]:
        value, gradient = compiled(point, discrepancy, variance)
        return float(value), gradient

    def expand(point: Floats) -> dict[str, Floats]:
        return {"spread": np.logaddexp(0, point)}

    trace = nutpie.sample(
        from_pyfunc(1, lambda: density, lambda *seeds: expand, [np.dtype(float)], [(1,)], ["spread"]),
        draws=draws,
        tune=tune,
        target_accept=target_accept,
        mindepth=3,  # in one dimension NUTS turns back at once, and neighbouring draws are alike
        chains=CHAINS,
        cores=1,  # the chains would only contend for the interpreter
        seed=seed,
        save_warmup=False,
        progress_bar=False,
    )
    return trace.posterior["spread"].to_numpy()[..., 0] * unit, int(trace.sample_stats["diverging"].sum())


def _round(values: Floats) -> Floats:
    """NUTS amplifies the last bit, so without this dollars and cents would get different draws."""
    return values.astype(np.float32).astype(np.float64)
