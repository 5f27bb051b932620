import pandas as pd
import polars as pl
import pytest

from rnnm_dagster import InputError, correct_bias, estimate

FIGURES = ["lift", "lift_sd", "lift_low", "lift_high", "evidence"]


def assert_same(found, expected, columns=FIGURES):
    found, expected = (one.set_index("campaign").sort_index()[columns] for one in (found, expected))
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, check_index_type=False, rtol=1e-6)


@pytest.mark.parametrize("form", [dict, lambda found: [one["converted"] for one in found.values()]])
def test_estimates_give_the_lifts_and_money_of_a_refresh(estimates, published, form):
    correction = correct_bias(form(estimates))
    assert len(published["error_correlations"])
    assert set(correction.lift["evidence"]) == {"experiment", "calibrated", "withheld"}
    assert_same(correction.lift, published.lifts)
    assert_same(correction.money().campaigns, published.money, ["profit", "p_break_even"])


def test_a_holdout_that_campaigns_share_is_found(campaigns):
    frame, keys = campaigns["007"]
    found = estimate(frame, **keys)
    assert "unequally exposed" in correct_bias([found, found]).lift["reason"][0]


@pytest.fixture(scope="module")
def expected(published):
    """The published lifts, but for the correlations between campaigns, which an export does not hold."""
    rows = published["median_att"].rename(columns={"att": "obs_att", "se": "obs_se"})
    rows = rows.merge(published["holdout_lift"], how="left").merge(published["campaigns"], on="campaign")
    tested = rows["holdout_att"].notna() & rows["holdout_fault"].isna()
    rows = rows.assign(
        withheld=rows["matched_fault"].fillna(rows["withheld"]),
        treated_mean=rows["treated_mean"].mask(tested, rows["exposed_mean"]),
        randomised=rows["campaign"] == "trial",
        channel=rows["attributes"].str[-3],
    )
    return correct_bias(rows, attributes=["channel"]).lift


@pytest.mark.parametrize(
    ("name", "read"), [("lifts.csv", str), ("lifts.csv", pl.read_csv), ("all.xlsx", lambda path: path)]
)
def test_exported_lifts(published, expected, tmp_path, name, read):
    (path,) = published.export(tmp_path / name)
    assert_same(correct_bias(read(path)).lift, expected)


def test_lifts_saved_again_by_a_european_spreadsheet(published, expected, tmp_path):
    lifts = published.lifts.assign(date=pd.to_datetime(published.lifts["date"]).dt.strftime("%d.%m.%Y"))
    lifts["randomised"] = lifts["randomised"].astype(str).str.upper()
    lifts.to_csv(tmp_path / "lifts.csv", sep=";", decimal=",", index=False)
    assert_same(correct_bias(tmp_path / "lifts.csv").lift, expected)


def test_bad_campaigns(published, estimates, tmp_path):
    for campaigns, message in (
        (published.lifts.drop(columns="randomised"), "Export the lifts again"),
        (published.lifts.assign(attributes="email"), "attributes must look like"),
        (tmp_path / "absent.csv", "absent.csv"),
        ([], "is empty"),
        ([0.1], "not a result of estimate"),
        ([estimates["twin"]] * 2, "two estimates"),
    ):
        with pytest.raises(InputError, match=message):
            correct_bias(campaigns)
