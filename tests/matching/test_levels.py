"""Categories with too many levels for a flag each."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from rnnm_dagster.calibration.holdout import holdout_lift
from rnnm_dagster.inputs.loading import customers_from_frame
from rnnm_dagster.matching import stages
from rnnm_dagster.matching.encoding import encode
from rnnm_dagster.matching.levels import shared_bias
from rnnm_dagster.matching.options import Options
from rnnm_dagster.matching.sample import prepare


def chain(stores, customers=20_000, targeting=0.7):
    """The effect is 1, and a store's quality drives the outcome and, by `targeting`, who gets the offer."""
    rng = np.random.default_rng(5)
    store = rng.integers(stores, size=customers)
    quality, age = rng.standard_normal(stores)[store], rng.standard_normal(customers)
    t = rng.logistic(size=customers) < targeting * quality + 0.5 * age - 0.5
    y = quality + age + t + rng.standard_normal(customers)
    return pd.DataFrame({"age": age, "store": [f"s{number}" for number in store], "t": t, "y": y})


def test_stores_beyond_the_flags_are_adjusted_for(run):
    found = run(chain(700), projections=3)
    assert found.naive_att > 1.8
    assert found.att == pytest.approx(1, abs=0.06)
    assert found.withheld is None


@pytest.mark.parametrize("stores", [20, 150, 700, 4000])
def test_stores_written_as_numbers_are_adjusted_for(run, stores):
    frame = chain(stores)
    numbers = frame["store"].str[1:].astype(float).where(frame.index % 50 > 0)
    found = run(frame.assign(store=1000 + 7 * numbers), projections=3)
    assert found.att == pytest.approx(1, abs=0.07)
    assert found.withheld is None


def test_stores_that_barely_sway_the_targeting_are_found_in_the_outcome(run):
    frame = chain(400, targeting=0.1)
    found = run(frame.assign(store=frame["store"].str[1:].astype(int)), projections=3)
    assert found.att == pytest.approx(1, abs=0.04)


def test_true_counts_stay_numbers():
    rng = np.random.default_rng(0)
    counts = pd.DataFrame({"orders": rng.geometric(0.2, 50_000), "days": rng.integers(365, size=50_000)})
    odds = np.log(counts["orders"]) + 3 * counts["days"].between(30, 90) - 2
    targeted = (rng.logistic(size=50_000) < odds).to_numpy(float)
    assert encode(counts, slice(None), targeted).account["feature"].tolist() == ["days", "orders"]


def test_small_stores_withhold_an_unadjusted_lift_only_if_they_confound(run):
    assert 'Levels of "store"' in run(chain(4000), method="propensity").withheld
    assert run(chain(4000, targeting=0), method="propensity").withheld is None


@pytest.mark.parametrize("written", [lambda store: store, lambda store: store.str[1:].astype(int)])
def test_small_stores_do_not_make_the_order_of_rows_matter(run, written):
    frame = chain(1000, 5000).assign(age=lambda f: f["age"] > 0, y=lambda f: f["y"] > 1)
    frame["store"] = written(frame["store"])
    first, second = (run(rows, projections=1) for rows in (frame, frame.sample(frac=1, random_state=0)))
    assert first.withheld == second.withheld
    assert (first.att, first.se) == pytest.approx((second.att, second.se))


def test_the_share_targeted_does_not_set_the_exposed_apart_from_their_ghosts():
    frame = chain(4000, 80_000, targeting=2)
    held = np.random.default_rng(1).random(len(frame)) < 0.3
    frame = frame.assign(held=held, ghost=held & frame["t"], t=frame["t"] & ~held)
    frame["y"] -= frame["ghost"]
    customers = customers_from_frame(
        frame, treatment="t", outcomes=["y"], covariates=["age", "store"], holdout="held", ghost="ghost"
    )
    sample = prepare(customers)
    baseline = stages.baseline(sample, stages.fit_scores(sample, Options()), "y")
    (lift,) = holdout_lift(customers, [], baselines={"y": baseline}).itertuples()
    assert lift.holdout_att == pytest.approx(1, abs=3 * lift.holdout_se)


def test_shared_bias_is_a_sum_over_pairs_in_one_level():
    rng = np.random.default_rng(0)
    levels, (shares, residuals) = rng.integers(-1, 12, 40), rng.standard_normal((2, 40))
    expected = sum(
        shares[i] * residuals[j] / (np.sum(levels == levels[i]) - 1)
        for i, j in permutations(range(40), 2)
        if levels[i] == levels[j] >= 0
    )
    assert shared_bias(levels, shares, residuals)[0] == pytest.approx(expected)
