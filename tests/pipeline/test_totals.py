"""Totals over campaigns that share customers, through the whole pipeline."""

import pytest

from rnnm_dagster.config.definition import Definition


def test_a_shared_control_arm_widens_the_total_even_while_a_campaign_is_stale(empty):
    frame = empty.write("left", 1, customers=3000, targeting=0, hidden=0, exposure_rate=2 / 3)
    for name, half in (("left", 0), ("right", 1)):
        frame[(frame["exposed"] == 0) | (frame.index % 2 == half)].to_parquet(empty.path(name))
    dates = [{"name": "left", "date": "2026-03-31"}, {"name": "right", "date": "2026-04-01"}]
    empty.configure(defaults={"randomised": True}, entries=dates)
    assert empty.refresh().success
    tables = empty.results()
    # The three arms are of one size, so half of each error is the control's.
    pairs = tables["error_correlations"]
    assert list(pairs["correlation"]) == pytest.approx([0.5, 0.5], abs=0.1)
    revenue = tables["group_totals"].query("measure == 'incremental_revenue'")
    total = tables["portfolio_totals"].set_index("measure").loc["incremental_revenue"]
    assert list(revenue["level"]) == ["2026Q1", "2026Q2"]
    width = (revenue["total_high"] - revenue["total_low"]).mean()
    assert total["total_high"] - total["total_low"] == pytest.approx(3**0.5 * width, rel=0.07)

    frame.drop(columns="exposed").to_parquet(empty.path("right"))
    assert list(empty.refresh().failed) == ["right"]
    assert empty.results()["error_correlations"].equals(pairs)


@pytest.mark.parametrize("date", ["31/03/2026", "2026-02-30", "2026"])
def test_a_date_that_could_be_misread_is_refused(date):
    with pytest.raises(ValueError, match="as in 2026-03-31"):
        Definition(date=date)
