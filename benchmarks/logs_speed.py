"""Large logs: `python -m benchmarks.logs_speed FOLDER [--scale 0.1]`.

At scale 1 there are 100 million orders in a file for each day, 2 million customers and 50 campaigns.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from rnnm_dagster.config.schema import load_config
from rnnm_dagster.home import Home
from rnnm_dagster.logs.building import build_campaign
from rnnm_dagster.logs.index import index_logs
from rnnm_dagster.logs.parts import store_logs
from rnnm_dagster.logs.reading import definitions
from rnnm_dagster.logs.records import load_records
from rnnm_dagster.warehouse.artifact_store import ArtifactStore

DAYS, START, CAMPAIGNS = 365, np.datetime64("2025-01-01", "s"), 50
CONFIG = """
logs:
  sends: {file: sends, id: id, campaign: campaign, at: at}
  events:
    orders: {file: orders, id: id, at: at, amount: amount}
  outcomes:
    converted: {any: orders}
    revenue: {sum: orders}
"""


class Shop:
    """Forty-five blasts to 2% of the customers, keen ones first, and five triggers that are always on."""

    def __init__(self, folder, scale):
        self.folder, self.customers, self.daily = folder, int(2e6 * scale), int(1e8 * scale / DAYS)
        rates = np.random.default_rng(0).gamma(2, size=self.customers)
        self.shares = np.cumsum(rates / rates.sum())
        self.blasts = dict(
            zip(np.linspace(70, DAYS - 5, CAMPAIGNS - 5).astype(int), range(CAMPAIGNS), strict=False)
        )

    def write_day(self, day):
        rng = np.random.default_rng([1, day])
        midnight = START + day * 86_400
        orders = pd.DataFrame(
            {"id": self._pick(rng, self.daily), "at": midnight + rng.integers(86_400, size=self.daily)}
        )
        orders["amount"] = rng.lognormal(3, 1, self.daily).round(2)
        orders.to_parquet(self.folder / f"orders/{day:03}.parquet", index=False)
        sends = []
        if day in self.blasts:
            ids = np.unique(self._pick(rng, self.customers // 50))
            sends.append(
                pd.DataFrame({"id": ids, "at": midnight + 9 * 3600, "campaign": f"blast {self.blasts[day]}"})
            )
        for number in range(5 * (day >= 70)):
            set_off = orders[
                (orders["amount"] > 20 * number) & (rng.random(self.daily) < 0.0005 * (1 + number))
            ]
            sends.append(
                set_off[["id"]].assign(
                    at=set_off["at"] + np.timedelta64(1, "h"), campaign=f"trigger {number}"
                )
            )
        if sends:
            pd.concat(sends).to_parquet(self.folder / f"sends/{day:03}.parquet", index=False)

    def _pick(self, rng, count):
        return self.shares.searchsorted(np.sort(rng.random(count)))[rng.permutation(count)]


def range_join(connection, rows):
    """The same covariates of orders and the same outcomes, for the rows that we chose."""
    connection.register("spine", rows)
    spans = [f"o.at >= moment - INTERVAL {2**power} DAY AND o.at < moment" for power in range(9)]
    spans += ["o.at < moment", "o.at >= moment"]
    totals = ", ".join(f"count(o.at) FILTER ({span}), sum(amount) FILTER ({span})" for span in spans)
    return connection.sql(
        f"""SELECT s.id, moment, min(o.at), max(o.at) FILTER (o.at < moment),
        arg_max(amount, o.at) FILTER (o.at < moment), {totals} FROM spine s
        LEFT JOIN orders o ON o.id = s.id AND o.at < moment + INTERVAL 28 DAY GROUP BY ALL"""
    ).to_arrow_table()


def compare_building(folder, every):
    home, started = Home(folder), time.perf_counter()
    config = load_config(home)
    (folder / "parts").mkdir(exist_ok=True)
    files = ArtifactStore(folder / "parts")
    index = index_logs(
        config.logs, store_logs(home, config.logs, "", {}, files, lambda *_: None).parts, files
    )
    wanted = definitions(config, index)
    records = load_records(config.logs, index, wanted, files)
    read, started = time.perf_counter() - started, time.perf_counter()
    connection = duckdb.connect()
    connection.execute("CREATE TABLE orders AS FROM read_parquet(?)", [str(folder / "orders/*.parquet")])
    loaded, ours, theirs = time.perf_counter() - started, 0.0, 0.0
    for name, definition in list(wanted.items())[::every]:
        started = time.perf_counter()
        customers = build_campaign(records, name, definition).customers
        ours += time.perf_counter() - started
        if customers is not None:
            rows, started = customers.labels[["id", "moment"]].astype({"id": int}), time.perf_counter()
            range_join(connection, rows)
            theirs += time.perf_counter() - started
    print(f"Building: {ours:.1f} s, against {theirs:.1f} s for the range joins ({theirs / ours:.1f} times).")
    print(f"Reading the files first: {read:.1f} s, against {loaded:.1f} s.", flush=True)


def refresh(folder, label):
    started = time.perf_counter()
    command = [sys.executable, "-m", "rnnm_dagster", "refresh", "--home", str(folder)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
        said = [(time.perf_counter() - started, line.strip()) for line in child.stdout]
        _, status, usage = os.wait4(child.pid, 0)
    steps = ", ".join(f"{line} {at:.0f}" for at, line in said[:14] if line.replace(" ", "").isalpha())
    recomputed = next((line for _, line in said if "ecomputed" in line), said[-1][1])
    seconds, gigabytes = time.perf_counter() - started, usage.ru_maxrss / 2**20
    print(f"{label}: {seconds:.0f} s, {gigabytes:.1f} GB, exit {status}. {recomputed} ({steps})", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--only", choices=["refresh", "building"])
    parser.add_argument(
        "--every", type=int, default=5, help="compare the building of one campaign in so many"
    )
    given = parser.parse_args()
    shop = Shop(given.folder, given.scale)
    if not (given.folder / "campaigns.yaml").exists():
        for name in ("orders", "sends"):
            (given.folder / name).mkdir(parents=True)
        for day in range(DAYS):
            shop.write_day(day)
        (given.folder / "campaigns.yaml").write_text(CONFIG)
    if given.only != "building":
        refresh(given.folder, "Cold")
        shop.write_day(len(list((given.folder / "orders").iterdir())))
        refresh(given.folder, "One more day")
    if given.only != "refresh":
        compare_building(given.folder, given.every)


if __name__ == "__main__":
    main()
