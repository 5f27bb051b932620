"""A small shop's logs, and the steps from them to campaigns, without Dagster."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from rnnm_dagster.config.schema import load_config
from rnnm_dagster.home import Home
from rnnm_dagster.logs.building import build_campaign
from rnnm_dagster.logs.index import index_logs
from rnnm_dagster.logs.parts import store_logs
from rnnm_dagster.logs.reading import definitions
from rnnm_dagster.logs.records import load_records

START = pd.Timestamp("2024-01-01")
FIRST_ID = 7_310_000
SOURCES = {
    "sends": {"id": "customer", "campaign": "campaign", "at": "at"},
    "orders": {"id": "customer", "at": "at", "amount": "amount"},
    "visits": {"id": "customer", "at": "at"},
    "customers": {"id": "customer", "since": "since", "covariates": ["region"]},
    "holdouts": {"id": "customer", "campaign": "campaign"},
}


def day(number):
    return START + pd.to_timedelta(np.rint(np.multiply(number, 86_400)), unit="s")


def orders(seed=0, customers=400, days=160):
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(customers), rng.poisson(rng.gamma(3, days / 45, customers)))
    amounts = rng.gamma(4, 10, len(who)).round(2)
    frame = pd.DataFrame({"customer": FIRST_ID + who, "at": day(rng.uniform(0, days, len(who)))})
    return frame.assign(amount=amounts).sort_values("at", ignore_index=True)


def blast(events, name="spring", on=100.375, share=0.3, seed=1):
    """To some of those who had bought by then."""
    who = events.loc[events["at"] < day(int(on)), "customer"].drop_duplicates()
    return pd.DataFrame(
        {"customer": who.sample(frac=share, random_state=seed), "campaign": name, "at": day(on)}
    )


def thanks(events, first=70, last=120, share=0.3, seed=2):
    """A minute after some of the large orders."""
    large = events[(events["amount"] > 50) & events["at"].between(day(first), day(last))]
    large = large[large["at"].dt.hour < 23].sample(frac=share, random_state=seed)
    return large[["customer"]].assign(campaign="thanks", at=large["at"] + pd.Timedelta(minutes=1))


class Memory(dict):
    put, get = dict.__setitem__, dict.__getitem__


@dataclass
class Shop:
    root: Path
    sources: dict = field(default_factory=dict)

    def write(self, suffix="parquet", **frames):
        for name, frame in frames.items():
            path = self.root / f"{name}.{suffix}"
            getattr(frame, f"to_{suffix}")(path, index=False)
            self.point(name, file=path.name)
        return self

    def point(self, name, **keys):
        self.sources[name] = SOURCES[name] | keys
        return self

    def set(self, name, **keys):
        self.sources[name] |= keys
        return self

    def section(self, **keys):
        events = {name: one for name, one in self.sources.items() if name in ("orders", "visits")}
        outcomes = {
            "converted": {"any": "orders"},
            "revenue": {"sum": "orders"},
            "trips": {"count": "orders"},
        }
        others = {name: one for name, one in self.sources.items() if name not in events}
        return others | {"events": events, "outcomes": outcomes, "window_days": 14} | keys

    def records(self, **keys):
        home, files = Home(self.root), Memory()
        home.config.write_text(yaml.safe_dump({"logs": self.section(**keys)}), encoding="utf-8")
        config = load_config(home)
        parts, _ = store_logs(home, config.logs, "", {}, files, lambda *progress: None)
        index = index_logs(config.logs, parts, files)
        self.definitions = definitions(config, index)
        return load_records(config.logs, index, self.definitions, files)

    def build(self, name="spring", **keys):
        return build_campaign(self.records(**keys), name, self.definitions[name])

    def rows(self, name="spring", **keys):
        return table(self.build(name, **keys))


def table(built):
    """A built campaign as one frame."""
    customers = built.customers
    held = customers.holdout if customers.holdout is not None else np.zeros(len(customers), bool)
    arm = np.where(held, "holdout", np.where(customers.treated, "sent", "control"))
    labels = customers.labels[["id", "moment"]].assign(arm=arm, exposure=customers.exposure)
    rows = pd.concat([labels, customers.outcomes, customers.covariates], axis=1)
    return rows.sort_values(["id", "moment"], ignore_index=True)


def ids(rows, arm):
    return set(rows.loc[rows["arm"] == arm, "id"].astype(int))
