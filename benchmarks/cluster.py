"""The writer's share of a cold refresh's work on Dask: `python -m benchmarks.cluster`.

The workers are real processes on loopback, and one is killed while campaigns are being matched. Work is CPU
time, so it hardly depends on how many cores there are. The writer is the whole of `rnnm refresh`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import process_time, sleep

import distributed
import psutil
import yaml

from benchmarks.pipeline import HERE, RNNM, refresh
from rnnm_dagster.home import Home
from rnnm_dagster.simulation.campaign import simulate_wide_campaign
from rnnm_dagster.simulation.demo import write_demo

_ONE_THREAD = dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def write_home(home: Home, kind: str, campaigns: int, rows: int) -> None:
    if kind == "logs":
        write_demo(home, logs=True, customers=rows)
    elif kind == "demo":
        write_demo(home, campaigns=campaigns, holdouts=min(5, campaigns), customers=rows)
    else:
        for seed in range(campaigns):
            frame = simulate_wide_campaign(customers=rows, seed=seed).frame
            frame.to_parquet(home.root / f"wide{seed}.parquet", index=False)
        entry = {
            "files": "*.parquet",
            "treatment": "exposed",
            "outcomes": ["converted"],
            "covariates": ["pre_*"],
        }
        home.config.write_text(yaml.safe_dump({"campaigns": [entry]}))


def measure(home: Home, workers: int) -> tuple[float, float, float]:
    """CPU seconds of the writer, of the workers with the killed one, and of the scheduler and watcher."""
    with (
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            env=_ONE_THREAD,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        config = yaml.safe_load(home.config.read_text())
        config["settings"] = config.get("settings", {}) | {"dask_address": cluster.scheduler_address}
        home.config.write_text(yaml.safe_dump(config))
        before, started = dict(client.run(lambda: (os.getpid(), process_time())).values()), process_time()
        command = [sys.executable, *RNNM, "refresh", "--home", home.root]
        writer = subprocess.Popen(command, cwd=HERE, stdout=subprocess.DEVNULL)
        used: dict[int, float] = {}
        while not (ended := os.wait4(writer.pid, os.WNOHANG))[0]:
            # The marker is there while the asset's jobs are out.
            if not used and (home.output / "locks" / "projection_att.busy").exists():
                busy = [address for address, tasks in client.processing().items() if tasks]
                for pid in client.run(os.getpid, workers=busy[:1]).values() if busy else ():
                    used[pid] = sum(psutil.Process(pid).cpu_times()[:2])
                    psutil.Process(pid).kill()
            sleep(0.1)
        writer.returncode = os.waitstatus_to_exitcode(ended[1])
        if writer.returncode or not used:
            raise RuntimeError("The refresh failed, or was over before a worker could be killed.")
        client.wait_for_workers(workers)
        used |= dict(client.run(lambda: (os.getpid(), process_time())).values())
        spent = sum(seconds - before.get(pid, 0) for pid, seconds in used.items())
        return ended[2].ru_utime + ended[2].ru_stime, spent, process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--kind", choices=["wide", "demo", "logs"], default="wide", help="wide has 209 flags."
    )
    parser.add_argument("--campaigns", type=int, default=3, help="The logs have their own.")
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 600_000], help="Customers in each.")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    # Unreported, so that no worker's time goes on compiling.
    with tempfile.TemporaryDirectory() as folder:
        write_home(Home(Path(folder)), options.kind, 1, min(*options.rows, 20_000))
        refresh(Path(folder))
    print("| rows | writer | workers | scheduler | writer's share |\n" + "| --- " * 5 + "|")
    for rows in options.rows:
        with tempfile.TemporaryDirectory() as folder:
            write_home(home := Home(Path(folder)), options.kind, options.campaigns, rows)
            writer, workers, scheduler = measure(home, options.workers)
        share = writer / (writer + workers)
        print(f"| {rows:,} | {writer:.1f} s | {workers:.1f} s | {scheduler:.1f} s | {share:.1%} |")


if __name__ == "__main__":
    main()
