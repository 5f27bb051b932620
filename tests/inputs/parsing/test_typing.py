"""What a column is taken to be, and what is asked where that cannot be known."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.loading import customers_from_frame


def campaign(values, **others):
    return pd.DataFrame({"t": np.arange(len(values)) % 2, "y": 0, "pre_a": values, **others})


@pytest.fixture
def typed(load):
    return lambda values, **keys: load(campaign(values), **keys).customers.covariates.pre_a


def test_a_fraction_after_100_000_integers_is_kept(typed):
    assert list(typed(["1", "2"] * 50_001 + ["0.6"])[-2:]) == [2, 0.6]


def test_a_word_after_100_000_numbers_is_an_error_and_makes_no_category(typed):
    with pytest.raises(InputError, match=r'line 100,004: "pre_a" is "n/a yet", not a number.*types'):
        typed([*map(str, range(100_002)), "n/a yet"])


def test_a_late_id_keeps_its_zeros(load):
    ids = [*map(str, range(100_002)), "007"]
    assert list(load(campaign([1] * len(ids), id=ids), id="id").customers.labels.id[[7, 100_002]]) == [
        "7",
        "007",
    ]


@pytest.mark.parametrize(
    "values",
    [
        ["NO", "NO"],
        ["NA", "EU", "None"],
        ["01234", "90210"],
        ["F", "N", "T"],
        ["18-24", "25-34"],
        ["may", "jun"],
        ["A", "B", "C", "1"],
    ],
)
def test_labels_stay_labels(values, typed):
    column = typed(values)
    assert column.dtype == "category"
    assert list(column) == values


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["01", "12"], [1, 12]),
        (["1.234", "0.5"], [1.234, 0.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1,234", "12,5"], [1.234, 12.5]),
        (["$1,234", "$950", "$ -"], [1234, 950, 0]),
        (["12,34,567.5", "CHF 1'200.5"], [1234567.5, 1200.5]),
        (["−3", "4-", "+5", "1e3", ".5"], [-3, -4, 5, 1000, 0.5]),
        (["12.5%", "0", "0.2"], [0.125, 0, 0.2]),
        (["yes", "", "No"], [1, np.nan, 0]),
        (["3", "NA", "null", "?"], [3, np.nan, np.nan, np.nan]),
    ],
)
def test_numbers(values, expected, typed):
    np.testing.assert_array_equal(typed(values).to_numpy(float), expected)


@pytest.mark.parametrize(
    ("values", "message", "setting", "expected"),
    [
        (["1.234", "950"], "decimal", {"decimal": "."}, 1.234),
        (["1.234", "950"], "decimal", {"decimal": ","}, 1234),
        (["1,234", "950"], "decimal", {"decimal": "."}, 1234),
        (["01/02/26", "03/04/26"], "date_order: dmy", {"date_order": "dmy"}, pd.Timestamp("2026-02-01")),
        (["01/02/26", "01/02/26"], "date_order: mdy", {"date_order": "mdy"}, pd.Timestamp("2026-01-02")),
        (["26/03/25", "26/04/30"], "date_order: ymd", {"date_order": "ymd"}, pd.Timestamp("2026-03-25")),
        (["007", "12"], "types", {"types": {"pre_*": "category"}}, "007"),
        (["007", "12"], "types", {"types": {"PRE_A": "number"}}, 7),
        (["1", "2", "3+"], "types", {"types": {"pre_a": "category"}}, "1"),
    ],
)
def test_an_ambiguous_column_names_the_setting_that_settles_it(values, message, setting, expected, typed):
    with pytest.raises(InputError, match=rf'line \d: "pre_a" is .*{message}'):
        typed(values)
    assert typed(values, **setting)[0] == expected


def test_another_column_settles_an_ambiguous_one(load):
    frame = campaign(["1.234", "950"], pre_b=["0,5", "1"], pre_c="01/02/26", pre_d=["12/25/25", "01/01/26"])
    first = load(frame).customers.covariates.iloc[0]
    assert (first.pre_a, first.pre_c) == (1234, pd.Timestamp("2026-01-02"))


def test_columns_that_disagree_settle_nothing(load):
    with pytest.raises(InputError, match="decimal"):
        load(campaign(["1.234", "950"], pre_b="0,5", pre_c="0.5"))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1.5", "2.5", "3,5"], 'line 4: "pre_a" is "3,5", but'),
        (["$5", "€6"], "another currency"),
        (["5%", "40"], "no % sign"),
        (["1", "inf"], '"inf", not a number'),
        (["1", "1e999"], "infinite"),
        ([f"{days} days" for days in range(30)], "not a number"),
        ([f"Rs {amount}.50" for amount in range(30)], "not a number"),
        (["unknown"] * 50 + ["1", "2", "3"], "not a number"),
        (["2026-01-31", "2026-02-30"], 'line 3: "pre_a" is "2026-02-30", not a date'),
        (["25/03/2026", "26/03/2026", "03/27/2026"], "line 4.*not a date in the order dmy"),
        (["2026-01-31", "2026-01-30", "soon"], "not a date"),
    ],
)
def test_values_that_do_not_fit_their_column(values, message, typed):
    with pytest.raises(InputError, match=message):
        typed(values)


def test_short_years_and_compact_dates(typed):
    assert list(typed(["25/03/65", "3 May 26"]).dt.year) == [1965, 2026]
    assert typed([20260131, 20251201], types={"pre_a": "date"})[0] == pd.Timestamp("2026-01-31")


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    cents=st.lists(st.integers(-(10**11), 10**11), min_size=2, max_size=6),
    marks=st.sampled_from([",.", ".,", " ,", "'."]),
    form=st.sampled_from(["{}", "€{}", "{} €", "{} EUR"]),
)
def test_any_amount_in_any_convention(cents, marks, form):
    written = [form.format(f"{cent / 100:,.2f}".translate(str.maketrans(",.", marks))) for cent in cents]
    customers = customers_from_frame(campaign(written), treatment="t", outcomes="y", covariates="pre_a")
    assert list(customers.covariates.pre_a) == [cent / 100 for cent in cents]


def test_how_columns_were_understood_holds_no_values(load):
    frame = campaign(
        ["$1,234.50", ""], pre_b=["Leeds", "York"], pre_c="2026-01-31", pre_d=["yes", "no"], pre_e=""
    )
    loaded = load(frame)
    columns = loaded.columns.set_index("column").loc["pre_a":"pre_d"]
    assert list(columns.kind) == ["number", "category", "date", "flag"]
    assert list(columns.missing) == [1, 0, 0, 0]
    assert list(columns.understood[:2]) == ['numbers, written like "$9,999.99"', "2 levels"]
    assert '"pre_e" is empty in every row' in loaded.notes[0]
