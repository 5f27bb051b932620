"""Does the plan's promised narrowing come true, on the published intervals?

python -m benchmarks.calibration_plan [--portfolios 8] [--repeats 1]
"""

import argparse

import numpy as np
import pandas as pd

from benchmarks.calibration_portfolio import World, observe, true_campaigns
from rnnm_dagster.calibration.lift import corrected_lift
from rnnm_dagster.calibration.planning import plan_holdouts
from rnnm_dagster.calibration.portfolio import prepare_portfolio
from rnnm_dagster.calibration.posterior import fit_posterior

WORLDS = {
    "2 holdouts": World(campaigns=16, holdouts=2),
    "6 holdouts": World(campaigns=16, holdouts=6),
    "3 holdouts, biases far apart with heavy tails": World(
        campaigns=16, holdouts=3, spread=0.12, heavy_tails=True
    ),
}
STEPS = 3


def published(frame: pd.DataFrame, world: World, audience: pd.Series) -> tuple[float, pd.DataFrame]:
    """The root sum of squares of the intervals' widths for these audiences, and the plan."""
    portfolio = prepare_portfolio(frame, attributes=world.attributes)
    draws = fit_posterior(portfolio).draws
    lift = corrected_lift(portfolio, draws)
    width = np.linalg.norm((lift["lift_high"] - lift["lift_low"]) * audience)
    return float(width), plan_holdouts(portfolio, draws, steps=STEPS)


def follow(world: World, seed: int, repeats: int) -> tuple[float, float]:
    """The narrowing promised and got. Each planned campaign runs again, without the customers withheld."""
    rng = np.random.default_rng(seed)
    # Odd seeds draw holdouts from the audience, as logs do, and even ones from all customers.
    truth = true_campaigns(world, rng).assign(ghost=bool(seed % 2), holdout_of_audience=bool(seed % 2))
    frame = observe(truth, 0.15 * (truth.index < world.holdouts), rng)
    before, plan = published(frame, world, truth["n_treated"])
    shares = truth["campaign"].map(plan.set_index("campaign")["holdout_share"]).dropna()
    again = truth.loc[shares.index]
    again = again.assign(
        n_treated=(again["n_treated"] * (1 - shares)).astype(int),
        n_control=(again["n_control"] * (1 - shares * ~again["ghost"])).astype(int),
    )
    after = []
    for _ in range(repeats):
        frame.loc[again.index] = observe(again, shares.to_numpy(), rng)
        after.append(published(frame, world, truth["n_treated"])[0])
    return plan["cumulative_narrowing"].iloc[-1], 1 - np.nanmean(after) / before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--portfolios", type=int, default=8)
    parser.add_argument("--repeats", type=int, default=1)
    given = parser.parse_args()
    print("| start | promised | got | standard error of the gap |\n| --- | ---: | ---: | ---: |")
    for number, (name, world) in enumerate(WORLDS.items()):
        seeds = range(100 * number, 100 * number + given.portfolios)
        runs = pd.DataFrame([follow(world, seed, given.repeats) for seed in seeds]).dropna()
        print(
            f"| {name} | {runs[0].mean():.1%} | {runs[1].mean():.1%} | {(runs[0] - runs[1]).sem():.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
