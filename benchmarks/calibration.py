"""Accuracy and coverage of the bias correction over simulated portfolios.

python -m benchmarks.calibration [--portfolios 200] [--sampled 50]
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.calibration_portfolio import World, simulate
from rnnm_dagster.calibration.discrepancy import discrepancy_table
from rnnm_dagster.calibration.lift import corrected_lift
from rnnm_dagster.calibration.portfolio import prepare_portfolio
from rnnm_dagster.calibration.posterior import fit_posterior

BASE = World()
SCENARIOS = {
    "8 holdouts": BASE,
    "1 holdout": replace(BASE, holdouts=1),
    "3 holdouts": replace(BASE, holdouts=3),
    "20 holdouts": replace(BASE, holdouts=20),
    "no bias": replace(BASE, mean_bias=0, spread=0, attribute_effect=0),
    "heavy-tailed bias": replace(BASE, heavy_tails=True, spread=0.08),
    "untested 20 times stronger": replace(BASE, untested_lift=1.0),
    "12 attributes, 8 holdouts": replace(BASE, idle_attributes=11),
    "bias of 2 baselines": replace(BASE, mean_bias=2, spread=0.5, attribute_effect=0.3),
    "bias of 2 baselines, 1 holdout": replace(
        BASE, mean_bias=2, spread=0.5, attribute_effect=0.3, holdouts=1
    ),
    "widely varying bias": replace(BASE, spread=0.25),
    "small campaigns": replace(BASE, exposed=5000),
    "small campaigns, bias of 1 baseline": replace(BASE, exposed=5000, mean_bias=1, holdouts=20),
}


def study(world: World, portfolios: int, *, scale: str = "relative", sampled: bool = False) -> pd.DataFrame:
    """Every campaign of every portfolio, with its truth, its lift and Rosenman's shrinkers."""
    results = []
    for seed in range(portfolios):
        frame = simulate(world, seed)
        portfolio = prepare_portfolio(frame, attributes=world.attributes, scale=scale)
        lift = corrected_lift(portfolio, fit_posterior(portfolio, seed=seed).draws if sampled else None)
        kappas = discrepancy_table(portfolio)[["campaign", "kappa1_att", "kappa2_att"]]
        results.append(frame.merge(lift, on="campaign").merge(kappas, on="campaign", how="left"))
    return pd.concat(results, ignore_index=True)


def rmse(rows: pd.DataFrame, column: str) -> float:
    return float(np.sqrt(((rows[column] - rows["truth"]) ** 2).mean(skipna=False)))


def coverage(rows: pd.DataFrame) -> float:
    return float(rows["truth"].between(rows["lift_low"], rows["lift_high"]).mean())


def print_row(name: str, rows: pd.DataFrame) -> None:
    tested, untested = rows[rows["holdout_att"].notna()], rows[rows["holdout_att"].isna()]
    ratios = [
        rmse(tested, column) / rmse(tested, "holdout_att") for column in ("lift", "kappa1_att", "kappa2_att")
    ]
    cells = [f"{rmse(untested, 'lift') / rmse(untested, 'obs_att'):.2f}", f"{coverage(untested):.1%}"]
    cells += [*(f"{ratio:.2f}" for ratio in ratios), f"{coverage(tested):.1%}"]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--portfolios", type=int, default=200)
    parser.add_argument("--sampled", type=int, default=50, help="portfolios to run through PyMC as well")
    options = parser.parse_args()
    print("| scenario | untested: error ratio | coverage | tested: error ratio | κ1+ | κ2+ | coverage |")
    print("| --- |" + " ---: |" * 6)
    for name, world in SCENARIOS.items():
        print_row(name, study(world, options.portfolios))
    for scale in ("log", "additive"):
        print_row(f"8 holdouts, `{scale}` scale", study(BASE, options.portfolios, scale=scale))
    if options.sampled:
        print_row(f"8 holdouts, first {options.sampled}, exact", study(BASE, options.sampled))
        print_row(f"8 holdouts, first {options.sampled}, sampled", study(BASE, options.sampled, sampled=True))


if __name__ == "__main__":
    main()
