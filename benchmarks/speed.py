"""`estimate()` beside the peers, on all cores, in one run: `python -m benchmarks.speed [SECTION ...]`.

search: one `rnnm` projection against exact search libraries. peer: the default against DoubleML.
others: the same on other tables. methods: every method.
awkward: inputs that are slow for a careless implementation.
"""

import argparse
import os
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from time import perf_counter

import faiss
import numpy as np
import pandas as pd
from pykdtree.kdtree import KDTree
from scipy.spatial import cKDTree
from sklearn.neighbors import NearestNeighbors

from benchmarks import histories, intricate
from benchmarks.designs import Draw, designs
from benchmarks.draws import print_row
from benchmarks.peer import double_ml
from rnnm_dagster import estimate
from rnnm_dagster.api import estimate_customers
from rnnm_dagster.inputs.loading import customers_from_frame
from rnnm_dagster.matching.options import METHODS, Options
from rnnm_dagster.matching.pairing import Space, pair_up
from rnnm_dagster.matching.projections import random_directions
from rnnm_dagster.simulation.campaign import simulate_campaign, simulate_wide_campaign


def faiss_search(threads: int, points: np.ndarray, queries: np.ndarray) -> np.ndarray:
    faiss.omp_set_num_threads(threads)
    found = faiss.knn(queries, points, 1)[1][:, 0]
    faiss.omp_set_num_threads(os.cpu_count())
    return found


LIBRARIES = {
    "SciPy": lambda points, queries: cKDTree(points).query(queries, workers=-1)[1],
    "pykdtree": lambda points, queries: KDTree(points).query(queries)[1],
    "scikit-learn": lambda points, queries: (
        NearestNeighbors(n_jobs=-1).fit(points).kneighbors(queries, 1)[1][:, 0]
    ),
    "FAISS": partial(faiss_search, os.cpu_count()),
    # On some processors its kernel for few dimensions is several times faster on one thread than on two.
    "FAISS, 1 thread": partial(faiss_search, 1),
}


