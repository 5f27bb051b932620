import re

import numpy as np
import pandas as pd
import pytest

RNG = np.random.default_rng(0)
SPEND = RNG.lognormal(3, 1, 2000).round(2)


@pytest.fixture
def levels(load):
    def read(values, **keys):
        rows = np.arange(len(values))
        frame = pd.DataFrame({"t": rows % 2, "y": rows % 7, "pre_a": rows % 5, "s": values})
        return load(frame.to_csv(index=False), segments="s", **keys).customers.segments["s"]

    return read


@pytest.mark.parametrize(
    "values",
    [SPEND, SPEND / 1e4, -SPEND, SPEND * (RNG.random(2000) < 0.3), RNG.poisson(2, 2000), SPEND[:70]],
    ids=["spend", "small", "negative", "mostly zero", "orders", "few"],
)
def test_every_customer_is_in_the_band_that_its_label_says(levels, values):
    bands = levels(values)
    assert 2 <= bands.nunique() <= 5 and bands.value_counts().min() >= 10
    ends = pd.Series(values).groupby(bands, observed=False).agg(["min", "max"])
    assert (ends["min"].to_numpy()[1:] > ends["max"].to_numpy()[:-1]).all()
    for label, (low, high) in ends.iterrows():
        figures = re.findall(r"-?[\d.]+", label)
        assert all(len(figure.strip("-0.").replace(".", "")) <= 2 for figure in figures)
        assert label.startswith("up to") or low >= float(figures[0])
        assert re.fullmatch(r"over \S+|.* or more", label) or high <= float(figures[-1])


def test_dates_are_cut_at_the_ends_of_years_and_gaps_are_a_level(levels):
    days = pd.Series(pd.date_range("2015-01-01", "2019-12-31")).mask(lambda day: day.dt.day == 15)
    assert list(levels(days).cat.categories) == [
        "up to 2015-12-31",
        *(f"{year}-01-01 to {year}-12-31" for year in (2016, 2017, 2018)),
        "2019-01-01 or later",
        "(missing)",
    ]


def test_few_values_codes_and_declared_categories_stay_as_they_are(levels):
    stores = np.arange(600) % 30
    assert levels(stores % 12).nunique() == 12
    assert levels(stores).nunique() == 5
    assert levels(stores, types={"s": "category"}).nunique() == 30
    assert levels([f"{store}A" if store == 3 else store for store in stores]).nunique() == 30
