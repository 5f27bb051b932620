import numpy as np
import pandas as pd
import pytest

from rnnm_dagster.home import Home
from rnnm_dagster.inputs.discovery import campaign_for_file
from rnnm_dagster.inputs.loading import load_customers
from rnnm_dagster.messages import showing_values


@pytest.fixture(autouse=True)
def on_a_terminal():
    """Messages as `rnnm validate` words them, with the values in."""
    with showing_values():
        yield


@pytest.fixture
def table():
    """A clean campaign with a column of every kind."""
    rng = np.random.default_rng(0)
    rows = 60
    return pd.DataFrame(
        {
            "id": [f"{number:05d}" for number in range(rows)],
            "t": rng.integers(0, 2, rows),
            "y": rng.gamma(1, 900, rows).round(2),
            "pre_spend": np.r_[np.nan, (rng.gamma(1, 2000, rows - 1) - 400).round(2)],
            "pre_member": rng.integers(0, 2, rows),
            "pre_region": rng.choice(["North", "Zürich", "São Paulo"], rows),
            "pre_joined": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 700, rows), "D"),
        }
    )


@pytest.fixture
def load(tmp_path):
    """Loads text, bytes or a frame as a campaign's CSV file."""

    def load(content, name="spring.csv", **keys):
        path = tmp_path / name
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        keys = {"treatment": "t", "outcomes": "y", "covariates": "pre_*"} | keys
        return load_customers(campaign_for_file(path, **keys))

    return load


@pytest.fixture
def make_home(tmp_path):
    """A home from the text of campaigns.yaml and its files: text, or frames to save as CSV."""

    def make_home(config, files=None):
        (tmp_path / "campaigns.yaml").write_text(config, encoding="utf-8")
        for name, content in (files or {}).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            text = content if isinstance(content, str) else content.to_csv(index=False)
            (tmp_path / name).write_text(text, encoding="utf-8")
        return Home(tmp_path)

    return make_home


@pytest.fixture
def assert_is_table(table):
    """Checks customers against the values that `table` was made from."""

    def check(customers):
        spend, member, region, joined = (column for _, column in customers.covariates.items())
        np.testing.assert_array_equal(customers.treated, table.t == 1)
        np.testing.assert_allclose(customers.outcomes["y"], table.y, rtol=1e-14)
        np.testing.assert_allclose(spend, table.pre_spend, rtol=1e-14)
        np.testing.assert_array_equal(member, table.pre_member)
        assert list(region.str.lower()) == list(table.pre_region.str.lower())
        assert len(region.cat.categories) == 3
        assert list(joined) == list(table.pre_joined)
        assert list(customers.labels["id"]) == list(table.id)

    return check
