"""A fit beside the plain PyMC model that samples every parameter, each in a fresh process.

python -m benchmarks.calibration_speed [--draws 2000]

Both run twice and the second run counts, so that both have PyTensor's disk cache. Imports are not timed.
"""

import argparse
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import arviz as az
import pandas as pd
import pymc as pm

from benchmarks.calibration_portfolio import World, simulate
from rnnm_dagster import correct_bias

PRIORS = {"mean_sd": 0.5, "attribute_sd": 0.5, "spread_sd": 0.3}
Fit = Callable[[pd.DataFrame, int], float]


def plain(frame: pd.DataFrame, draws: int, sampler: str = "pymc") -> float:
    """The smallest bulk ESS of the mean, the attribute's effect and the spread."""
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


def two_outcomes(fit: Fit, draws: int) -> list[float]:
    """Seconds and ESS for a first outcome, then for a second with another number of holdouts."""
    figures = []
    for holdouts in (8, 11):
        frame = simulate(World(holdouts=holdouts), seed=holdouts)
        start = time.perf_counter()
        ess = fit(frame, draws)
        figures += [time.perf_counter() - start, ess]
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=2000, help="draws and tuning steps of the plain model")
    draws = parser.parse_args().draws
    print("| fit | first outcome, s | lowest ESS | second outcome, s | lowest ESS |\n| --- |" + " ---: |" * 4)
    for name, fit in {
        "`correct_bias`": ours,
        "plain model": plain,
        "plain model, nutpie": plain_nutpie,
    }.items():
        for _ in range(2):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                figures = pool.submit(two_outcomes, fit, draws).result()
        print("| {} | {:.2f} | {:,.0f} | {:.2f} | {:,.0f} |".format(name, *figures), flush=True)


if __name__ == "__main__":
    main()
