"""The PyMC model of a portfolio's effects and biases, sampled with nutpie. Importing this loads PyMC."""

import warnings
from functools import cache
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt
from scipy import sparse
from scipy.linalg import eigh

from rnnm_dagster.calibration.evidence import Evidence, blocks
from rnnm_dagster.calibration.frames import Floats
from rnnm_dagster.calibration.model import BiasModel
from rnnm_dagster.calibration.pooling import TAILS, Pooling

# Sizes are rounded up to these, so that outcomes share a compiled model. What is added touches no data.
_CAMPAIGNS, _TERMS = 32, 8


def portfolio_model(data: dict[str, Floats]) -> pm.Model:
    """matched = effect + bias + noise, and a randomised estimate holds effects alone.

    The data come as a few stacked arrays, since each one adds seconds to the compilation.
    """
    campaigns, terms = data["campaigns"].shape[1], data["terms"].shape[1]
    with pm.Model(check_bounds=False) as model:
        given = {name: pm.Data(name, value) for name, value in data.items()}
        tested, obs, obs_precision, holdout, holdout_precision = (given["campaigns"][row] for row in range(5))
        term_sd, effect_sd, log_spread, log_spread_sd = (given["terms"][row] for row in range(4))
        design = given["campaigns"][5:]

        # Each campaign's bias is normal around what its attributes predict, and is integrated out below.
        bias_terms = pm.Normal("bias_terms", 0, term_sd, shape=terms)
        # On the usual log scale the prior's tail is a wall, on which trajectories diverge.
        spread = pm.HalfNormal("spread", 1, default_transform=pm.distributions.transforms.log_exp_m1)
        bias = (design * bias_terms[:, None]).sum(axis=0)

        # Effects are pooled around a regression of their own, which is these terms less those of the bias.
        # Teams choose what to test, so the tested campaigns have their own centre and spread.
        matched_terms = pm.Normal("matched_terms", bias_terms, effect_sd, shape=terms)
        tested_shift = pm.Normal("tested_shift", 0, effect_sd[0])
        typical = (design * matched_terms[:, None]).sum(axis=0) + tested_shift * tested
        effect_spread = pm.LogNormal("effect_spread", log_spread[0], log_spread_sd[0], shape=2)
        # Normal with a gamma weight on its precision, which is Student's t.
        weight = pm.Gamma("weight", TAILS / 2, TAILS / 2, shape=campaigns)
        variance = pt.switch(tested, effect_spread[1], effect_spread[0]) ** 2 / weight
        hints = [(obs, obs_precision / (1 + obs_precision * spread**2)), (holdout + bias, holdout_precision)]
        matched = _normal_without_funnel("matched", typical, variance, hints, campaigns)
        effect = pm.Deterministic("effect", matched - bias)

        # The estimates come rotated so that they are independent at any spread, by a sparse matrix.
        estimates, rates = given["estimates"][0], given["estimates"][1]
        rows, columns = (given["rotation"][row].astype("int64") for row in range(2))
        parts = given["rotation"][2] * pt.concatenate([matched, effect])[columns]
        expected = pt.zeros_like(estimates)[rows].inc(parts)
        pm.Normal("observed", expected, pt.sqrt(1 + rates * spread**2), observed=estimates)
    return model


def _normal_without_funnel(
    name: str, mean: Any, variance: Any, hints: list[tuple[Any, Any]], size: int
) -> Any:
    """N(mean, variance), sampled in standard units of what the hints (value, precision) would make of it.

    The hints change the coordinates and not the posterior. Centred or not, the usual two forms diverge when
    the data cannot say whether campaigns differ in their effects or in their biases.
    """
    precision = 1 / variance + sum(precision for _, precision in hints)
    centre = (mean / variance + sum(value * precision for value, precision in hints)) / precision
    value = centre + pm.Flat(f"{name}_standard", shape=size) / pt.sqrt(precision)
    pm.Potential(name, pm.logp(pm.Normal.dist(mean, pt.sqrt(variance)), value) - 0.5 * pt.log(precision))
    return value


def model_data(model: BiasModel, pooling: Pooling) -> dict[str, Floats]:
    """In units of the spread's prior."""
    unit, (n, p), evidence = model.spread_sd, model.design.shape, model.evidence
    more, more_terms = -n % _CAMPAIGNS, -p % _TERMS
    rotation, rates = _decorrelate(evidence)
    product = sparse.coo_array(rotation @ sparse.block_diag([sparse.eye(n, n + more), evidence.gaps]))
    holdouts = np.where(evidence.trains, [evidence.holdout / unit, unit**2 / evidence.holdout_var], 0)
    campaigns = [evidence.trains, evidence.obs / unit, unit**2 / evidence.obs_var, holdouts, model.design.T]
    priors = (
        model.term_sd / unit,
        pooling.effect_sd / unit,
        np.log(pooling.spread / unit),
        pooling.log_spread_sd,
    )
    data = {
        "campaigns": np.pad(np.vstack(campaigns), ((0, more_terms), (0, more))),
        "terms": np.pad(np.broadcast_arrays(*priors), ((0, 0), (0, more_terms)), constant_values=1),
        "estimates": np.array([rotation @ np.r_[evidence.obs, evidence.randomised], rates * unit**2]),
        "rotation": np.array([product.row, product.col, product.data * unit]),
    }
    # NUTS amplifies the last bit, so without rounding dollars and cents would get different draws.
    return {name: value.astype(np.float32).astype(float, order="C") for name, value in data.items()}


def _decorrelate(evidence: Evidence) -> tuple[sparse.csr_array, Floats]:
    """A rotation after which the estimates' variances are 1 + s² × the rates, and they have no covariance."""
    order, axes, rates = [], [], []
    for members, noise in blocks(evidence.noise):
        own, turned = eigh(np.diag((members < len(evidence.obs)) * 1.0), noise, check_finite=False)
        order.append(members)
        axes.append(np.where(np.abs(turned) > 1e-12 * np.abs(turned).max(axis=0), turned, 0).T)
        rates.append(np.where(own > 1e-12 * own.max(), own, 0))
    rotation = sparse.csr_array(sparse.block_diag(axes))[:, np.argsort(np.concatenate(order))]
    return rotation, np.concatenate(rates)


@cache
def compiled(campaigns: int, terms: int) -> Any:
    shapes = {
        "campaigns": (5 + terms, campaigns),
        "terms": (4, terms),
        "estimates": (2, 2),
        "rotation": (3, 2),
    }
    model = portfolio_model({name: np.ones(shape) for name, shape in shapes.items()})
    with warnings.catch_warnings():
        # The model has no matrix product, so a missing BLAS costs it nothing.
        warnings.filterwarnings("ignore", message=".*BLAS")
        return nutpie.compile_pymc_model(model, freeze_model=False)


def sample(model: BiasModel, pooling: Pooling, seed: int, **effort: Any) -> tuple[dict[str, Floats], int]:
    """Each variable's draws, as (values, chains, draws), and the number of divergences."""
    data, (n, p) = model_data(model, pooling), model.design.shape
    trace = nutpie.sample(
        compiled(data["campaigns"].shape[1], data["terms"].shape[1]).with_data(**data),
        seed=seed,
        low_rank_modified_mass_matrix=True,
        save_warmup=False,
        progress_bar=False,
        **effort,
    )
    sizes = {"bias_terms": p, "spread": 1, "effect_spread": 1, "effect": n}
    draws = {
        name: np.atleast_3d(trace.posterior[name].to_numpy()).transpose(2, 0, 1)[:size] * model.spread_sd
        for name, size in sizes.items()
    }
    return draws, int(trace.sample_stats["diverging"].sum())
