"""Small homes. The expensive ones are refreshed once, and each test gets a copy."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import dagster as dg
import duckdb
import pandas as pd
import pytest
import yaml

from rnnm_dagster.home import Home
from rnnm_dagster.pipeline import launch
from rnnm_dagster.simulation.campaign import simulate_campaign
from rnnm_dagster.warehouse.results import read_results
from rnnm_dagster.warehouse.tables.catalogue import PUBLISHED

DEFAULTS = {
    "id": "customer_id",
    "treatment": "exposed",
    "outcomes": ["converted", "revenue"],
    "covariates": ["pre_*"],
    "conversion": "converted",
    "revenue": "revenue",
    "cost": 500,
}


@dataclass
class Site:
    """A home, and what a user would do to it."""

    root: Path

    @property
    def home(self):
        return Home(self.root)

    def path(self, name):
        return self.root / "campaigns" / f"{name}.parquet"

    def write(self, name, seed, **scenario):
        scenario = {"customers": 1500, "base_rate": 0.3, "covariates": 6, "targeting": 0.4} | scenario
        frame = simulate_campaign(seed=seed, **scenario).frame
        self.path(name).parent.mkdir(parents=True, exist_ok=True)
        frame.to_parquet(self.path(name))
        return frame

    def frame(self, name):
        return pd.read_parquet(self.path(name))

    def configure(self, settings=(), defaults=(), entries=(), **sections):
        config = {
            "settings": {"projections": 3, **dict(settings)},
            "defaults": DEFAULTS | dict(defaults),
            "campaigns": [{"files": "campaigns/*.parquet"}, *entries],
        }
        self.home.config.write_text(yaml.safe_dump(config | sections), encoding="utf-8")

    def refresh(self, recorded=False, **keys):
        """Storing a run's events takes much of a small refresh, so only a `recorded` one does."""
        if recorded:
            return launch.refresh(self.home, **keys)
        instance = dg.DagsterInstance.ephemeral()
        instance.event_log_storage.store_event = lambda event: None
        with patch.object(launch, "open_instance", lambda home: instance):
            return launch.refresh(self.home, **keys)

    def results(self):
        return read_results(self.home)

    def sql(self, query):
        with duckdb.connect(self.home.warehouse) as connection:
            return connection.execute(query).fetchall()

    def rows_of(self, campaign):
        """Everything published about a campaign, but for its status, its history and its money."""
        moving = {"campaign_status", "holdout_plan", "campaign_money"}
        moving |= {table.name for table in PUBLISHED if table.scope == "kept"}
        return {
            name: table[table["campaign"] == campaign]
            .drop(columns=["stale", "last_good_at"], errors="ignore")
            .to_csv(index=False)
            for name, table in self.results().items()
            if "campaign" in table and name not in moving
        }

    def stored(self, campaign, stage):
        """The file of a campaign's published result."""
        keys = self.results()["campaign_stages"].set_index(["campaign", "stage"])["input_hash"]
        return self.home.customers / keys[campaign, stage]

    def copy(self, root):
        return Site(Path(shutil.copytree(self.root, root, symlinks=True)))


@pytest.fixture
def empty(tmp_path):
    (tmp_path / "home").mkdir()
    return Site(tmp_path / "home")


@pytest.fixture(scope="session")
def plain_original(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("plain"))
    site.write("autumn", 1)
    site.write("spring", 2)
    site.configure()
    outcome = site.refresh()
    assert outcome.success, outcome
    return site


@pytest.fixture
def plain(plain_original, tmp_path):
    """Two campaigns with no holdout, already refreshed."""
    return plain_original.copy(tmp_path / "home")


@pytest.fixture(scope="session")
def calibrated_original(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("calibrated"))
    site.write("ghosted", 3, holdout_share=0.25, ghost=True, customers=3000)
    site.write("held", 4, holdout_share=0.25, customers=3000)
    site.write("summarised", 5)
    site.write("trial", 6, targeting=0, hidden=0)
    frame = site.write("untested", 7)
    frame.assign(region=["north", "south"] * (len(frame) // 2)).to_parquet(site.path("untested"))
    site.configure(
        defaults={"holdout": "holdout", "ghost": "would_be_exposed", "attributes": {"breadth": 0.4}},
        entries=[
            {"name": "trial", "randomised": True},
            {"name": "held", "attributes": {"breadth": 0.2}},
            {"name": "untested", "segments": ["region"], "placebo": "converted_before"},
        ],
    )
    (site.root / "lift_tests.csv").write_text(
        "campaign,outcome,effect,se,estimand,exposure_rate\nsummarised,converted,0.04,0.01,itt,0.4\n"
    )
    outcome = site.refresh(recorded=True)
    assert outcome.success, outcome
    return site


@pytest.fixture
def calibrated(calibrated_original, tmp_path):
    """Every kind of evidence, already refreshed."""
    return calibrated_original.copy(tmp_path / "home")
