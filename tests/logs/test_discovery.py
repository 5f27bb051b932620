"""Which campaigns a home with logs has."""

import pytest
import yaml

from rnnm_dagster.config.schema import load_config
from rnnm_dagster.home import Home
from rnnm_dagster.inputs.discovery import Logged, find_campaigns
from rnnm_dagster.inputs.sources.kinds import Unreadable

SPRING = Logged({"spring": {}})


@pytest.fixture
def found(shop):
    def find(logged, known=(), **sections):
        """Each campaign's problem, or None."""
        home = Home(shop.root)
        home.config.write_text(yaml.safe_dump({"logs": shop.section(), **sections}), encoding="utf-8")
        campaigns = find_campaigns(home, load_config(home), dict.fromkeys(known, "logs"), logged)
        return {one.name: one.rows.reason if isinstance(one.rows, Unreadable) else None for one in campaigns}

    return find


def test_a_campaign_that_vanishes_from_the_sends_fails_until_it_is_retired(found):
    assert 'sends.parquet no longer has "winter"' in found(SPRING, ["spring", "winter"])["winter"]
    assert found(SPRING, ["spring", "winter"], retired=["Winter"]) == {"spring": None}


def test_an_entry_for_no_campaign_in_the_sends_suggests_one(found):
    problems = found(SPRING, campaigns=[{"name": "sprng", "cost": 5}])
    assert problems["spring"] is None and 'not in the sends. Did you mean "spring"?' in problems["sprng"]


def test_logs_that_were_never_readable_fail_once(found):
    assert found(Logged(problem="Broken."), campaigns=[{"name": "spring", "cost": 5}]) == {
        "the logs": "Broken."
    }


def test_a_table_cannot_take_the_name_of_a_campaign_in_the_logs(found):
    entry = {"file": "spring.csv", "treatment": "sent", "outcomes": ["revenue"], "covariates": ["age"]}
    assert "spring.csv and sends.parquet are both" in found(SPRING, campaigns=[entry])["spring"]
