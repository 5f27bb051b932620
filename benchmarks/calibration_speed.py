"""A fit beside the plain PyMC model that samples every parameter, each in a fresh process.

python -m benchmarks.calibration_speed [--draws 2000] [--own]

Each runs with empty caches, and then again. Figures are seconds of processor time, and the first outcome's
include importing PyMC and compiling.
"""

import argparse
import multiprocessing
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import pandas as pd

from benchmarks.calibration_portfolio import World, simulate
from rnnm_dagster import correct_bias

PRIORS = {"mean_sd": 0.5, "attribute_sd": 0.5, "spread_sd": 0.3}
Fit = Callable[[pd.DataFrame, int], float]


def plain(frame: pd.DataFrame, draws: int, sampler: str = "pymc") -> float:
    """The smallest bulk ESS of the mean, the attribute's effect and the spread."""
    import arviz as az
    import pymc as pm

    breadth = ((frame["breadth"] - frame["breadth"].mean()) / frame["breadth"].std(ddof=0)).to_numpy()
    tested = frame["holdout_att"].notna().to_numpy()
    held = frame[tested]
    with pm.Model():
        mean = pm.Normal("mean", 0, PRIORS["mean_sd"])
        slope = pm.Normal("slope", 0, PRIORS["attribute_sd"])
        spread = pm.HalfNormal("spread", PRIORS["spread_sd"])
        noise = (held["obs_se"] ** 2 + held["holdout_se"] ** 2).to_numpy()
        gap = (held["obs_att"] - held["holdout_att"]).to_numpy()
        pm.Normal("gap", mean + slope * breadth[tested], pm.math.sqrt(noise + spread**2), observed=gap)
        bias = pm.Deterministic("bias", mean + slope * breadth + spread * pm.Normal("own", shape=len(frame)))
        pm.Deterministic("lift", frame["obs_att"].to_numpy() - bias)
        trace = pm.sample(
            draws,
            tune=draws,
            chains=4,
            target_accept=0.95,
            random_seed=0,
            progressbar=False,
            nuts_sampler=sampler,
        )
    return min(float(az.ess(trace.posterior[name].to_numpy())) for name in ("mean", "slope", "spread"))


def plain_nutpie(frame: pd.DataFrame, draws: int) -> float:
    return plain(frame, draws, "nutpie")


def ours(frame: pd.DataFrame, draws: int) -> float:
    """The whole of `correct_bias`, with its own number of draws."""
    fit = correct_bias(
        frame.drop(columns="holdout_cov"), attributes=["breadth"], scale="additive", priors=PRIORS
    )
    return float(fit.diagnostics["ess_bulk"].iloc[0])


def pooled(frame: pd.DataFrame, draws: int) -> float:
    return float(correct_bias(frame, attributes=["breadth"]).diagnostics["ess_bulk"].iloc[0])


def two_outcomes(fit: Fit, draws: int) -> list[float]:
    """Seconds and ESS for a first outcome, then for a second with another number of holdouts."""
    figures = []
    for holdouts in (8, 11):
        frame = simulate(World(holdouts=holdouts), seed=holdouts)
        start = sum(os.times()[:4])
        ess = fit(frame, draws)
        figures += [sum(os.times()[:4]) - start, ess]
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=2000, help="draws and tuning steps of the plain model")
    parser.add_argument("--own", action="store_true", help="leave out the plain model")
    options = parser.parse_args()
    fits = {"`correct_bias`": pooled, "`correct_bias` with `priors`": ours}
    fits |= {} if options.own else {"plain model": plain, "plain model, nutpie": plain_nutpie}
    print("| fit | caches | first outcome, s | lowest ESS | second outcome, s | lowest ESS |")
    print("| --- | --- |" + " ---: |" * 4)
    for name, fit in fits.items():
        with tempfile.TemporaryDirectory() as folder:
            os.environ.update(NUMBA_CACHE_DIR=folder, PYTENSOR_FLAGS=f"base_compiledir={folder}")
            for caches in ("empty", "filled"):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    figures = pool.submit(two_outcomes, fit, options.draws).result()
                row = "| {} | {} | {:.2f} | {:,.0f} | {:.2f} | {:,.0f} |".format(name, caches, *figures)
                print(row, flush=True)


if __name__ == "__main__":
    main()
