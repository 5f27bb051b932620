"""Values that stand for "never" or "unknown" cost their column nothing."""

import numpy as np
import pandas as pd
import pytest

from rnnm_dagster.matching.encoding import encode


def encoded(values, study=slice(None)):
    return encode(pd.DataFrame({"x": values}), study, np.arange(len(values)) // 31 % 2.0)


@pytest.mark.parametrize("share", [0.0003, 0.3, 0.9])
@pytest.mark.parametrize("codes", [[2147483647], [-999, 99999, 1e38, np.nan], [-1.7e308, 1.7e308]])
def test_the_lift_is_right_whatever_the_codes(run, codes, share):
    rng = np.random.default_rng(1)
    days, never = rng.integers(31, size=4000), np.arange(4000) < share * 4000
    warmth = np.where(never, -1, (15 - days) / 9)
    t = rng.logistic(size=4000) < warmth
    y = 3 * warmth + 2 * t + rng.standard_normal(4000)
    found = run(pd.DataFrame({"days": np.where(never, rng.choice(codes, 4000), days), "t": t, "y": y}))
    assert found.att == pytest.approx(2, abs=0.12)
    assert found.withheld is None


def test_only_a_value_that_many_share_is_named():
    account = encoded(np.r_[np.arange(310) % 31, [-999] * 10, 4111111111111111]).account
    assert account["feature"].tolist() == ["x = -999", "x"]
    assert account["centre"].iloc[1] == pytest.approx(15, abs=0.1)


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_placeholder_dates(zone):
    days = np.datetime64("2024-01-01") + np.arange(310) % 31
    placeholders = np.array(["9999-12-31"] * 20 + ["0001-01-01", "1900-01-01", "NaT"], "datetime64[D]")
    dates = pd.Series(np.r_[days, placeholders].astype("datetime64[s]")).dt.tz_localize(zone)
    account = encoded(dates).account
    assert account["feature"].tolist() == ["x = 9999-12-31", "x is missing", "x"]
    assert account["scale"].iloc[-1] == pytest.approx(9, abs=0.5)


def test_a_code_in_the_holdout_alone():
    design = encoded(np.r_[np.linspace(0, 0.01, 99), 1e38], np.arange(100) < 99).design
    assert np.abs(design.numbers).max() < 50


def test_a_long_tail_is_left_alone():
    spend = np.exp(2 * np.random.default_rng(0).standard_normal(5000))
    np.testing.assert_allclose(
        encoded(spend).design.dense()[:, 0], (spend - spend.mean()) / spend.std(ddof=1), atol=1e-5
    )
