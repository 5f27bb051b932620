"""Which campaigns count in totals, their groups, and the errors that they share."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.calibration_portfolio import World, simulate
from rnnm_dagster import correct_bias
from rnnm_dagster.calibration.contrast import contrast
from rnnm_dagster.calibration.curve_shape import pulled_forward
from rnnm_dagster.calibration.experiment import experiment_of
from rnnm_dagster.calibration.groups import groups_of
from rnnm_dagster.calibration.money import value_campaigns
from rnnm_dagster.calibration.portfolio import prepare_portfolio
from rnnm_dagster.calibration.shared_errors import correlations, error_sketches
from rnnm_dagster.calibration.similarity import unlike_tested
from rnnm_dagster.customers import Customers
from tests.report.test_logs import FALLS, LASTS, curve

TERMS = {"cost": 900.0, "conversion": "bought", "value_per_conversion": 20, "margin": 0.5}
ECONOMICS = pd.DataFrame({"campaign": list("abc"), **TERMS})


@pytest.fixture(scope="module")
def experiments():
    """They caused 200, 300 and 10 conversions, each give or take 10."""
    frame = pd.DataFrame(
        {
            "campaign": list("abc"),
            "obs_att": [0.02, 0.03, 0.001],
            "channel": ["email", "post", "email"],
            "date": ["2026-03-31", "2026-04-01", None],
        }
    )
    frame = frame.assign(outcome="bought", obs_se=0.001, randomised=True, treated_mean=0.1, n_treated=10_000)
    return correct_bias(frame, attributes=["channel"])


def conversions(totals, by="level"):
    return totals[totals["measure"] == "incremental_conversions"].set_index(by)


def test_an_untested_channel_gets_no_verdict_and_stays_out_of_totals(campaigns):
    frame = campaigns.assign(outcome="bought", channel=["email"] * 11 + ["retargeting"] * 3)
    portfolio = prepare_portfolio(frame, attributes=["channel"])
    effects = portfolio.outcomes[0].model.effects().mean
    draws = pd.DataFrame({"parameter": "effect[" + frame["campaign"] + "]", "value": effects})
    draws = draws.assign(outcome="bought", chain=0, draw=0)
    groups = groups_of(frame.set_index("campaign")[["channel"]], pd.Series())
    money = value_campaigns(portfolio, draws, frame[["campaign"]].assign(**TERMS), groups=groups)
    table, total = money.campaigns, conversions(money.totals, "measure").iloc[0]
    assert table["verdict"][:11].notna().all()
    assert table.loc[11:, ["verdict", "p_break_even", "profit", "break_even_margin"]].isna().all(axis=None)
    assert set(table["no_verdict"][11:]) == {"unlike tested"}
    assert total["total"] == pytest.approx(table["incremental_conversions"][:11].sum())
    assert "3 campaigns unlike any" in total["note"]
    assert list(conversions(money.group_totals)["n_campaigns"]) == [11, 0]


@pytest.mark.parametrize("world", [World(), World(holdouts=1), World(holdouts=3), World(idle_attributes=11)])
def test_ordinary_campaigns_are_seldom_taken_for_unlike(world):
    portfolios = [prepare_portfolio(simulate(world, seed), attributes=world.attributes) for seed in range(4)]
    assert pd.notna([unlike_tested(one.outcomes[0]) for one in portfolios]).mean() < 0.05


@pytest.mark.parametrize("holdouts", [1, 8])
@pytest.mark.parametrize("levels", [["email", "post"], [0, 1]])
def test_an_untested_level_is_always_unlike(holdouts, levels):
    frame = simulate(World(holdouts=holdouts), 0).assign(kind=np.repeat(levels, 25))
    found = unlike_tested(prepare_portfolio(frame, attributes=["kind"]).outcomes[0])
    assert ['"kind"' in (text or "") for text in found] == [False] * 25 + [True] * 25


def test_a_lift_that_was_pulled_forward_can_lose_money_but_not_pay_off(experiments):
    money = experiments.money(ECONOMICS.assign(pulled_forward=[True, False, True]))
    assert list(money.campaigns["verdict"]) == [None, "paid off", "lost money"]
    assert list(money.campaigns["no_verdict"]) == ["pulled forward", None, None]
    assert conversions(money.totals, "measure")["total"].item() == pytest.approx(300, abs=1)


def test_revenue_that_lasted_outweighs_another_outcome_that_fell_back():
    shapes = {
        ("a", "revenue"): FALLS,
        ("b", "revenue"): LASTS,
        ("b", "visits"): FALLS,
        ("c", "visits"): FALLS,
    }
    curves = pd.concat(curve(atts).assign(campaign=key[0], outcome=key[1]) for key, atts in shapes.items())
    lifts = pd.DataFrame(list(shapes), columns=["campaign", "outcome"])
    lifts = lifts.assign(evidence="calibrated", lift=10, lift_low=9, window_days=14, revenue="revenue")
    assert pulled_forward(curves, lifts) == {"a", "c"}


def test_totals_by_attribute_and_quarter(experiments):
    totals = conversions(experiments.money(ECONOMICS).group_totals)
    expected = {"email": 210, "post": 300, "2026Q1": 200, "2026Q2": 300, "(not set)": 10}
    assert totals["total"].to_dict() == pytest.approx(expected, abs=1)
    assert totals["total_high"]["email"] == pytest.approx(210 + 1.96 * 200**0.5, abs=2)


def test_sends_split_a_campaign_between_quarters_and_numbers_are_banded(experiments):
    sends = {"a": {"2026Q1": 30, "2026Q2": 10}, "b": {"2026Q2": 5}, "c": {"2026Q3": 1}}
    groups = groups_of(pd.DataFrame(), pd.Series(None, list("abc"), object), sends)
    money = value_campaigns(experiments.portfolio, experiments.draws, ECONOMICS, groups=groups)
    assert list(conversions(money.group_totals)["total"]) == pytest.approx([150, 350, 10], abs=1)
    assert list(money.group_totals.query("measure == 'cost'")["total"]) == [675, 1125, 900]
    bands = groups_of(pd.DataFrame({"size": [*range(1, 10), None]}), pd.Series())["level"]
    assert bands.value_counts().to_dict() == {"1 to 3": 3, "4 to 6": 3, "7 to 9": 3, "(not set)": 1}


def test_only_tables_may_count_a_purchase_twice(experiments):
    def note(**flags):
        return str(experiments.money(ECONOMICS.assign(**flags), overlap=0.5).totals["note"][0])

    assert "more than once" in note(from_logs=[True, True, False])
    assert "more than once" not in note(from_logs=True)
    assert "once for each send" in note(from_logs=True, per_send=True)


def customers_of(ids, outcome=0.0, treated=False, **more):
    outcomes = pd.DataFrame({"y": np.broadcast_to(outcome, len(ids))})
    labels = pd.DataFrame({"id": ids})
    return Customers(outcomes, outcomes, np.broadcast_to(treated, len(ids)), labels=labels, **more)


def test_sketches_give_the_sum_of_products_over_shared_customers():
    """Skewed errors. Campaign b has two rows for each customer, and c has a's customers at another time."""
    rng = np.random.default_rng(0)
    errors, later = rng.lognormal(size=(2, 90_000)) * rng.choice([-1, 1], (2, 90_000))
    first, second = np.arange(60_000), np.arange(30_000, 90_000)
    twice = np.repeat(second, 2)
    parts = {"a": (first, errors[first]), "b": (twice, -errors[twice] / 2), "c": (first, later[first])}
    found = correlations(
        (name, "y", "matched", error_sketches(customers_of(ids), {"y": values}, {})["y", "matched"])
        for name, (ids, values) in parts.items()
    )
    exact = (
        -(errors[30_000:60_000] ** 2).sum() / np.linalg.norm(errors[first]) / np.linalg.norm(errors[second])
    )
    assert found[["campaign", "other"]].to_numpy().tolist() == [["a", "b"]]
    assert found["correlation"][0] == pytest.approx(exact, abs=0.03)


