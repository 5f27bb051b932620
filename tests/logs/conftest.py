import pandas as pd
import pytest

from tests.logs.shop import Shop, blast, thanks
from tests.logs.shop import orders as simulate_orders


@pytest.fixture
def orders():
    return simulate_orders()


@pytest.fixture
def sends(orders):
    return pd.concat([blast(orders), thanks(orders)], ignore_index=True)


@pytest.fixture
def shop(tmp_path, orders, sends):
    """A blast, "spring", on day 100 and a trigger, "thanks". The orders run for 160 days."""
    return Shop(tmp_path).write(orders=orders, sends=sends)
