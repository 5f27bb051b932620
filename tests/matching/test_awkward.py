"""Awkward data gets the right value or a clear refusal."""

import numpy as np
import pandas as pd
import pytest

from rnnm_dagster import InputError
from rnnm_dagster.matching.encoding import encode
from rnnm_dagster.matching.options import METHODS


def test_an_arm_smaller_than_the_neighbours(campaign, run):
    frame = campaign(200).assign(t=np.arange(200) >= 3)
    with pytest.raises(InputError, match="neighbours is 4, but there are only 3 controls"):
        run(frame, method="euclidean", neighbours=4)
    assert "at least 20" in run(frame).withheld
    with pytest.raises(InputError, match="at least two"):
        run(frame.assign(t=np.arange(200) >= 1))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("arm", [False, True])
def test_a_dummy_set_in_one_row(campaign, run, method, arm):
    frame = campaign(800)
    plain = run(frame, method=method)
    frame.insert(0, "lone", np.arange(800) == np.flatnonzero(frame["t"] == arm)[0])
    assert run(frame, method=method).att == pytest.approx(plain.att, abs=1.5 * plain.se)


@pytest.mark.parametrize("width", [300, 1200])
def test_more_covariates_than_rows(campaign, run, width):
    frame = campaign(250, width=width)
    found = run(frame)
    assert found.naive_att > 2
    assert found.ci_low < 1 < found.ci_high < 2
    with pytest.raises(InputError, match="same Mahalanobis distance"):
        run(frame, method="mahalanobis")
    with pytest.raises(InputError, match="Bias adjustment fits"):
        run(frame, method="euclidean", bias_adjust=True)


@pytest.mark.parametrize("method", METHODS)
def test_an_outcome_of_zeros(campaign, run, method):
    found = run(campaign(300).assign(y=0.0), method=method)
    assert (found.att, found.se) == (0, 0)
    assert "nothing to measure" in found.withheld


@pytest.mark.parametrize("method", METHODS)
def test_with_constant_covariates_everyone_is_tied(campaign, run, method):
    frame = campaign(600)[["a", "t", "y"]].assign(a=3)
    found = run(frame, method=method)
    assert found.att == pytest.approx(found.naive_att, abs=0.1 * found.se)


@pytest.mark.parametrize(
    "copy", [lambda t: t, lambda t: 7 - 2 * t, lambda t: t.map({True: "in", False: "out"})]
)
def test_a_covariate_equal_to_the_treatment(campaign, run, copy):
    frame = campaign(300)
    frame.insert(0, "list", copy(frame["t"]))
    with pytest.raises(InputError, match="list"):
        run(frame)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "knn"}, "not a method"),
        ({"neighbors": 2}, "neighbors=2: not an option"),
        ({"projections": 0}, "projections=0"),
        ({"method": "aipw", "caliper": 0.2}, "does not match"),
        ({"method": "euclidean", "caliper": 1e-6}, "Widen the caliper"),
    ],
)
def test_options_that_cannot_work(campaign, run, options, message):
    with pytest.raises(InputError, match=message):
        run(campaign(200), **options)


def test_one_wild_value_does_not_steer_the_estimate(campaign, run):
    frame = campaign(3000)
    frame.loc[0, "a"] = 1e4
    assert run(frame).att == pytest.approx(1, abs=0.15)


def test_the_encoding_is_what_its_account_says():
    frame = pd.DataFrame(
        {
            "age": np.r_[np.nan, np.arange(59.0)],
            "city": pd.Categorical(["Ayr"] * 30 + ["Bath"] * 25 + ["Cork", "Diss", "Ely", None, None]),
            "joined": pd.date_range("2020-01-01", periods=60),
            "member": np.arange(60) % 3 == 0,
            "shop": 1,
        }
    )
    design, account, *_ = encode(frame, slice(None), np.arange(60.0) % 2)
    expected = pd.DataFrame(
        {
            "age is missing": frame["age"].isna(),
            "city = Ayr": frame["city"] == "Ayr",
            "city = Bath": frame["city"] == "Bath",
            "city = (rare)": frame["city"].isin(["Cork", "Diss", "Ely"]),
            "city is missing": frame["city"].isna(),
            "member": frame["member"],
            "age": frame["age"].fillna(29),
            "joined": np.arange(60),
        }
    ).astype(float)
    assert account["feature"].tolist() == [*expected, "shop"]
    assert account["kind"].iloc[-1] == "constant"
    np.testing.assert_allclose(design.dense(), (expected - expected.mean()) / expected.std(), atol=1e-6)