def total_of_arms(seed, *, shared=True):
    """Six arms with no effect, against one small control arm."""
    rng, rows, sketches = np.random.default_rng(seed), [], []
    spend = rng.exponential(size=6300) * (rng.random(6300) < 0.3)
    for arm in range(6):
        ids = np.r_[:300, 300 + 1000 * arm : 1300 + 1000 * arm]
        customers = customers_of(ids, spend[ids], ids >= 300, randomised=True)
        found = contrast(experiment_of(customers).compared, spend[ids], customers.treated)
        rows.append({"campaign": f"arm {arm}", "obs_att": found.att, "obs_se": found.se})
        sketches += [(f"arm {arm}", *key, one) for key, one in error_sketches(customers, {}, {}).items()]
    frame = pd.DataFrame(rows).assign(outcome="y", randomised=True, n_treated=1000)
    portfolio = prepare_portfolio(frame, correlations=correlations(sketches) if shared else None)
    return value_campaigns(portfolio, pd.DataFrame(), frame[["campaign"]].assign(revenue="y")).totals.iloc[0]


def test_a_total_over_one_shared_control_arm_has_its_true_error():
    totals = pd.DataFrame(map(total_of_arms, range(20)))
    true_sd = 6000 * np.sqrt((0.6 - 0.3**2) * (1 / 300 + 1 / 6000))
    assert (totals["total_high"] - totals["total_low"]).mean() == pytest.approx(3.92 * true_sd, rel=0.1)
    assert (totals["total_low"] * totals["total_high"] < 0).sum() >= 17
