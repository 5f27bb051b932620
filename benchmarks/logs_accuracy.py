"""Invented campaigns on the Complete Journey's real baskets: do the intervals cover what was added?

    python -m benchmarks.logs_accuracy [--draws 200] [--kinds warm cold ...]

Each draw has its own dates, audience and strength of targeting. Odd draws add a $20 order to each send.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.histories import DAY, baskets
from rnnm_dagster.config.schema import Config
from rnnm_dagster.home import Home
from rnnm_dagster.logs.building import build_campaign
from rnnm_dagster.logs.index import index_logs
from rnnm_dagster.logs.parts import store_logs
from rnnm_dagster.logs.reading import definitions
from rnnm_dagster.logs.records import load_records
from rnnm_dagster.matching import stages
from rnnm_dagster.matching.options import Options
from rnnm_dagster.matching.sample import prepare

EFFECT, WINDOW = 20.0, 14
CONFIG = Config.model_validate(
    {
        "logs": {
            "sends": {"file": "sends.parquet", "id": "id", "campaign": "campaign", "at": "at"},
            "events": {"orders": {"file": "orders", "id": "id", "at": "at", "amount": "amount"}},
            "outcomes": {"revenue": {"sum": "orders"}},
            "window_days": WINDOW,
        }
    }
)


class Memory(dict):
    put = dict.__setitem__


def blast(orders, start, rng, sign):
    before = orders[orders["at"] < start]
    recent = before["amount"] * (before["at"] >= start - int(rng.integers(14, 90)) * DAY)
    spend = np.log1p(recent.groupby(before["id"]).sum())
    idle = np.log1p((start - before.groupby("id")["at"].max()) / DAY)
    warmth = (spend - spend.mean()) / spend.std() - rng.uniform() * (idle - idle.mean()) / idle.std()
    chance = expit(rng.uniform(-2, -1) + sign * rng.uniform(0.5, 1.2) * warmth / warmth.std())
    return pd.DataFrame({"id": spend.index[rng.random(len(spend)) < chance], "at": start})


def triggered(qualified, start, rng, share):
    """Nobody is sent it again while their window is open."""
    rows = qualified[qualified["at"].between(start, start + int(rng.integers(21, 43)) * DAY)]
    kept, last = [], {}
    for row in rows[rng.random(len(rows)) < share].itertuples():
        if row.id not in last or row.at >= last[row.id] + WINDOW * DAY:
            kept.append(row.Index)
            last[row.id] = row.at
    return rows.loc[kept, ["id", "at"]]


def after_purchase(orders, start, rng, share=0.3):
    large = orders[orders["amount"] >= rng.choice([50, 75, 100])]
    return triggered(large.assign(at=large["at"] + pd.Timedelta(hours=1)), start, rng, share)


def after_idleness(orders, start, rng, share=0.3):
    due = (orders["at"] + int(rng.choice([10, 14, 21])) * DAY).dt.normalize() + DAY + pd.Timedelta(hours=9)
    following = orders.groupby("id")["at"].shift(-1)
    return triggered(orders.assign(at=due)[~(following < due)], start, rng, share)


def beside(orders, start, rng):
    """Another list, which shares many customers and adds $60, goes at the same moment or days before."""
    own, other = blast(orders, start, rng, 1), blast(orders, start, rng, 1)
    ids = np.union1d(
        own["id"].sample(frac=0.6, random_state=rng), other["id"].sample(frac=0.4, random_state=rng)
    )
    at = start - int(rng.choice([0, 0, 3])) * DAY
    return pd.concat([own, pd.DataFrame({"id": ids, "at": at, "campaign": "other", "amount": 60.0})])


KINDS = {
    "warm": lambda *given: blast(*given, 1),
    "cold": lambda *given: blast(*given, -1),
    "purchase": after_purchase,
    "idle": after_idleness,
    "beside": beside,
    "purchase_all": lambda *given: after_purchase(*given, 1),
    "idle_all": lambda *given: after_idleness(*given, 1),
}


def measure(folder, orders, kind, draw, options, stored):
    rng, effect = np.random.default_rng([list(KINDS).index(kind), draw]), EFFECT * (draw % 2)
    start = pd.Timestamp("2017-04-01 09:00") + int(rng.integers(210)) * DAY
    sends = KINDS[kind](orders, start, rng).reindex(columns=["id", "at", "campaign", "amount"])
    sends = sends.assign(
        campaign=sends["campaign"].astype(object).fillna("own"), amount=sends["amount"].fillna(effect)
    )
    sends.drop(columns="amount").to_parquet(folder / "sends.parquet", index=False)
    added = sends.loc[sends["amount"] > 0, ["id", "at", "amount"]]
    added["at"] += pd.to_timedelta(rng.integers(1, WINDOW * 86_400, len(added)), "s")
    added.to_parquet(folder / "orders/added.parquet", index=False)

    files, stamps = stored
    parts, found = store_logs(Home(folder), CONFIG.logs, "", stamps, files, lambda *_: None)
    stamps |= found
    index = index_logs(CONFIG.logs, parts, files)
    wanted = definitions(CONFIG, index)
    built = build_campaign(load_records(CONFIG.logs, index, wanted, files), "own", wanted["own"])
    row = {"kind": kind, "effect": effect, "draw": draw, "withheld": built.row["reason"]}
    if built.customers is None:
        return row
    sample = prepare(built.customers)
    study = sample, stages.fit_scores(sample, options), options
    found = stages.summarise(*study, stages.match(*study, range(options.projections)))["revenue"]
    figures = {"error": found.att - effect, "se": found.se, "covers": found.ci_low <= effect <= found.ci_high}
    return row | figures | {"withheld": found.withheld, "n": sample.n_treated, "rows": sample.size}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--projections", type=int, default=Options().projections)
    parser.add_argument("--kinds", nargs="+", default=list(KINDS), choices=list(KINDS))
    parser.add_argument("--save", type=Path)
    given = parser.parse_args()
    orders, options, stored, rows = baskets(), Options(projections=given.projections), (Memory(), {}), []
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).joinpath("orders").mkdir()
        orders.to_parquet(folder / "orders/real.parquet", index=False)
        for kind in given.kinds:
            draws = range(given.first, given.first + given.draws)
            own = pd.DataFrame(measure(folder, orders, kind, draw, options, stored) for draw in draws)
            shown = own[own["withheld"].isna()].reindex(columns=["effect", "error", "se", "covers"])
            covers = shown.groupby("effect")["covers"].mean().map("{:.1%}".format).to_dict()
            print(
                f"{kind}: withheld {1 - len(shown) / len(own):.1%}, coverage by effect {covers}, bias "
                f"{shown['error'].mean():+.2f}, sd {shown['error'].std():.2f}, se {shown['se'].mean():.2f}",
                flush=True,
            )
            rows.append(own)
            if given.save:
                pd.concat(rows).to_csv(given.save, index=False)


if __name__ == "__main__":
    main()
