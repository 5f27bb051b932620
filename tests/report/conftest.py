from math import nan

import pytest

from tests.report.published import HOSTILE, names, publish


@pytest.fixture(scope="session")
def mixed():
    """Every grade but uncalibrated, a stale campaign, one that never ran, and five days of history."""
    return publish(
        names(8), holdouts=4, withheld=["campaign_5"], stale=["campaign_6"], failed=["broken"], refreshes=5
    )


@pytest.fixture(scope="session")
def no_margins():
    return publish(names(4), holdouts=4, cost=[5000, 10_500, 0, 6000], margin=nan)


@pytest.fixture(scope="session")
def some_margins():
    """Each of the five verdicts, and two campaigns with no margin."""
    cost = [5000, 5000, 5000, 5000, 5000, 5000, 5000]
    money = publish(names(7), holdouts=7, cost=cost)["campaign_money"]
    revenue = money["incremental_revenue"]
    spread = (money["incremental_revenue_high"] - money["incremental_revenue_low"]) / 3.92
    cost[1:4] = (revenue + spread * [0, -1.6, 0, 1.6, 0, 0, 0])[1:4]
    return publish(names(7), holdouts=7, cost=cost, margin=[1, 1, 1, 1, nan, nan, 0.4])


@pytest.fixture(scope="session")
def untested():
    return publish(names(6))


@pytest.fixture(scope="session")
def hostile():
    return publish(HOSTILE, holdouts=3, stale=HOSTILE[:1], refreshes=2, label=HOSTILE[0])
