"""Does following the plan lower a portfolio's error faster than picking holdouts at random?

python -m benchmarks.calibration_plan [--portfolios 200]
"""

import argparse

import numpy as np
import pandas as pd

from benchmarks.calibration_portfolio import World, observe, true_campaigns
from rnnm_dagster.calibration.lift import corrected_lift
from rnnm_dagster.calibration.planning import plan_holdouts
from rnnm_dagster.calibration.portfolio import prepare_portfolio

WORLD = World(holdouts=0)
STEPS = 8


def squared_errors(seed: int, steps: int = STEPS) -> pd.DataFrame:
    """Mean squared error of the campaigns' incremental conversions after each holdout, by way of picking.

    The random pick gets the share that the plan asked for at that step. The plan picks large campaigns, so
    a third way picks at random and withholds as many customers as the plan did, up to 80% of the audience.
    """
    rng = np.random.default_rng(seed)
    truth = true_campaigns(WORLD, rng)
    audience = (truth["n_treated"] + truth["n_control"]).to_numpy()
    unheld = observe(truth, np.zeros(len(truth)), rng)
    frames = {way: unheld.copy() for way in ("plan", "random, same share", "random, same customers")}
    portfolio = prepare_portfolio(unheld, attributes=WORLD.attributes)
    errors = []
    for at_random in rng.permutation(len(truth))[:steps]:
        advice = plan_holdouts(portfolio, steps=1).iloc[0]
        picks = [
            (truth.index[truth["campaign"] == advice["campaign"]][0], advice["holdout_share"]),
            (at_random, advice["holdout_share"]),
            (at_random, min(0.8, advice["holdout_size"] / audience[at_random])),
        ]
        errors.append({})
        for (way, frame), (pick, share) in zip(frames.items(), picks, strict=True):
            frame.loc[[pick]] = observe(truth.loc[[pick]], np.array([share]), rng)
            prepared = prepare_portfolio(frame, attributes=WORLD.attributes)
            miss = (corrected_lift(prepared, None)["lift"] - truth["truth"]) * truth["n_treated"]
            errors[-1][way] = (miss**2).mean()
            portfolio = prepared if way == "plan" else portfolio
    return pd.DataFrame(errors, index=range(1, steps + 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--portfolios", type=int, default=200)
    runs = pd.concat(squared_errors(seed) for seed in range(parser.parse_args().portfolios))
    print("RMSE of a campaign's incremental conversions\n")
    print(f"| holdouts | {' | '.join(runs)} |\n| ---: |" + " ---: |" * runs.shape[1])
    for step, errors in np.sqrt(runs.groupby(level=0).mean()).iterrows():
        print(f"| {step} | {' | '.join(f'{error:.0f}' for error in errors)} |")


if __name__ == "__main__":
    main()
