"""The PyMC model of a portfolio's effects and biases, sampled with nutpie. Importing this loads PyMC."""

import ctypes
import warnings
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt
from nutpie.compiled_pyfunc import from_pyfunc
from scipy import sparse
from scipy.linalg import eigh

from rnnm_dagster.calibration.evidence import Evidence, blocks
from rnnm_dagster.calibration.frames import Floats
from rnnm_dagster.calibration.model import BiasModel
from rnnm_dagster.calibration.pooling import TAILS, Pooling
from rnnm_dagster.calibration.tape import Tape

# With fewer, a gradient takes less time than handing the GIL from chain to chain. The draws are the same.
_THREADED_CAMPAIGNS = 200
# nutpie learns correlations from windows of 80 draws, and a campaign has two parameters. With more campaigns
# most of what it finds is noise, which makes a fit several times slower and no better.
_LOW_RANK_CAMPAIGNS = 40


def portfolio_model(data: dict[str, Any]) -> pm.Model:
    """matched = effect + bias + noise, and a randomised estimate holds effects alone."""
    design, tested, effect_sd = data["design"], data["tested"], data["effect_sd"]
    campaigns, terms = design.shape
    with pm.Model(check_bounds=False) as model:
        # Each campaign's bias is normal around what its attributes predict, and is integrated out below.
        bias_terms = pm.Normal("bias_terms", 0, data["term_sd"], shape=terms)
        # On the usual log scale the prior's tail is a wall, on which trajectories diverge.
        spread = pm.HalfNormal("spread", 1, default_transform=pm.distributions.transforms.log_exp_m1)
        bias = (bias_terms * design).sum(axis=1)

        # Effects are pooled around a regression of their own, which is these terms less those of the bias.
        # Teams choose what to test, so the tested campaigns have their own centre and spread.
        matched_terms = pm.Normal("matched_terms", bias_terms, effect_sd, shape=terms)
        tested_shift = pm.Normal("tested_shift", 0, effect_sd[0])
        typical = (matched_terms * design).sum(axis=1) + tested_shift * tested
        widening = pm.LogNormal("widening", 0, data["log_spread_sd"], shape=2)
        effect_spread = pm.Deterministic("effect_spread", widening * data["effect_spread"])
        # Normal with a gamma weight on its precision, which is Student's t.
        weight = pm.Gamma("weight", TAILS / 2, TAILS / 2, shape=campaigns)
        variance = (effect_spread**2)[tested] / weight
        hints = [
            (data["obs"], 1 / (spread**2 + data["obs_var"])),
            (bias + data["holdout"], data["holdout_precision"]),
        ]
        matched = _normal_without_funnel("matched", typical, variance, hints, campaigns)
        effect = pm.Deterministic("effect", matched - bias)

        # The estimates come rotated so that they are independent at any spread, by a sparse matrix.
        parts = pt.concatenate([matched, effect])[data["columns"]] * data["rotation"]
        expected = pt.zeros(len(data["estimates"]))[data["rows"]].inc(parts)
        pm.Normal("observed", expected, pt.sqrt(1 + spread**2 * data["rates"]), observed=data["estimates"])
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
    unit, evidence = model.spread_sd, model.evidence
    rotation, rates = _decorrelate(evidence)
    product = sparse.coo_array(rotation @ sparse.block_diag([sparse.eye(len(model.design)), evidence.gaps]))
    numbers = {
        "design": model.design,
        "obs": evidence.obs / unit,
        "obs_var": evidence.obs_var / unit**2,
        "holdout": np.where(evidence.trains, evidence.holdout / unit, 0),
        "holdout_precision": np.where(evidence.trains, unit**2 / evidence.holdout_var, 0),
        "term_sd": model.term_sd / unit,
        "effect_sd": pooling.effect_sd / unit,
        "effect_spread": pooling.spread / unit,
        "log_spread_sd": pooling.log_spread_sd,
        "estimates": rotation @ np.r_[evidence.obs, evidence.randomised],
        "rates": rates * unit**2,
        "rotation": product.data * unit,
    }
    # NUTS amplifies the last bit, so without rounding dollars and cents would get different draws.
    rounded = {name: np.asarray(value, np.float32).astype(float) for name, value in numbers.items()}
    return rounded | {"tested": evidence.trains.astype(int), "rows": product.row, "columns": product.col}


def _decorrelate(evidence: Evidence) -> tuple[sparse.csr_array, Floats]:
    """A rotation after which the estimates' variances are 1 + s² × the rates, and they have no covariance."""
    order, axes, rates = [], [], []
    for members, noise in blocks(evidence.noise):
        own, turned = eigh(np.diag((members < len(evidence.obs)) * 1.0), noise, check_finite=False)
        order.append(members)
        turned = np.where(np.abs(turned) > 1e-12 * np.abs(turned).max(axis=0), turned, 0)
        axes.append(sparse.coo_array(turned.T))
        rates.append(np.where(own > 1e-12 * own.max(), own, 0))
    rotation = sparse.csr_array(sparse.block_diag(axes))[:, np.argsort(np.concatenate(order))]
    return rotation, np.concatenate(rates)


def sample(
    model: BiasModel, pooling: Pooling, seed: int, *, low_rank: bool = False, **effort: Any
) -> tuple[dict[str, Floats], int]:
    """Each variable's draws, as (values, chains, draws), and the number of divergences.

    low_rank: adapt to the posterior's correlations, however many campaigns there are.
    """
    built, (n, p) = portfolio_model(model_data(model, pooling)), model.design.shape
    sizes = {"bias_terms": p, "spread": 1, "effect_spread": 1, "effect": n}
    wanted = pt.concatenate([pt.atleast_1d(built[name])[:size] for name, size in sizes.items()])
    density = Tape(built.value_vars, built.logp())
    kept = Tape(built.value_vars, built.replace_rvs_by_values([wanted])[0])

    def gradient() -> Any:
        # This runs on nutpie's thread. Unless one claim on its Python state is never released, each gradient
        # makes a new state and drops it again, which takes twice as long as the gradient itself.
        ctypes.pythonapi.PyGILState_Ensure()
        return density.value_and_gradient()

    def keeper(*_: int) -> Any:
        evaluate = kept.function()
        return lambda point: {"kept": evaluate(point)}

    target = from_pyfunc(
        density.size,
        gradient,
        keeper,
        [np.dtype(float)],
        [(sum(sizes.values()),)],
        ["kept"],
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).uniform(-1, 1, density.size),
    )
    with warnings.catch_warnings():
        # The option's new name is unknown to the last nutpie for Python 3.11.
        warnings.filterwarnings("ignore", message="`low_rank_modified_mass_matrix` is deprecated")
        trace = nutpie.sample(
            target,
            seed=seed,
            low_rank_modified_mass_matrix=low_rank or n <= _LOW_RANK_CAMPAIGNS,
            save_warmup=False,
            progress_bar=False,
            cores=1 if n < _THREADED_CAMPAIGNS else None,
            **effort,
        )
    values = trace.posterior["kept"].to_numpy().transpose(2, 0, 1) * model.spread_sd
    draws = dict(zip(sizes, np.split(values, np.cumsum(list(sizes.values()))[:-1]), strict=True))
    return draws, int(trace.sample_stats["diverging"].sum())
