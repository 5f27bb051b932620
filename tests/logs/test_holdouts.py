"""Who was withheld is compared as a holdout, and is no control while withheld."""

import pandas as pd
import pytest

from tests.logs.shop import blast, day, ids, thanks


@pytest.fixture
def unsent(shop):
    return pd.DataFrame({"customer": sorted(ids(shop.rows(), "control"))})


@pytest.mark.parametrize("columns", [["customer", "campaign"], ["customer", "campaign", "at"]])
def test_a_blasts_holdout_is_measured_from_the_send(shop, orders, columns):
    audience = blast(orders, share=0.5)
    rows = shop.write(sends=audience[50:], holdouts=audience[:50][columns]).rows()
    assert ids(rows, "holdout") == set(audience["customer"][:50])
    assert not ids(rows, "holdout") & ids(rows, "control")
    assert set(rows["moment"]) == {day(100.375)}


def test_a_triggers_holdout_needs_the_times_of_its_sends(shop, orders):
    audience = thanks(orders, share=1)
    held = audience["customer"] % 4 == 0
    rows = shop.write(sends=audience[~held], holdouts=audience[held]).rows("thanks")
    members = rows.query("arm == 'holdout'")
    assert len(members) > 30 and set(members["moment"]) <= set(audience.loc[held, "at"])
    assert (members["orders: last amount"] > 50).all()
    built = shop.write(holdouts=audience[held].drop(columns="at")).build("thanks")
    assert built.customers.holdout is None and "`at`" in built.row["notes"]


@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize("name", ["spring", "thanks"])
def test_the_global_control_group_are_never_controls(shop, unsent, keyed, name):
    shop.write(holdouts=unsent[:60].assign(campaign=None))
    if not keyed:
        del shop.write(holdouts=unsent[:60]).sources["holdouts"]["campaign"]
    controls = ids(shop.rows(name), "control")
    assert len(controls) > 100 and not controls & set(unsent["customer"][:60])


@pytest.mark.parametrize("campaign", [None, "spring"])
def test_membership_runs_from_and_until(shop, unsent, campaign):
    spans = [
        ("2024-01-01", "2024-02-01", False),
        ("2024-06-01", None, False),
        ("2024-04-01", "2024-05-01", True),
        (None, "9999-12-31", True),
        ("1900-01-01", None, True),
    ]
    group = (
        pd.DataFrame(spans * 10, columns=["from", "until", "member"]).join(unsent).assign(campaign=campaign)
    )
    rows = (
        shop.write("csv", holdouts=group.drop(columns="member")).set("holdouts", drawn_from="audience").rows()
    )
    members = set(group.loc[group["member"], "customer"])
    assert ids(rows, "control") == set(unsent["customer"]) - members
    if campaign:
        assert ids(rows, "holdout") == members


def test_a_holdout_of_an_unknown_campaign_is_left_out_with_a_note(shop, unsent):
    shop.write(holdouts=unsent[:20].assign(campaign="sprnig"))
    assert "20 rows name a campaign that is not in the sends" in shop.records().notes["holdouts"]
    assert ids(shop.rows(), "control") == set(unsent["customer"])
