"""Time and peak memory of the interfaces, each in a process of its own: `python -m benchmarks.pipeline`.

`sizes` sets a bare estimate() against the CLI and the pipeline, on one campaign of 209 flags in Parquet.
`portfolio` times a cold refresh, one with nothing new, and one with a campaign added.
`--demo-against FOLDER` times only the demo's cold refresh, by turns here and in that other checkout.
"""

import argparse
import json
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import yaml

HERE = Path(__file__).resolve().parents[1]
RNNM = ("-m", "rnnm_dagster")
BARE = """
import json, sys, time
import pandas as pd
from rnnm_dagster import estimate
frame = pd.read_parquet(sys.argv[1])
started = time.perf_counter()
result = estimate(frame, treatment="exposed", outcome="converted", covariates=["pre_*"], method=sys.argv[2])
print(json.dumps({"att": result.att, "seconds": time.perf_counter() - started}))
"""


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_gb: float
    output: str
    cpu_seconds: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.peak_gb:.2f} GB"


def run_python(*arguments: object, checkout: Path = HERE) -> Run:
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            stdout=output,
            stderr=errors,
            cwd=checkout,
            env=environment,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise RuntimeError(f"{process.args} ended with {process.returncode}:\n{errors.read()}")
        peak_gb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
        return Run(seconds, peak_gb, output.read(), usage.ru_utime + usage.ru_stime)


def apart(function: Callable, *arguments: object) -> object:
    """A child's peak memory starts from its parent's, so this process never holds data itself."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def write_wide(home: Path, rows: int, method: str) -> float:
    from rnnm_dagster.simulation.campaign import simulate_wide_campaign

    campaign = simulate_wide_campaign(customers=rows)
    campaign.frame.to_parquet(home / "wide.parquet", index=False)
    entry = {
        "file": "wide.parquet",
        "treatment": "exposed",
        "outcomes": ["converted"],
        "covariates": ["pre_*"],
    }
    (home / "campaigns.yaml").write_text(
        yaml.safe_dump({"settings": {"method": method}, "campaigns": [entry]})
    )
    return campaign.att["converted"]


def write_many(home: Path, campaigns: int, holdouts: int, rows: int) -> None:
    from rnnm_dagster.simulation.portfolio import write_portfolio

    write_portfolio(home, campaigns=campaigns, holdouts=holdouts, customers=rows)


def refresh(home: Path) -> Run:
    return run_python(*RNNM, "refresh", "--json", "--home", home)


def one_campaign(rows: int, method: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        truth = apart(write_wide, home, rows, method)
        bare = run_python("-c", BARE, home / "wide.parquet", method)
        columns = ("--treatment", "exposed", "--outcome", "converted", "--covariates", "pre_*")
        cli = run_python(*RNNM, "estimate", home / "wide.parquet", *columns, "--method", method, "--json")
        pipeline = refresh(home)
    call = json.loads(bare.output)
    atts = call["att"], json.loads(cli.output)["att"], json.loads(pipeline.output)["lifts"][0]["obs_att"]
    if max(atts) - min(atts) > 1e-6:
        raise RuntimeError(f"The API, the CLI and the pipeline disagree: {atts}")
    return (
        f"| {rows:,} | {call['seconds']:.1f} s | {bare} | {cli} | {pipeline} "
        f"| {pipeline.seconds / bare.seconds:.2f} | {call['att']:.4f} ({truth:.4f}) |"
    )


def portfolio(campaigns: int, rows: int) -> str:
    holdouts = min(campaigns, max(4, campaigns // 6))
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        apart(write_many, home, campaigns + 1, holdouts, rows)
        config = home / "campaigns.yaml"
        whole = yaml.safe_load(config.read_text())
        config.write_text(yaml.safe_dump(whole | {"campaigns": whole["campaigns"][:-1]}))
        cold, idle = refresh(home), refresh(home)
        config.write_text(yaml.safe_dump(whole))
        added = refresh(home)
    return (
        f"| {campaigns} | {cold} | {cold.seconds / campaigns:.2f} s | {idle} "
        f"| 1/{cold.seconds / idle.seconds:.1f} | {added} |"
    )


def demo_against(other: Path, rounds: int) -> None:
    """Cold is an empty warehouse. Each checkout first runs the demo untimed, which compiles its kernels."""
    runs: dict[Path, list[Run]] = {other: [], HERE: []}
    with tempfile.TemporaryDirectory() as folder:
        homes = {checkout: Path(folder, str(number)) for number, checkout in enumerate(runs)}
        for checkout, home in homes.items():
            run_python(*RNNM, "demo", "--home", home, checkout=checkout)
        for checkout, home in [*homes.items()] * rounds:
            shutil.rmtree(home / "warehouse")
            runs[checkout].append(run_python(*RNNM, "refresh", "--home", home, checkout=checkout))
    print("| checkout | cold refresh | CPU |\n| --- | --- | --- |")
    for checkout, own in runs.items():
        seconds = ", ".join(f"{run.seconds:.1f} s" for run in own)
        print(f"| {checkout} | {seconds} | {statistics.median(run.cpu_seconds for run in own):.1f} s |")
    medians = {checkout: statistics.median(run.seconds for run in own) for checkout, own in runs.items()}
    print(f"\nThis checkout is {medians[other] / medians[HERE]:.2f} times as fast.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="*", default=[20_000, 200_000, 2_000_000])
    parser.add_argument("--method", default="guided", help="The estimator, for --sizes.")
    parser.add_argument("--portfolio", type=int, nargs="*", default=[10, 500], help="Numbers of campaigns.")
    parser.add_argument("--portfolio-rows", type=int, default=20_000)
    parser.add_argument("--demo-against", type=Path, metavar="FOLDER", help="Another checkout.")
    parser.add_argument("--rounds", type=int, default=1, help="Timed refreshes of each, for --demo-against.")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    if options.demo_against:
        demo_against(options.demo_against.resolve(), options.rounds)
        return

    print(
        f"`rnnm --help`: {min(run_python(*RNNM, '--help').seconds for _ in range(5)):.2f} s, the best of 5\n"
    )
    # Each section first runs small and unreported, to fill the caches of compiled code.
    if options.sizes:
        one_campaign(2000, options.method)
        print(
            f"One campaign of 209 covariates, `{options.method}`. A script reads it and calls estimate().\n"
        )
        print("| rows | call | script | rnnm estimate | rnnm refresh | refresh / script | ATT (true) |")
        print("| --- " * 7 + "|")
        for rows in options.sizes:
            print(one_campaign(rows, options.method))
    if options.portfolio:
        with tempfile.TemporaryDirectory() as folder:
            apart(write_many, Path(folder), 4, 4, 4000)
            refresh(Path(folder))
        print(
            f"\n`rnnm refresh`, with {options.portfolio_rows:,} rows, 8 covariates and 2 outcomes in each.\n"
        )
        print("| campaigns | cold | per campaign | nothing new | share of cold | one added |")
        print("| --- " * 6 + "|")
        for campaigns in options.portfolio:
            print(portfolio(campaigns, options.portfolio_rows))


if __name__ == "__main__":
    main()
