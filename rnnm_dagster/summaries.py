"""What the bias model is given of each campaign, from published tables or from `estimate`'s results.

Both go through the pipeline's own functions, so that `correct_bias` is given what a refresh would give.
"""

import json
from collections.abc import Mapping

import pandas as pd

from rnnm_dagster.config.settings import Settings
from rnnm_dagster.pipeline.portfolio import model_inputs
from rnnm_dagster.report.lifts import lift_table
from rnnm_dagster.terms import KEY
from rnnm_dagster.warehouse.store import arrow_schema
from rnnm_dagster.warehouse.tables.catalogue import TABLES

_SOURCES = (
    *("median_att", "holdout_lift", "raw_campaigns", "campaigns"),
    *("log_campaigns", "later_sends", "error_correlations"),
)
# In `lifts`, obs_att and obs_se are as matched. The model takes them net of later sends.
_NET = {"obs_att": "net_att", "obs_se": "net_se"}


def empty_table(name: str) -> pd.DataFrame:
    return arrow_schema(TABLES[name]).empty_table().to_pandas()


def model_rows(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """A row per campaign and outcome, with its attributes as JSON. A table that is not given is empty."""
    sources = (tables[name] if name in tables else empty_table(name) for name in _SOURCES)
    return pd.DataFrame(json.loads(model_inputs(*sources, settings=Settings()))["rows"])


def full_lifts(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The headline table, followed by all else that `correct_bias` needs to take it."""
    lifts, rows = lift_table(tables), model_rows(tables).rename(columns=_NET)
    more = rows[[*KEY, *(name for name in rows if name not in lifts)]].astype(dict.fromkeys(KEY, object))
    lifts = lifts.merge(more, on=KEY, how="left")
    lifts[list(_NET.values())] = lifts[list(_NET.values())].astype(float).where(lifts["obs_att"].notna())
    return lifts
