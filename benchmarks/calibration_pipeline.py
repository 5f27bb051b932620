"""The correction from customer rows, through the real pipeline, with a confounder that no column shows.

python -m benchmarks.calibration_pipeline [--portfolios 4] [--campaigns 24] [--holdouts 8] [--customers 60000]
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.calibration import coverage, rmse
from rnnm_dagster.home import Home
from rnnm_dagster.pipeline.launch import refresh
from rnnm_dagster.simulation.portfolio import write_portfolio
from rnnm_dagster.terms import KEY
from rnnm_dagster.warehouse.results import read_results


def published(seed: int, **sizes: int) -> pd.DataFrame:
    """One portfolio's published lifts beside the truth."""
    with TemporaryDirectory() as folder:
        truth = write_portfolio(folder, seed=seed, settings={"projections": 10}, **sizes)
        home = Home(Path(folder))
        outcome = refresh(home)
        if outcome.failed or not outcome.published:
            raise RuntimeError(f"The refresh failed: {outcome}")
        tables = read_results(home)
    return (
        truth[[*KEY, "att"]]
        .rename(columns={"att": "truth"})
        .merge(tables["corrected_lift"][[*KEY, "lift", "lift_low", "lift_high", "evidence"]], on=KEY)
        .merge(tables["median_att"][[*KEY, "att", "ci_low", "ci_high"]], on=KEY)
        .merge(tables["discrepancy"][[*KEY, "holdout_att"]], on=KEY, how="left")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"portfolios": 4, "campaigns": 24, "holdouts": 8, "customers": 60_000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    sizes = vars(parser.parse_args())
    results = pd.concat(published(seed, **sizes) for seed in range(sizes.pop("portfolios")))
    print("| outcome | evidence | lifts | RMSE | of matched | of holdout | coverage | of matched |")
    print("| --- | --- |" + " ---: |" * 6)
    for (outcome, evidence), rows in results.groupby(["outcome", "evidence"]):
        errors = [f"{rmse(rows, column):.3g}".replace("nan", "") for column in ("lift", "att", "holdout_att")]
        matched = rows["truth"].between(rows["ci_low"], rows["ci_high"]).mean()
        cells = [outcome, evidence, str(len(rows)), *errors, f"{coverage(rows):.1%}", f"{matched:.1%}"]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
