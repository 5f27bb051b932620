"""One home, refreshed once, and the same campaigns estimated from their frames."""

import numpy as np
import pytest
import yaml

from rnnm_dagster import estimate, refresh
from rnnm_dagster.simulation.campaign import simulate_campaign

SHARED = {
    "id": "customer_id",
    "treatment": "exposed",
    "outcomes": ["converted"],
    "covariates": ["pre_*"],
    "projections": 3,
    "cost": 500,
    "value_per_conversion": 30,
    "margin": 0.5,
}
HELD = {"holdout": "holdout", "holdout_share": 0.25}
KEYS = {
    "=ghosted": HELD | {"ghost": "would_be_exposed", "segments": ["pre_device"], "date": "2026-03-20"},
    "007": HELD | {"method": "euclidean", "exclude": ["pre_age"], "date": "2026-01-02"},
    "misdrawn": HELD | {"holdout_share": 0.05},
    "changed": HELD,
    "trial": {"randomised": True},
    "untested": {"types": {"pre_orders": "category"}},
    "twin": {},
}


def frame_of(name, seed):
    scenario = {"holdout_share": 0.25, "ghost": True} if "holdout" in KEYS[name] else {}
    scenario["targeting"] = 0 if name == "trial" else 0.4
    frame = simulate_campaign(customers=2000, base_rate=0.3, seed=seed, **scenario).frame
    if name == "changed":
        frame["pre_visited"] = np.random.default_rng(0).random(2000) < 0.1 + 0.6 * frame["exposed"]
    return frame.assign(customer_id=frame["customer_id"] + 10_000 * seed)


@pytest.fixture(scope="session")
def campaigns():
    """The twin has the untested campaign's customers, so that their errors are correlated."""
    return {
        name: (frame_of(name, min(seed, 5)), SHARED | keys | {"attributes": {"channel": "ab"[seed % 2]}})
        for seed, (name, keys) in enumerate(KEYS.items())
    }


@pytest.fixture(scope="session")
def home(campaigns, tmp_path_factory):
    root, entries = tmp_path_factory.mktemp("home"), []
    for number, (name, (frame, keys)) in enumerate(campaigns.items()):
        frame.to_parquet(root / f"{number}.parquet")
        entries.append({"name": name, "file": f"{number}.parquet", **keys})
    config = {"settings": {"projections": 3}, "campaigns": entries}
    (root / "campaigns.yaml").write_text(yaml.safe_dump(config))
    return root


@pytest.fixture(scope="session")
def published(home):
    return refresh(home)


@pytest.fixture(scope="session")
def estimates(campaigns):
    return {name: estimate(frame, name=name, **keys) for name, (frame, keys) in campaigns.items()}
