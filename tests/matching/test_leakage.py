"""Covariates that the campaign changed withhold the lift, and good predictors do not."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

ROWS = 4000


@pytest.fixture
def shop():
    rng = np.random.default_rng(0)
    warmth = rng.standard_normal(ROWS)
    t = rng.logistic(size=ROWS) < warmth - 0.4

    def spend(lift):
        return (rng.logistic(size=ROWS) < warmth - 1.5 + lift) * np.exp(
            rng.normal(3 + warmth / 2, 0.6)
        ).round(2)

    y, before = spend(0.5 * t), sum(spend(0) for _ in range(4))
    days = rng.exponential(90 * np.exp(-warmth / 2)).round()
    return SimpleNamespace(
        rng=rng, warmth=warmth, t=t, y=y, before=before, days=days, chance=rng.random(ROWS)
    )


def verdict(run, shop, x, y=None):
    frame = pd.DataFrame({"x": x, "warmth": shop.warmth, "t": shop.t, "y": shop.y if y is None else y})
    return run(frame, method="naive").checks["post_treatment"]


CHANGED = {
    "opened": lambda s: s.t & (s.chance < 0.3),
    "opened, with stray controls": lambda s: s.chance < np.where(s.t, 0.3, 0.003),
    "clicks, with stray controls": lambda s: s.rng.poisson(np.where(s.t, 0.5, 0.003)),
    "net revenue": lambda s: 0.8 * s.y,
    "orders": lambda s: (s.y > 0) * (1 + s.rng.poisson(1, ROWS)),
    "bought": lambda s: s.y > 0,
    "basket, or missing": lambda s: np.where(s.y > 0, s.chance, np.nan),
    "lifetime spend": lambda s: s.before + s.y,
    "recency": lambda s: np.where(s.y > 0, s.rng.integers(30, size=ROWS), s.days + 30),
    "recency, overwritten": lambda s: np.where(s.y > 0, s.rng.integers(14, size=ROWS), s.days),
    "last order": lambda s: 19_000 - np.where(s.y > 0, s.rng.integers(30, size=ROWS), s.days + 30),
}
SOUND = {
    "earlier spend": lambda s: s.before,
    "earlier recency": lambda s: s.days,
    "a sharp forecast": lambda s: 3 * (s.y > 0) + s.rng.standard_normal(ROWS),
    "able to buy": lambda s: ((s.y > 0) | (s.chance < 0.5)) * (1000 + s.days),
    "a segment that was mostly targeted": lambda s: s.chance < np.where(s.t, 0.3, 0.03),
}


@pytest.mark.parametrize("name", CHANGED)
def test_a_covariate_that_the_campaign_changed(run, shop, name):
    check = verdict(run, shop, CHANGED[name](shop))
    assert not check.passed
    assert check.verdict.startswith('"x')
    assert "If it was known before, keep it" in check.verdict


@pytest.mark.parametrize("name", SOUND)
def test_a_covariate_from_before(run, shop, name):
    assert verdict(run, shop, SOUND[name](shop)).passed


def test_a_lifetime_count_that_includes_the_conversion(run, shop):
    assert not verdict(run, shop, shop.rng.poisson(1.5, ROWS) + (shop.y > 0), shop.y > 0).passed


def test_a_noisy_copy_of_the_outcome(run, shop):
    y = 2 * shop.warmth + shop.t + shop.rng.standard_normal(ROWS)
    assert "nearly a copy" in verdict(run, shop, 0.8 * y + 0.05 * shop.rng.standard_normal(ROWS), y).verdict


def test_one_very_large_customer(run, shop):
    shop.before[0], shop.y[0] = 30_000, 20_000
    assert verdict(run, shop, shop.before).passed
    assert not verdict(run, shop, shop.before + shop.y).passed


@pytest.mark.parametrize("churn", [0.1, 0.01])
def test_a_fee_that_is_paid_again_or_cancelled(run, shop, churn):
    fee = shop.rng.choice([0, 9, 19, 49], ROWS)
    assert verdict(run, shop, fee, fee * (shop.chance > churn * (1 - 0.3 * shop.t))).passed


@pytest.mark.parametrize("effect", [2, 0.3, 0.1, 0, -1])
def test_a_subscription_is_measured(run, shop, effect):
    plan = np.exp(4 + 0.7 * shop.warmth)
    found = run(
        pd.DataFrame({"x": plan, "t": shop.t, "y": plan + effect * shop.t + shop.rng.normal(0, 3, ROWS)})
    )
    assert found.att == pytest.approx(effect, abs=0.3)
    assert found.withheld is None


SAME_UNIT = {
    "rounded": lambda y, s: y.round(),
    "less refunds": lambda y, s: y * np.where(s.chance < 0.05, 0.9, 1),
    "with shipping": lambda y, s: y + s.rng.choice([0, 1, 2], ROWS),
    "measured again": lambda y, s: y + s.rng.normal(0, 3, ROWS),
}


@pytest.mark.parametrize("name", SAME_UNIT)
def test_a_copy_of_a_subscriptions_revenue(run, shop, name):
    y = np.exp(4 + 0.7 * shop.warmth) + 5 * shop.t
    assert "nearly a copy" in verdict(run, shop, SAME_UNIT[name](y, shop), y).verdict


def test_naming_a_column_as_the_placebo_vouches_for_it(run, shop):
    frame = pd.DataFrame({"warmth": shop.warmth, "t": shop.t, "y": shop.y, "limit": shop.before + shop.y})
    assert run(frame, method="naive", placebo="limit").checks["post_treatment"].passed
