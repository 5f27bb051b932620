import numpy as np
import pandas as pd
import pytest
import yaml

from rnnm_dagster.inputs.drafting import draft_from_files
from rnnm_dagster.validation.home import validate_home

ROWS = 120
FLAG = [0, 1, 1]


@pytest.fixture
def draft(make_home):
    """Drafts a table whose columns repeat the values given, beside some that only look like arms."""

    def draft(columns):
        frame = pd.DataFrame(
            {
                "pre_spend": np.arange(ROWS) % 17 * 1.5,
                "converted": np.arange(ROWS) % 7 < 3,
                "default": np.resize(["no", "yes", "unknown"], ROWS),
                "internet": np.resize(["DSL", "Fibre", "No internet service"], ROWS),
                "email_opened": np.resize([0, 0, 1, 0], ROWS),
                "previous_treatment": np.resize([0, 1], ROWS),
            }
        ).assign(**{name: np.resize(values, ROWS) for name, values in columns.items()})
        home = make_home("", {"spring.csv": frame})
        text = draft_from_files([home.root / "spring.csv"], home)
        return yaml.safe_load(text)["campaigns"][0], text, validate_home(make_home(text))

    return draft


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *(
            (name, FLAG)
            for name in (
                *("treat", "treatment_flg", "IsTreated", "z", "W", "exposure", "in_test", "target_group"),
                *("is_emailed", "has_coupon", "got_email", "received_coupon", "sms_sent", "saw_ad"),
            )
        ),
        *(
            (name, [1, 0, 0])
            for name in ("is_control", "control_group", "ControlFlag", "holdout", "no_email")
        ),
        ("is_control", ["Yes", "No", "No"]),
        ("Promotion", ["No", "Yes", "Yes"]),
        ("group", ["control", "test", "test"]),
        ("treatment_group", ["control", "treatment", "treatment"]),
        ("test group", ["psa", "ad", "ad"]),
        ("offer", ["No Offer", "Discount", "Discount"]),
        ("segment", ["No E-Mail", "Mens E-Mail", "Mens E-Mail"]),
        ("campaign", ["none", "spring", "spring"]),
        ("gruppe", ["Global Control", "Newsletter", "Newsletter"]),
        ("treatment", [0, 2, 2]),
    ],
)
def test_the_treatment_is_found_the_right_way_round(draft, name, values):
    entry, _, validation = draft({name: values})
    assert (entry["treatment"], validation.problems) == (name, ())
    assert (validation.campaigns[0].n_treated, validation.campaigns[0].n_control) == (80, 40)


@pytest.mark.parametrize(
    ("first", "second"),
    [("treatment", "exposure"), ("got_coupon", "has_email"), ("exposed", "is_control"), ("z", "has_email")],
)
def test_the_clearer_name_wins_and_the_other_is_offered(draft, first, second):
    entry, text, _ = draft({second: [0, 1], first: FLAG})
    assert entry["treatment"] == first
    assert f"; or {second}" in text


def test_a_holdout_beside_the_treatment_stays_a_holdout(draft):
    entry, _, validation = draft({"holdout": [1, 0, 0, 0], "has_coupon": [0, 0, 1, 1]})
    assert (entry["treatment"], validation.campaigns[0].n_holdout) == ("has_coupon", 30)


@pytest.mark.parametrize(("name", "values"), [("version", ["gate_30", "gate_40"]), ("group", ["A", "B"])])
def test_arms_with_no_plain_control_are_left_to_fill_in(draft, name, values):
    entry, text, validation = draft({name: values})
    assert (entry["treatment"], entry["treated"], validation.ok) == (name, "", False)
    assert ", ".join(values) in text


@pytest.mark.parametrize(
    "columns",
    [{"segment": ["Gold", "Silver"], "newbie": FLAG}, {"got_email": FLAG, "got_coupon": [0, 1]}],
)
def test_where_none_is_sure_the_candidates_are_listed(draft, columns):
    entry, text, validation = draft(columns)
    assert (entry["treatment"], validation.ok) == ("", False)
    assert all(name in text.partition("It could be:")[2].splitlines()[0] for name in columns)


@pytest.mark.parametrize("campaigns", [["spring", "autumn"], [7, 8]])
@pytest.mark.parametrize("customers", [ROWS // 2, ROWS])
def test_a_table_of_campaigns_is_split_and_keeps_its_id(draft, campaigns, customers):
    columns = {"id": range(ROWS), "customer_id": 10**17 + np.arange(customers), "exposed": FLAG}
    entry, text, validation = draft(columns | {"campaign": np.repeat(campaigns, ROWS // 2)})
    assert (entry["campaign_column"], entry["id"], validation.problems) == ("campaign", "customer_id", ())
    assert {campaign.name for campaign in validation.campaigns} == set(map(str, campaigns))
    assert "some repeat" not in text


def test_a_count_of_contacts_is_not_a_campaign(draft):
    assert "campaign_column" not in draft({"campaign": [1, 2, 3, 5], "exposed": FLAG})[0]


def test_repeated_customers_are_not_hidden_from_validation(draft):
    entry, _, validation = draft({"user_id": range(ROWS - 1), "exposed": FLAG})
    assert entry["id"] == "user_id"
    assert "user_id" in validation.problems[0]


@pytest.mark.parametrize(
    ("names", "revenue"),
    [
        (["ad_spend", "spend", "net_revenue", "revenue"], "revenue"),
        (["MediaSpend", "cost_of_sales", "spend"], "spend"),
        (["ad_spend"], None),
    ],
)
def test_a_cost_is_not_revenue(draft, names, revenue):
    entry, _, _ = draft({"exposed": FLAG} | {name: [0, 2.5, 11, 4] for name in names})
    assert entry.get("revenue") == revenue
    assert names[0] not in entry["outcomes"]


def test_revenue_with_a_bad_cell_is_kept_for_validation_to_name(draft):
    entry, _, validation = draft({"exposed": FLAG, "revenue": [*map(str, range(ROWS - 1)), "pending"]})
    assert entry["revenue"] == "revenue"
    assert "revenue" in validation.problems[0]


def test_a_folder_of_parts_is_drafted_as_one_campaign(make_home, table):
    home = make_home("")
    folder = home.root / "spring"
    folder.mkdir()
    table[:30].to_parquet(folder / "part-00000.parquet", index=False)
    table[30:].to_parquet(folder / "part-00001.parquet", index=False)
    (campaign,) = validate_home(make_home(draft_from_files([folder], home))).campaigns
    assert (campaign.name, campaign.n_treated, campaign.problems) == ("spring", table.t.sum(), ())


def test_the_offered_cost_and_margin_can_be_switched_on(draft, make_home):
    _, text, _ = draft({"exposed": FLAG, "revenue": [0, 2.5, 11, 4]})
    text = text.replace("# cost:", "cost:").replace("# margin:", "margin:")
    assert yaml.safe_load(text)["campaigns"][0]["margin"] == 0.3
    assert validate_home(make_home(text)).ok
