import inspect
import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from rnnm_dagster import Estimate, InputError, estimate
from rnnm_dagster.api import NOT_FOR_FRAMES
from rnnm_dagster.config.definition import Entry
from rnnm_dagster.matching.options import Options
from rnnm_dagster.simulation.campaign import simulate_campaign

KEYS = {"treatment": "exposed", "covariates": ["pre_*"], "projections": 2}


@pytest.fixture(scope="module")
def frame():
    frame = simulate_campaign(customers=800, base_rate=0.3).frame
    return frame.assign(
        pre_device=frame["pre_device"].astype("category"),
        pre_region=np.resize(["north", "south", None], 800),
        pre_joined=pd.date_range("2020-01-01", periods=800),
    )


def test_every_key_of_a_campaign_is_a_parameter_or_has_a_reason():
    parameters = inspect.signature(estimate).parameters
    assert set(Entry.model_fields) - set(parameters) == set(NOT_FOR_FRAMES)
    assert all(one.annotation is not one.empty for one in parameters.values())
    assert {key: parameters[key].default for key in Options.model_fields} == Options().model_dump()


def test_figures_and_checks_are_those_of_a_refresh(estimates, published):
    matched, held = (published[name].set_index("campaign") for name in ("median_att", "holdout_lift"))
    checks = pd.concat([published["matching_checks"], published["holdout_checks"]])
    # Only the other campaigns can show a shared holdout.
    checks = checks[checks["name"] != "holdout_scope"]
    for name, found in estimates.items():
        one = found["converted"]
        assert [one.att, one.se] == pytest.approx(list(matched.loc[name, ["att", "se"]]), rel=1e-9)
        expected = checks.loc[checks["campaign"] == name, ["name", "verdict"]]
        assert {check: verdict for _, check, verdict in one.verdicts()} == dict(expected.to_numpy())
        assert (one.experiment is not None) == (name in held.index)
        if own := one.experiment:
            figures = held.loc[name, ["holdout_att", "holdout_se", "holdout_cov"]]
            assert [own.att, own.se, own.covariance] == pytest.approx(list(figures), rel=1e-9)


def test_each_segment_has_its_own_experiment(campaigns, estimates):
    frame, _ = campaigns["=ghosted"]
    level = estimates["=ghosted"]["converted"].segments.set_index("level").loc["phone"]
    own = frame[frame["pre_device"] == "phone"]
    exposed, ghosts = (own.loc[own[column] == 1, "converted"] for column in ("exposed", "would_be_exposed"))
    assert level["n_exposed"] == len(exposed)
    assert level["holdout_att"] == pytest.approx(exposed.mean() - ghosts.mean(), abs=level["holdout_se"] / 2)


def test_a_bad_holdout_spares_the_matched_estimate_and_a_changed_covariate_does_not(estimates):
    misdrawn, changed = (estimates[name]["converted"] for name in ("misdrawn", "changed"))
    assert misdrawn.withheld is None
    assert "5.00% planned" in misdrawn.experiment.fault
    assert 'may have changed "pre_visited"' in changed.withheld


def test_a_campaign_that_was_not_random_after_all_is_withheld():
    frame = simulate_campaign(customers=3000, base_rate=0.3).frame
    assert estimate(frame, outcome="converted", randomised=True, **KEYS).withheld


def test_several_outcomes_are_each_as_if_alone(frame):
    both, alone = (
        estimate(frame, outcomes=["converted", "revenue"], **KEYS),
        estimate(frame, outcome="revenue", **KEYS),
    )
    assert isinstance(alone, Estimate)
    assert both["revenue"].att == pytest.approx(alone.att)
    assert list(both.to_frame()["outcome"]) == ["converted", "revenue"]
    assert list(estimate(frame, outcome=["revenue"], **KEYS)) == ["revenue"]


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.table, duckdb.from_df, lambda frame: pa.table(frame).to_reader(100)]
)
def test_any_arrow_frame(frame, convert):
    found, expected = (estimate(one, outcome="revenue", **KEYS) for one in (convert(frame), frame))
    assert [found.att, found.se] == pytest.approx([expected.att, expected.se])


def test_an_index_is_read_where_a_key_names_it_and_by_no_pattern(frame):
    expected = estimate(frame, outcome="revenue", **KEYS)
    indexed = frame.assign(pre_leak=frame["revenue"]).set_index(["customer_id", "exposed", "pre_leak"])
    assert estimate(indexed, outcome="revenue", id="customer_id", **KEYS).att == pytest.approx(expected.att)
    with pytest.raises(InputError, match="repeats the id"):
        estimate(pd.concat([indexed, indexed[:1]]), outcome="revenue", id="customer_id", **KEYS)


def test_the_key_that_an_error_asks_for_is_taken(frame):
    days = pd.to_datetime(np.resize(["2026-02-01", "2026-01-03", "2026-04-02"], 800))
    written = frame.assign(pre_joined=days.strftime("%d/%m/%Y"))
    with pytest.raises(InputError, match="date_order"):
        estimate(written, outcome="revenue", **KEYS)
    expected = estimate(frame.assign(pre_joined=days), outcome="revenue", **KEYS)
    assert estimate(written, outcome="revenue", date_order="dmy", **KEYS).att == pytest.approx(expected.att)


@pytest.mark.parametrize(
    ("convert", "keys", "message"),
    [
        (lambda frame: pl.from_pandas(frame).lazy(), {}, r"Pass its \.collect\(\)"),
        (lambda frame: "spring.csv", {}, "not str"),
        (pd.DataFrame, {"hold_out": "h"}, 'Did you mean "holdout"'),
        (pd.DataFrame, {"sheet": "a"}, "for reading a file"),
        (pd.DataFrame, {"outcomes": ["converted"]}, "not both"),
        (pd.DataFrame, {"revenue": "sales"}, "not an outcome"),
    ],
)
def test_bad_input(frame, convert, keys, message):
    with pytest.raises(InputError, match=message):
        estimate(convert(frame), outcome="revenue", **KEYS, **keys)


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, rnnm_dagster; print({'pandas', 'numba', 'dagster'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
