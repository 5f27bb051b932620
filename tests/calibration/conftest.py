import numpy as np
import pandas as pd
import pytest

from benchmarks.calibration_portfolio import World, simulate
from rnnm_dagster import correct_bias


@pytest.fixture(scope="session")
def simulated():
    frame = simulate(World(campaigns=14, holdouts=6), seed=3)
    return frame.assign(outcome="converted", channel=np.resize(["email", "display/video"], len(frame)))


@pytest.fixture
def campaigns(simulated):
    """14 campaigns, of which the first 6 have a holdout."""
    return simulated.copy()


@pytest.fixture(scope="session")
def correction(simulated):
    """Two outcomes, the second being the first in cents."""
    units = ["obs_att", "obs_se", "treated_mean", "holdout_att", "holdout_se"]
    cents = simulated.assign(outcome="cents", holdout_cov=simulated["holdout_cov"] * 100**2)
    cents[units] *= 100
    return correct_bias(pd.concat([simulated, cents]), attributes=["breadth", "channel"])
