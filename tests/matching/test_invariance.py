"""What must not change a result."""

import numba
import numpy as np
import pandas as pd
import pytest

from benchmarks.intricate import ratios
from rnnm_dagster.api import estimate_customers
from rnnm_dagster.inputs.loading import customers_from_frame
from rnnm_dagster.matching.options import METHODS, Options
from rnnm_dagster.simulation.campaign import simulate_campaign


@pytest.fixture(scope="module")
def shop():
    """Mixed covariates, with customers who are alike in all of them but not in what they spent."""
    made = simulate_campaign(customers=2500, seed=5, base_rate=0.3)
    frame = made.frame
    twins = frame[made.covariates].iloc[np.arange(2500) % 1100].reset_index(drop=True)
    return pd.concat(
        [twins, frame[["exposed", "revenue", "converted"]].set_axis(["t", "y", "z"], axis=1)], axis=1
    )


def figures(result):
    return np.array([result.att, result.se, result.ci_low, result.ci_high, *result.projection_atts])


@pytest.mark.parametrize("method", METHODS)
def test_order_threads_and_unit(shop, run, monkeypatch, method):
    expected = figures(run(shop, method=method))
    covariates = list(shop.columns[:-3])
    shuffled = shop.sample(frac=1, random_state=0)[[*covariates[::-1], "t", "y"]]
    np.testing.assert_allclose(figures(run(shuffled, method=method)), expected, rtol=1e-9)
    np.testing.assert_allclose(
        figures(run(shop.assign(y=shop["y"] * 137), method=method)), expected * 137, rtol=1e-7
    )
    monkeypatch.setattr("rnnm_dagster.matching.threads._THREADED_SIZE", 0)
    for threads in (1, 5):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        np.testing.assert_array_equal(figures(run(shop, method=method)), expected)


def test_order_threads_and_units_where_the_kernel_learns(run, monkeypatch):
    frame = ratios(1, rows=4500).frame
    found = run(frame, projections=2)
    assert found.checks["missed_pattern"].figure > 0
    shuffled = frame.sample(frac=1, random_state=0)[[*frame.columns[-3::-1], "t", "y"]]
    np.testing.assert_allclose(figures(run(shuffled, projections=2)), figures(found), rtol=1e-9)
    rescaled = run(frame.assign(x0=frame["x0"] * 137 + 3, y=frame["y"] / 7), projections=2)
    np.testing.assert_allclose(7 * figures(rescaled), figures(found), rtol=1e-6)
    monkeypatch.setattr("rnnm_dagster.matching.threads._THREADED_SIZE", 0)
    for threads in (1, 5):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        np.testing.assert_array_equal(figures(run(frame, projections=2)), figures(found))


def test_other_outcomes_and_the_holdout_change_nothing(shop, run):
    held = shop.iloc[:300].assign(t=0, y=1e4, held=True, pre_orders=99)
    customers = customers_from_frame(
        pd.concat([held, shop.assign(held=False)]),
        treatment="t",
        outcomes=["z", "y"],
        covariates=list(shop.columns[:-3]),
        holdout="held",
    )
    together = estimate_customers(customers, Options(projections=7))["y"]
    np.testing.assert_allclose(figures(together), figures(run(shop)), rtol=1e-9)
    assert not together.weights[:300].any()


def test_the_seed_moves_the_estimate_by_little(shop, run):
    first, second = (run(shop, seed=seed) for seed in (0, 1))
    assert 0 < abs(first.att - second.att) < first.se
