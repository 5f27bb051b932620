from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rnnm_dagster.config.schema import load_config
from rnnm_dagster.home import Home
from rnnm_dagster.simulation.calendar import CALENDAR, Plan
from rnnm_dagster.simulation.demo import is_untouched_demo, write_demo
from rnnm_dagster.simulation.shop import simulate_shop

BLAST = Plan("blast", "email", [150], lift=0.5, price=1, warmth=1.0)


def spend(shop, sends, days):
    rows = sends.merge(shop.orders, on="customer_id")
    rows = rows[(rows.ordered_at - rows.sent_at).between(pd.Timedelta(0), pd.Timedelta(days=days))]
    return rows.groupby("customer_id").amount.sum().reindex(sends.customer_id, fill_value=0)


def test_the_truth_is_what_the_same_shop_sells_less_when_the_campaign_does_nothing():
    real, idle = (simulate_shop(customers=2000, calendar=[replace(BLAST, lift=lift)]) for lift in (0.5, 0))
    pd.testing.assert_frame_equal(real.sends, idle.sends)
    with_it, without = (spend(shop, real.sends, 14) for shop in (real, idle))
    assert real.truth.att.tolist() == pytest.approx(
        [(with_it > 0).mean() - (without > 0).mean(), (with_it - without).mean()]
    )
    assert real.marketing.revenue.sum() == pytest.approx(real.orders.amount.sum() - idle.orders.amount.sum())
    assert real.marketing.orders.sum() == len(real.orders) - len(idle.orders) > 0


def test_purchases_that_are_pulled_forward_are_missing_later():
    daily = simulate_shop(customers=8000, calendar=[replace(BLAST, borrowed=True)]).marketing.orders
    assert daily[150:164].sum() > 300
    assert abs(daily.sum()) < 0.2 * daily[150:164].sum()


def test_who_is_withheld_is_not_sent():
    shop = simulate_shop(customers=2000)
    assert set(shop.sends.campaign) == {plan.name for plan in CALENDAR}
    group = shop.holdouts.customer_id[shop.holdouts.campaign.isna()]
    assert len(group) > 50
    assert not shop.sends.customer_id.isin(group).any()
    assert shop.holdouts.rename(columns={"at": "sent_at"}).merge(shop.sends).empty
    truth = shop.truth.set_index("campaign").att
    assert (truth["sim_summer_news"] == 0).all()
    assert np.isnan(truth["sim_new_year"]).all()


def test_the_demo_of_logs_replaces_that_of_tables(tmp_path):
    home = Home(tmp_path)
    write_demo(home, campaigns=1, holdouts=0, customers=100)
    write_demo(home, logs=True, customers=300)
    assert is_untouched_demo(home)
    assert all((tmp_path / log.file).exists() for log in load_config(home).logs.sources.values())
    assert not (tmp_path / "simulated/sim_spring.parquet").exists()
