"""Accuracy and coverage of the bias correction over simulated portfolios.

python -m benchmarks.calibration [--portfolios 40] [--full]
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.calibration_portfolio import World, simulate
from rnnm_dagster.calibration.lift import corrected_lift
from rnnm_dagster.calibration.portfolio import prepare_portfolio
from rnnm_dagster.calibration.posterior import DRAWS, effect_names, fit_posterior
from rnnm_dagster.calibration.sampler import sample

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
    "noisy campaigns": replace(BASE, exposed=20_000),
    "small campaigns": replace(BASE, exposed=5000),
    "small campaigns, bias of 1 baseline": replace(BASE, exposed=5000, mean_bias=1, holdouts=20),
}


def corrected(frame: pd.DataFrame, seed: int, *, fit: str = "short", **options) -> pd.DataFrame:
    """The lifts, and as `plain` those of the model that `priors` asks for. fit: short, full or unpooled."""
    portfolio = prepare_portfolio(frame, **options)
    (outcome,) = portfolio.outcomes
    if fit == "unpooled":
        draws = None
    elif fit == "full":
        draws = fit_posterior(portfolio, seed=seed).draws
    else:
        effects = sample(outcome.model, outcome.pooling, seed + 1, chains=1, tune=200, draws=600)[0]["effect"]
        index = pd.MultiIndex.from_product([effect_names(outcome), [0], range(600)], names=DRAWS[1:4])
        draws = index.to_frame(index=False).assign(outcome=outcome.name, value=effects.ravel())
    plain = prepare_portfolio(frame, **options, priors={"attribute_sd": outcome.priors.attribute_sd})
    lift = corrected_lift(portfolio, draws).assign(plain=corrected_lift(plain, None)["lift"])
    return frame.merge(lift.drop(columns="outcome"), on="campaign").assign(portfolio=seed)


def study(world: World, portfolios: int, *, scale: str = "relative", fit: str = "short") -> pd.DataFrame:
    """Every campaign of every portfolio, with its truth."""
    options = {"attributes": world.attributes, "scale": scale, "fit": fit}
    return pd.concat(
        [corrected(simulate(world, seed), seed, **options) for seed in range(portfolios)], ignore_index=True
    )


def rmse(rows: pd.DataFrame, column: str) -> float:
    return float(np.sqrt(((rows[column] - rows["truth"]) ** 2).mean(skipna=False)))


def coverage(rows: pd.DataFrame) -> float:
    return float(rows["truth"].between(rows["lift_low"], rows["lift_high"]).mean())


def print_row(name: str, rows: pd.DataFrame) -> None:
    cells = []
    for tested, against in ((False, "obs_att"), (True, "holdout_att")):
        own = rows[rows["holdout_att"].notna() == tested]
        cells += [f"{rmse(own, column) / rmse(own, against):.2f}" for column in ("lift", "plain")]
        cells.append(f"{coverage(own):.1%}")
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def print_ranking(rows: pd.DataFrame) -> None:
    for column in ("lift", "plain"):
        top = rows.loc[(rows[column] / rows["matched"]).groupby(rows["portfolio"]).idxmax()]
        shown, true = ((top[name] / top["matched"]).mean() for name in (column, "truth"))
        print(f"The top campaign by `{column}` shows {shown:.1%} of its baseline, for a true {true:.1%}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--portfolios", type=int, default=40)
    parser.add_argument(
        "--full", action="store_true", help="sample as the product does, and check convergence"
    )
    parser.add_argument("--only", nargs="+", help="the scenarios to run")
    options = parser.parse_args()
    print("| scenario | untested: error ratio | plain | coverage | tested: error ratio | plain | coverage |")
    print("| --- |" + " ---: |" * 6)
    runs = {name: (world, "relative") for name, world in SCENARIOS.items()}
    runs |= {f"{scale} scale": (BASE, scale) for scale in ("log", "additive")}
    for name in options.only or runs:
        rows = study(
            runs[name][0], options.portfolios, scale=runs[name][1], fit="full" if options.full else "short"
        )
        print_row(name, rows)
        if name == "noisy campaigns":
            print_ranking(rows)


if __name__ == "__main__":
    main()
