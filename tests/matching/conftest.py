import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from rnnm_dagster import estimate


@pytest.fixture
def campaign():
    """Makes frames in which `a` and `b` drive both the targeting `t` and the outcome `y`."""

    def make(rows=1500, seed=0, effect=1.0, width=4, intercept=-0.4):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(
            rng.standard_normal((rows, width)), columns=["a", "b", *map(str, range(2, width))]
        )
        t = rng.random(rows) < expit(intercept + 0.7 * frame["a"] + 0.4 * frame["b"])
        y = 2 * frame["a"] + np.exp(frame["b"] / 2) + effect * t + rng.standard_normal(rows)
        return pd.concat([frame, pd.DataFrame({"t": t, "y": y})], axis=1)

    return make


@pytest.fixture
def run():
    """Estimates the effect of `t` on `y`, with the columns before `t` as covariates."""

    def call(frame, **options):
        covariates = list(frame.columns[: frame.columns.get_loc("t")])
        return estimate(
            frame, **{"treatment": "t", "outcome": "y", "covariates": covariates, "projections": 7} | options
        )

    return call
