"""Coverage with awkward covariates: `python -m benchmarks.covariates`."""

import argparse
from functools import partial

import pandas as pd

from benchmarks import designs
from rnnm_dagster import estimate

DESIGNS = {
    **{
        f"{count} store numbers": partial(designs.stores, count=count, kind=int)
        for count in (20, 100, 150, 400, 1000, 4000)
    },
    "150 store numbers, weak targeting": partial(designs.stores, count=150, kind=int, targeting=0.15),
    "1000 store numbers, weak targeting": partial(designs.stores, count=1000, kind=int, targeting=0.25),
    "true counts": designs.counts,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--projections", type=int, default=50)
    options = parser.parse_args()
    print("| design | bias | RMSE | standard error | covered | withheld |\n" + "| --- " * 6 + "|")
    for name, design in DESIGNS.items():
        rows = []
        for draw in map(design, range(options.draws)):
            found = estimate(draw.frame, **draw.columns, projections=options.projections)
            error, covered = found.att - draw.truth, found.ci_low <= draw.truth <= found.ci_high
            rows.append((error, error**2, found.se, covered, bool(found.withheld)))
        bias, mse, se, covered, withheld = pd.DataFrame(rows).mean()
        figures = f"{bias:+.3f} | {mse**0.5:.3f} | {se:.3f} | {covered:.0%} | {withheld:.0%}"
        print(f"| {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
