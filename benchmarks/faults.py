"""What killing a refresh loses, and how the files grow: `python -m benchmarks.faults`."""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from time import perf_counter

import pandas as pd

from rnnm_dagster.home import Home
from rnnm_dagster.simulation.campaign import simulate_campaign
from rnnm_dagster.simulation.portfolio import write_portfolio
from rnnm_dagster.warehouse.results import read_results

# One table or more from every stage, so that a mix of two refreshes equals neither.
COMPARED = (
    "raw_campaigns", "matching_scores", "projection_att", "median_att", "holdout_lift", "discrepancy",
    "bias_parameters", "corrected_lift", "campaign_money",
)  # fmt: skip


def write_home(home: Home, seed: int = 0, holdouts: int = 2, **settings: object) -> Home:
    """Three small campaigns, all of whose rows change with the seed."""
    write_portfolio(
        home.root, campaigns=3, holdouts=holdouts, customers=3000, base_rate=0.3, seed=seed, settings=settings
    )
    return home


def start_refresh(home: Home, *before: str) -> subprocess.Popen:
    command = [*before, sys.executable, "-m", "rnnm_dagster", "refresh", "--json", "--home", str(home.root)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, start_new_session=True)


def finish(refresh: subprocess.Popen, timeout: float = 600) -> str:
    output, errors = refresh.communicate(timeout=timeout)
    if refresh.returncode:
        raise RuntimeError(f"The refresh ended with {refresh.returncode}:\n{errors}")
    return output


def kill(refresh: subprocess.Popen) -> str:
    """Returns what it had said of its progress."""
    os.killpg(refresh.pid, signal.SIGKILL)
    return refresh.communicate()[1]


def figures(home: Home) -> pd.Series:
    """The published numbers, end to end."""
    tables = read_results(home)
    return pd.concat({name: tables[name].select_dtypes("float").unstack() for name in COMPARED})


def same(first: pd.Series, second: pd.Series) -> bool:
    if not first.index.equals(second.index):
        return False
    return bool((((first - second).abs() <= 1e-7 * first.abs()) | (first.isna() & second.isna())).all())


def kill_repeatedly(folder: Path, kills: int, seed: int = 0) -> tuple[Counter, Counter]:
    """Counts of what happened, and of the steps that were killed.

    Each refresh is killed at a random moment, unless it ends first, so most take up after a kill. When one
    ends, its results must equal those of a home that was never disturbed, and then all the data changes.
    """
    home = write_home(Home(folder / "killed"), seed=0)
    finish(start_refresh(home))
    started = perf_counter()
    finish(start_refresh(calm := write_home(Home(folder / "calm"), seed=1)))
    duration = perf_counter() - started
    expected = [figures(home), figures(calm)]

    chance, counts, steps = random.Random(seed), Counter(), Counter()
    write_home(home, seed=(data := 1))
    while True:
        refresh, last = start_refresh(home), counts["kills"] == kills
        try:
            finish(refresh, timeout=600 if last else chance.uniform(0.1, 1) * duration)
        except subprocess.TimeoutExpired:
            said = kill(refresh).splitlines()
            if last:
                raise
            steps[said[-1] if said else "Starting"] += 1
            counts["kills"] += 1
            published = figures(home)
            counts["whole"] += any(same(published, complete) for complete in expected)
            continue
        counts["finished"] += 1
        counts["right"] += same(figures(home), expected[data])
        if last:
            return counts, steps
        write_home(home, seed=(data := 1 - data))


def megabytes(path: Path) -> float:
    return sum(file.lstat().st_size for file in [path, *path.rglob("*")] if file.is_file()) / 1e6


def show_growth(folder: Path, refreshes: int) -> None:
    """Before each refresh, one campaign gets new rows."""
    from rnnm_dagster.pipeline.launch import refresh

    home = write_home(Home(folder / "growing"))
    parts = ("warehouse.duckdb", "published", "customers", "dagster", "")
    print("| refreshes | " + " | ".join(f"{part or 'all'}, MB" for part in parts) + " |")
    print("| --- " * (len(parts) + 1) + "|")
    for day in range(1, refreshes + 1):
        frame = simulate_campaign(customers=3000, base_rate=0.3, seed=day).frame
        frame.to_parquet(home.root / "campaigns" / "sim_brand.parquet")
        if not (outcome := refresh(home)).success:
            raise RuntimeError(f"Refresh {day} failed: {outcome}")
        if day in (1, 10, refreshes) or day % 25 == 0:
            sizes = " | ".join(f"{megabytes(home.output / part):.1f}" for part in parts)
            print(f"| {day} | {sizes} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--refreshes", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.kills:
            counts, steps = kill_repeatedly(Path(folder), options.kills, options.seed)
            print("| kills | left one complete refresh | refreshes that ended | equal to undisturbed |")
            print("| --- " * 4 + "|")
            print("| {kills} | {whole} | {finished} | {right} |".format_map(counts))
            print(
                f"\nKilled in: {', '.join(f'{step} ({n})' for step, n in steps.most_common())}\n", flush=True
            )
        if options.refreshes:
            show_growth(Path(folder), options.refreshes)


if __name__ == "__main__":
    main()