def seconds(work: Callable, patience: float = 2.0) -> float:
    """The best of up to five runs. A run that takes longer than `patience` is not repeated."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < patience:
        started = perf_counter()
        work()
        times.append(perf_counter() - started)
    return min(times)


def wide(rows: int, **scenario) -> tuple[pd.DataFrame, dict]:
    made = simulate_wide_campaign(customers=rows, seed=1, **scenario)
    return made.frame, {"treatment": "exposed", "outcome": "converted", "covariates": made.covariates}


def tables(data: Path | None) -> dict[str, Callable[[], Draw]]:
    """Real and simulated, with flags, categories and skewed numbers. The folder adds two more."""
    made, real = designs(data), histories.DEVELOPMENT | histories.HELD_OUT
    found = {
        "8 mixed covariates, 4,000": partial(made["revenue"], 7, customers=4000),
        "ratios of skewed columns, 10,000": partial(intricate.wallet, 7, rows=10_000),
        "15 numbers, targeted by rules, 20,000": partial(made["rules"], 7, rows=20_000),
        "209 flags, 20,000": partial(made["wide"], 7, customers=20_000),
        "CDNOW, a win-back, 23,570": partial(real["cdnow_lapsed"], 7, rows=None),
        "CDNOW, picked by a forest, 23,570": partial(real["cdnow_forest"], 7, rows=None),
        "400 stores, 50,000": partial(made["stores"], 7, rows=50_000),
        "209 flags, 200,000": partial(made["wide"], 7, customers=200_000),
        "8 mixed covariates, 1,000,000": partial(made["revenue"], 7, customers=1_000_000),
    }
    if data:
        found |= {"ACIC, 4,802": partial(made["acic"], 7), "Hillstrom, 10,000": partial(made["hillstrom"], 7)}
    return found


def other_tables() -> dict[str, Callable[[], Draw]]:
    """Nothing is tuned on these. They show whether the speed on `tables` carries over."""
    made = intricate.HELD_OUT
    return {
        "Friedman's function, 5,000": partial(made["friedman"], 11, rows=5000),
        "plainly logistic, 15,000": partial(made["plain"], 11, rows=15_000),
        "a checkerboard, 30,000": partial(made["checkerboard"], 11, rows=30_000),
        "100 weak confounders, 40,000": partial(designs(None)["many_weak"], 11, rows=40_000),
        "cells of recency, frequency and spend, 100,000": partial(made["cells"], 11, rows=100_000),
        "ratios of skewed columns, 500,000": partial(intricate.ratios, 11, rows=500_000),
    }


def against_peer(made: dict[str, Callable[[], Draw]]) -> None:
    print_row(["table and rows", "DoubleML, s", "guided, s", "ratio"], header=True)
    ratios = []
    for name, make in made.items():
        draw = make()
        theirs = seconds(partial(double_ml, draw.frame, **draw.columns, threads=-1))
        ours = seconds(partial(estimate, draw.frame, **draw.columns))
        ratios.append(theirs / ours)
        print_row([name, theirs, ours, ratios[-1]])
    print(f"\nGeometric mean: {np.exp(np.mean(np.log(ratios))):.1f}\n")


def search(rows: int) -> list:
    """Milliseconds a projection. The libraries are given the projected points, and keep no ties."""
    frame, columns = wide(rows)
    frame = frame.sort_values("exposed")
    x, n_control = frame[columns["covariates"]].to_numpy(np.float32), int((frame["exposed"] == 0).sum())
    directions = random_directions(x.shape[1], round(np.log(rows)), 0, Options()).astype(np.float32)
    points = (x - x.mean(axis=0)) / x.std(axis=0) @ directions
    theirs = [seconds(partial(find, points[:n_control], points[n_control:])) for find in LIBRARIES.values()]
    alone = seconds(partial(pair_up, Space(points, 1), n_control, slice(n_control, None)), patience=10)
    whole = seconds(partial(estimate, frame, **columns, method="rnnm"), patience=15) / 50
    ratios = [f"{min(theirs) / ours:.1f}" for ours in (alone, whole)]
    return [f"{rows:,}", *(f"{1000 * time:,.2f}" for time in (*theirs, alone, whole)), *ratios]


def awkward(rows: int) -> dict[str, Callable[[], tuple[pd.DataFrame, list[str], list[str]]]]:
    rng = np.random.default_rng(0)

    def shop(outcomes: int = 1, change: Callable = lambda x: x, count: int = rows, **scenario) -> tuple:
        made = simulate_campaign(customers=count, seed=1, **scenario)
        x = change(made.frame[made.covariates])
        ys = {
            f"y{n}": np.roll(made.frame[y], n // 2)
            for n, y in zip(range(outcomes), cycle(["converted", "revenue"]))
        }
        return pd.concat([x, made.frame["exposed"], pd.DataFrame(ys)], axis=1), list(x), list(ys)

    def alike(x: pd.DataFrame) -> pd.DataFrame:
        return x.iloc[np.where(rng.random(rows) < 0.99, 0, np.arange(rows))].reset_index(drop=True)

    return {
        "ordinary: 8 mixed covariates": shop,
        "99% of rows identical": partial(shop, change=alike),
        "a category with 100,000 levels": partial(
            shop,
            change=lambda x: x.assign(
                street=pd.Categorical(rng.permutation(rows) % 100_000).map("s{}".format)
            ),
        ),
        "1% treated": partial(shop, exposure_rate=0.01),
        "99% treated": partial(shop, exposure_rate=0.99),
        "ten outcomes": partial(shop, outcomes=10),
        f"5,000 covariates, {rows // 10:,} rows": partial(
            shop, count=rows // 10, design="wide", covariates=5000
        ),
    }


def estimate_all(frame: pd.DataFrame, covariates: list[str], outcomes: list[str], method: str) -> None:
    customers = customers_from_frame(frame, treatment="exposed", outcomes=outcomes, covariates=covariates)
    estimate_customers(customers, Options(method=method))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=["search", "peer", "others", "methods", "awkward"])
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 20_000, 200_000])
    parser.add_argument("--data", type=Path, help="a folder with hillstrom.csv and acic2016/")
    options = parser.parse_args()
    for rows in options.rows:  # loads the compiled kernels
        frame, columns = wide(rows)
        for method in ("guided", "rnnm"):
            estimate(frame, **columns, method=method, projections=1)

    if "search" in options.sections:
        print_row(
            ["rows", *LIBRARIES, "our search", "estimate() / 50", "ratio, search", "ratio, estimate()"], True
        )
        for rows in options.rows:
            print_row(search(rows))
    if "peer" in options.sections:
        against_peer(tables(options.data))
    if "others" in options.sections:
        against_peer(other_tables())
    if "methods" in options.sections:
        print_row(["rows", *METHODS], header=True)
        for rows in options.rows:
            frame, columns = wide(rows)
            print_row(
                [f"{rows:,}", *(seconds(partial(estimate, frame, **columns, method=m)) for m in METHODS)]
            )
    if "awkward" in options.sections:
        print_row([f"{options.rows[-1]:,} rows", "guided, s", "rnnm, s"], header=True)
        for name, make in awkward(options.rows[-1]).items():
            inputs = make()
            print_row(
                [name, *(seconds(partial(estimate_all, *inputs, method)) for method in ("guided", "rnnm"))]
            )


if __name__ == "__main__":
    main()
