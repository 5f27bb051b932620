"""The default's error and coverage beside its peers: `python -m benchmarks.accuracy [--set development]`.

The peers are slow, so the ratios come from the first draws only, the same ones for all. grf and BART run
with `--rscript`, which needs R's packages grf and dbarts (conda-forge has them as r-grf and r-dbarts).
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import histories, intricate
from benchmarks.designs import designs
from benchmarks.draws import print_row, workers
from benchmarks.peer import double_ml, forests
from rnnm_dagster import estimate

_DRAWS_PER_R_PROCESS = 4


def design_set(name: str, data: Path | None) -> dict:
    """Defaults are chosen on `development`, and never on `held-out`."""
    if name == "development":
        return designs(data) | intricate.DEVELOPMENT | histories.DEVELOPMENT
    return intricate.HELD_OUT | histories.HELD_OUT


def ours(design, seed: int) -> dict:
    draw = design(seed)
    found = estimate(draw.frame, **draw.columns)
    withheld = found.withheld is not None
    return {
        "error": found.att - draw.truth,
        "safe": withheld or found.ci_low <= draw.truth <= found.ci_high,
        "withheld": withheld,
    }


def theirs(design, rscript: str | None, seeds: list[int]) -> pd.DataFrame:
    """Each peer's errors."""
    draws, rows = [design(seed) for seed in seeds], []
    for seed, draw in zip(seeds, draws, strict=True):
        np.random.seed(seed)  # DoubleML draws its folds from the global generator
        matched = estimate(draw.frame, **draw.columns, method="propensity").att
        rows.append({"DoubleML": double_ml(draw.frame, **draw.columns, threads=1)[0], "propensity": matched})
    atts = pd.DataFrame(rows)
    if rscript:
        atts = atts.join(forests([draw.frame for draw in draws], rscript))
    return atts.sub([draw.truth for draw in draws], axis=0)


def peer_errors(name: str, design, each, options: argparse.Namespace) -> pd.DataFrame:
    kept = options.keep and options.keep / f"{name}-{options.compared}{'-r' * bool(options.rscript)}.csv"
    if kept and kept.exists():
        return pd.read_csv(kept)
    seeds = list(range(options.compared))
    batches = [seeds[first : first + _DRAWS_PER_R_PROCESS] for first in seeds[::_DRAWS_PER_R_PROCESS]]
    errors = pd.concat(each(partial(theirs, design, options.rscript), batches), ignore_index=True)
    if kept:
        errors.to_csv(kept, index=False)
    return errors


def ratio(own: pd.Series, other: pd.Series) -> tuple[float, float]:
    """Of the mean squared errors on the draws that both have, and its standard error."""
    own, other = own[other.index] ** 2, other**2
    value = own.mean() / other.mean()
    return value, np.std(own - value * other) / other.mean() / np.sqrt(len(own))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=["development", "held-out"], default="held-out")
    parser.add_argument("--data", type=Path, help="a folder with hillstrom.csv and acic2016/")
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--compared", type=int, default=20, help="draws for the peers")
    parser.add_argument("--rscript", help="the path of Rscript")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the peers' errors for later runs")
    parser.add_argument("--designs", nargs="*")
    options = parser.parse_args()

    ratios, wanted = [], design_set(options.set, options.data)
    header = ["design", "bias", "RMSE", "covered or withheld", "withheld", "best peer", "MSE / the best's"]
    print_row(header, header=True)
    with workers() as each:
        for name in options.designs or wanted:
            rows = pd.DataFrame(each(partial(ours, wanted[name]), range(options.draws)))
            cells = [name, rows["error"].mean(), np.sqrt(np.mean(rows["error"] ** 2))]
            cells += [f"{rows[column].mean():.1%}" for column in ("safe", "withheld")]
            if options.compared:
                errors = peer_errors(name, wanted[name], each, options)
                best = (errors**2).mean().idxmin()
                ratios.append(ratio(rows["error"], errors[best]))
                cells += [best, "{:.2f} ± {:.2f}".format(*ratios[-1])]
            print_row(cells)
    if ratios:
        print(f"\nGeometric mean against the best peer: {np.exp(np.log(np.array(ratios)[:, 0]).mean()):.2f}")


if __name__ == "__main__":
    main()
