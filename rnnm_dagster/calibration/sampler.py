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

CHAINS = 4
# Sizes are rounded up to these, so that outcomes share a compiled model. What is added touches no data.
_CAMPAIGNS, _TERMS = 16, 4


def portfolio_model(data: dict[str, Any]) -> pm.Model:
    """matched = effect + bias + noise, and a randomised estimate holds effects alone."""
    campaigns, terms = data["design"].shape
    with pm.Model() as model:
        given = {name: pm.Data(name, value) for name, value in data.items()}

        # Each campaign's bias is normal around what its attributes predict, and is integrated out below.
        bias_terms = pm.Normal("bias_terms", 0, given["term_sd"], shape=terms)
        # On the usual log scale the prior's tail is a wall, on which trajectories diverge.
        spread = pm.HalfNormal("spread", 1, default_transform=pm.distributions.transforms.log_exp_m1)
        bias = (given["design"] * bias_terms).sum(axis=1)

        # Effects are pooled around a regression of their own, which is these terms less those of the bias.
        # Teams choose what to test, so the tested campaigns have their own centre and spread.
        matched_terms = pm.Normal("matched_terms", bias_terms, given["effect_sd"], shape=terms)
        tested_shift = pm.Normal("tested_shift", 0, given["effect_sd"][0])
        typical = (given["design"] * matched_terms).sum(axis=1) + tested_shift * given["tested"]
        effect_spread = pm.LogNormal("effect_spread", given["log_spread"], given["log_spread_sd"], shape=2)
        # Normal with a gamma weight on its precision, which is Student's t.
        weight = pm.Gamma("weight", TAILS / 2, TAILS / 2, shape=campaigns)
        variance = pt.switch(given["tested"], effect_spread[1], effect_spread[0]) ** 2 / weight
        own = [
            (given["obs"], 1 / (given["obs_var"] + spread**2)),
            (given["holdout"] + bias, given["tested"] / given["holdout_var"]),
        ]
        matched = _normal_without_funnel("matched", typical, variance, own, campaigns)
        effect = pm.Deterministic("effect", matched - bias)

        # The estimates come rotated so that they are independent at any spread. This is a sparse product.
        parts = given["weights"] * pt.concatenate([matched, effect])[given["columns"]]
        expected = pt.zeros_like(given["estimates"])[given["rows"]].inc(parts)
        pm.Normal("observed", expected, pt.sqrt(1 + given["rates"] * spread**2), observed=given["estimates"])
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


def model_data(model: BiasModel, pooling: Pooling) -> dict[str, Any]:
    """In units of the spread's prior."""
    unit, (n, p), evidence = model.spread_sd, model.design.shape, model.evidence
    more, more_terms = -n % _CAMPAIGNS, -p % _TERMS
    rotation, rates = _decorrelate(evidence)
    gaps = sparse.block_diag([sparse.eye(n, n + more), evidence.gaps])
    product = sparse.coo_array(rotation @ gaps)
    numbers = {
        "design": np.pad(model.design, ((0, more), (0, more_terms))),
        "term_sd": np.pad(model.term_sd / unit, (0, more_terms), constant_values=1),
        "effect_sd": np.pad(pooling.effect_sd / unit, (0, more_terms), constant_values=10),
        "log_spread": np.log(pooling.spread / unit),
        "log_spread_sd": np.array(pooling.log_spread_sd),
        "tested": np.pad(evidence.trains * 1.0, (0, more)),
        "obs": np.pad(evidence.obs / unit, (0, more)),
        "obs_var": np.pad(evidence.obs_var / unit**2, (0, more), constant_values=1e20),
        "holdout": np.pad(np.nan_to_num(evidence.holdout) / unit, (0, more)),
        "holdout_var": np.pad(
            np.where(evidence.trains, evidence.holdout_var / unit**2, 1), (0, more), constant_values=1
        ),
        "estimates": rotation @ np.r_[evidence.obs, evidence.randomised],
        "rates": rates * unit**2,
        "weights": product.data * unit,
    }
    # NUTS amplifies the last bit, so without rounding dollars and cents would get different draws.
    rounded = {name: np.asarray(value).astype(np.float32).astype(float) for name, value in numbers.items()}
    return rounded | {"rows": product.row.astype(np.int32), "columns": product.col.astype(np.int32)}


def _decorrelate(evidence: Evidence) -> tuple[sparse.csr_array, Floats]:
    """A rotation after which the estimates' variances are 1 + s² × the rates, and they have no covariance."""
    order, axes, rates = [], [], []
    for members, noise in blocks(evidence.noise):
        own, turned = eigh(np.diag((members < len(evidence.obs)) * 1.0), noise, check_finite=False)
        order.append(members)
        axes.append(turned.T)
        rates.append(np.where(own > 1e-12 * own.max(), own, 0))
    rotation = sparse.csr_array(sparse.block_diag(axes))[:, np.argsort(np.concatenate(order))]
    return rotation, np.concatenate(rates)


@cache
def compiled(campaigns: int, terms: int) -> Any:
    vectors = dict.fromkeys(("estimates", "rates", "weights"), np.ones(2))
    vectors |= {name: np.ones(terms) for name in ("term_sd", "effect_sd")}
    vectors |= {name: np.ones(campaigns) for name in ("tested", "obs", "obs_var", "holdout", "holdout_var")}
    others = {
        "design": np.ones((campaigns, terms)),
        "log_spread": np.array(0.0),
        "log_spread_sd": np.array(1.0),
    }
    places = dict.fromkeys(("rows", "columns"), np.arange(2, dtype=np.int32))
    with warnings.catch_warnings():
        # The model has no matrix product, so a missing BLAS costs it nothing.
        warnings.filterwarnings("ignore", message=".*BLAS")
        return nutpie.compile_pymc_model(portfolio_model(vectors | others | places), freeze_model=False)


def sample(model: BiasModel, pooling: Pooling, seed: int, **effort: Any) -> tuple[dict[str, Floats], int]:
    """Each variable's draws, as (values, chains, draws), and the number of divergences."""
    data, (n, p) = model_data(model, pooling), model.design.shape
    trace = nutpie.sample(
        compiled(*data["design"].shape).with_data(**data),
        chains=CHAINS,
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
