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


OWN = """\
campaign,outcome,obs_att,obs_se,treated_mean,holdout_att,holdout_se,attributes
spring,converted,0.012,0.001,0.052,0.003,0.002,"{""channel"": ""direct mail""}"
summer,converted,0.020,0.001,0.080,0.004,0.003,"{""channel"": ""email""}"
autumn,converted,0.009,0.001,0.039,0.002,0.002,"{""channel"": ""direct mail""}"
gifts,converted,0.030,0.001,0.090,,,"{""channel"": ""direct mail""}"
"""


@pytest.mark.parametrize(
    ("usual", "slip"),
    [("direct mail", "direct\xa0mail"), ("direct mail", "Direct mail."), ("converted", "Converted")],
)
def test_a_label_that_is_spelt_otherwise_in_one_row_is_the_same_label(tmp_path, usual, slip):
    (tmp_path / "clean.csv").write_text(OWN, encoding="utf-8")
    (tmp_path / "typed.csv").write_text(OWN.replace(usual, slip, 1), encoding="utf-8")
    clean, typed = correct_bias(tmp_path / "clean.csv"), correct_bias(tmp_path / "typed.csv")
    assert_same(typed.lift, clean.lift)
    pd.testing.assert_frame_equal(typed.groups, clean.groups)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("Total,converted,0.071,0.004,0.261,0.009,0.007,", '"obs_att" is the sum of the rows above'),
        ("Total,,0.071,0.004,0.261,0.009,0.007,", '"outcome" has no value'),
        (",,-,-,-,-,-,", '"campaign" has no value'),
    ],
)
def test_a_row_of_totals_or_units_is_refused_with_its_line(tmp_path, row, message):
    (tmp_path / "own.csv").write_text(f"{OWN}{row}\n", encoding="utf-8")
    with pytest.raises(InputError, match=f"own.csv, line 6: {message}"):
        correct_bias(tmp_path / "own.csv")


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
