import pytest

from tests.report.published import HOSTILE, names, publish


@pytest.fixture(scope="session")
def mixed():
    """Every grade but uncalibrated, a stale campaign, one that never ran, and five days of history."""
    return publish(
        names(8), holdouts=4, withheld=["campaign_5"], stale=["campaign_6"], failed=["broken"], refreshes=5
    )


@pytest.fixture(scope="session")
def untested():
    return publish(names(6))


@pytest.fixture(scope="session")
def hostile():
    return publish(HOSTILE, holdouts=3, stale=HOSTILE[:1], refreshes=2, label=HOSTILE[0])
