"""Categories with too many levels for a flag each."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from rnnm_dagster.calibration.holdout import holdout_lift
from rnnm_dagster.inputs.loading import customers_from_frame
from rnnm_dagster.matching import stages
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


def test_stores_too_small_to_match_on_withhold_the_lift_only_if_they_confound(run):
    assert 'Levels of "store"' in run(chain(4000), projections=3).withheld
    assert run(chain(4000, targeting=0), projections=3).withheld is None


def test_the_verdict_on_small_stores_does_not_depend_on_the_order_of_rows(run):
    frame = chain(1000, 5000).assign(age=lambda f: f["age"] > 0, y=lambda f: f["y"] > 1)
    first, second = (run(rows, projections=1) for rows in (frame, frame.sample(frac=1, random_state=0)))
    assert first.withheld == second.withheld is not None
    assert first.att == pytest.approx(second.att)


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
