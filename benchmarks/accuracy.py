"""The default's error and coverage beside `rnnm` and DoubleML: `python -m benchmarks.accuracy --data FOLDER`.

The peer is slow, so the ratios come from the first draws only, the same ones for all three.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.designs import designs
from benchmarks.draws import print_row, workers
from benchmarks.peer import double_ml
from rnnm_dagster import estimate

HEADLINE = ("paper", "wide", "hillstrom", "acic")


def one_draw(name: str, data: Path | None, compared: int, seed: int) -> dict:
    draw = designs(data)[name](seed)
    found = estimate(draw.frame, **draw.columns)
    row = {
        "guided": found.att - draw.truth,
        "covered": found.ci_low <= draw.truth <= found.ci_high,
        "withheld": found.withheld is not None,
        "rnnm": estimate(draw.frame, **draw.columns, method="rnnm").att - draw.truth
        if seed < 3 * compared
        else None,
    }
    if seed < compared:
        np.random.seed(seed)  # DoubleML draws its folds from the global generator
        row["peer"] = double_ml(draw.frame, **draw.columns, threads=1)[0] - draw.truth
    return row


def ratio(rows: pd.DataFrame, other: str) -> tuple[float, float]:
    """Of the mean squared errors on the draws that both have, and its standard error."""
    ours, theirs = (rows[["guided", other]].dropna().to_numpy(float) ** 2).T
    value = ours.mean() / theirs.mean()
    return value, np.std(ours - value * theirs) / theirs.mean() / np.sqrt(len(ours))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with hillstrom.csv and acic2016/")
    parser.add_argument("--draws", type=int, default=500)
    parser.add_argument(
        "--compared", type=int, default=50, help="draws for the peer; rnnm gets three times as many"
    )
    parser.add_argument("--designs", nargs="*")
    options = parser.parse_args()

    against_peer = {}
    print_row(["design", "MSE", "bias", "MSE / rnnm's", "MSE / peer's", "coverage", "withheld"], header=True)
    with workers() as each:
        for name in options.designs or designs(options.data):
            rows = pd.DataFrame(
                each(partial(one_draw, name, options.data, options.compared), range(options.draws))
            )
            against_peer[name] = ratio(rows, "peer")[0]
            ratios = ["{:.3f} ± {:.3f}".format(*ratio(rows, other)) for other in ("rnnm", "peer")]
            shares = [f"{rows[column].mean():.1%}" for column in ("covered", "withheld")]
            print_row([name, (rows["guided"] ** 2).mean(), rows["guided"].mean(), *ratios, *shares])
    if set(HEADLINE) <= set(against_peer):
        mean = np.exp(np.mean([np.log(against_peer[name]) for name in HEADLINE]))
        print(f"\nGeometric mean against the peer on {', '.join(HEADLINE)}: {mean:.2f}")


if __name__ == "__main__":
    main()
