"""Starting from logs: what `init` drafts, and what `validate` shows."""

import pandas as pd
import pytest
import yaml

from rnnm_dagster.home import Home
from rnnm_dagster.inputs.admission import LastGood
from rnnm_dagster.simulation.calendar import CALENDAR
from rnnm_dagster.simulation.shop import simulate_shop
from rnnm_dagster.validation.home import validate_home

PLANS = [plan for plan in CALENDAR if plan.name in ("sim_spring_sale", "sim_new_year", "sim_win_back")]


@pytest.fixture(scope="module")
def shop():
    return simulate_shop(customers=1000, calendar=PLANS)


@pytest.fixture
def logs(shop, tmp_path):
    folder = tmp_path / "data/logs"
    folder.mkdir(parents=True)
    for name in ("sends", "orders", "customers", "holdouts"):
        getattr(shop, name).to_csv(folder / f"{name}.csv", index=False)
    return folder


@pytest.fixture
def config(tmp_path):
    return tmp_path / "data/campaigns.yaml"


def test_a_folder_of_logs_is_drafted_and_validates(rnnm, shop, logs, config):
    orders = shop.orders[~shop.orders.ordered_at.between("2025-02-10", "2025-02-15")]
    odd = orders.tail(3).assign(customer_id=["", "", "stranger"])
    pd.concat([orders, odd, orders.head(1)]).to_csv(logs / "orders.csv", index=False)
    assert rnnm("init", logs).code == 0
    drafted = yaml.safe_load(config.read_text())["logs"]
    assert drafted["sends"]["attributes"] == ["channel"]
    assert (drafted["customers"]["since"], drafted["customers"]["covariates"]) == ("signed_up", ["region"])
    assert drafted["outcomes"] == {"converted": {"any": "orders"}, "revenue": {"sum": "orders"}}
    config.write_text(config.read_text() + "  - {name: sim_spring_sale, cost: 100}\n")

    report = rnnm("validate", "--json").json
    assert report["problems"] == []
    seen = {row["log"]: row for row in report["logs"]}["orders"]
    assert (seen["rows"], seen["without_id"], seen["unjoined"]) == (len(orders) + 2, 2, 1)
    assert seen["gaps"] == "2025-02-10 to 2025-02-14"
    assert "duplicates" in seen["notes"]
    found = {one["name"]: one for one in report["campaigns"]}
    assert {name: one["sends"]["n_sends"] for name, one in found.items()} == dict(
        shop.sends.campaign.value_counts()
    )
    assert [found[plan.name]["sends"]["maturity"] for plan in PLANS] == ["final", "maturing", "provisional"]
    assert found["sim_spring_sale"]["n_holdout"] == (shop.holdouts.campaign == "sim_spring_sale").sum()

    shown = rnnm("validate")
    assert shown.row("orders")[-2:] == ["2025-01-06", "2026-01-04"]
    assert 'No lift for "sim_new_year"' in shown.out
    assert not (config.parent / "warehouse").exists()


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [("at: ordered_at", "at: bought_at", "bought_at"), ("window_days: 28", "window_days: soon", "soon")],
)
def test_broken_logs_are_one_message(rnnm, logs, config, old, new, said):
    rnnm("init", logs)
    config.write_text(config.read_text().replace(old, new) + "  - {name: sim_spring_sale, cost: 100}\n")
    result = rnnm("validate", "--json")
    (problem,) = result.json["problems"]
    assert (result.code, said in problem) == (1, True)


def test_a_log_that_lost_most_of_its_rows_is_one_problem_for_all_its_campaigns(rnnm, shop, logs, config):
    rnnm("init", logs)
    last = LastGood({plan.name: "logs" for plan in PLANS}, log_rows={"orders": 3 * len(shop.orders)})
    validation = validate_home(Home(config.parent), last=last)
    (problem,) = validation.problems
    assert "at the last good refresh" in problem
    assert [campaign.problems for campaign in validation.campaigns] == [(problem,)] * len(PLANS)


def test_an_entry_that_misspells_a_campaign_is_a_problem(rnnm, logs, config):
    rnnm("init", logs)
    config.write_text(config.read_text() + "  - {name: sim_spring_sail, cost: 100}\n")
    (problem,) = rnnm("validate", "--json").json["problems"]
    assert "sim_spring_sale" in problem


@pytest.mark.parametrize(
    ("sends", "orders"),
    [
        (["User ID", "Campaign Name", "Send Date"], ["User ID", "Order Date", "Order Total"]),
        (["profileId", "flowName", "timestamp"], ["profileId", "createdAt", "totalPrice"]),
        (["household_key", "campaign_id", "start_date"], ["household_key", "txn_ts", "sales_value"]),
        (["recipient_email", "mailing", "delivered"], ["Email", "Paid at", "Total"]),
    ],
)
def test_columns_are_found_under_other_names(rnnm, shop, tmp_path, config, sends, orders):
    shop.sends.iloc[:, :3].set_axis(sends, axis=1).to_csv(tmp_path / "a.csv", index=False)
    decoys = {"id": range(len(shop.orders)), "tax_amount": shop.orders.amount / 5, "utm_campaign": "x"}
    pd.DataFrame(decoys).join(shop.orders.set_axis(orders, axis=1)).to_parquet(tmp_path / "b.parquet")
    assert rnnm("init", "b.parquet", "a.csv").code == 0
    drafted = yaml.safe_load(config.read_text())["logs"]
    assert [drafted["sends"][key] for key in ("id", "campaign", "at")] == sends
    assert [drafted["events"]["b"][key] for key in ("id", "at", "amount")] == orders
    assert "add the channel" in config.read_text()


def test_parts_tables_and_other_files_are_told_apart(rnnm, shop, logs, config):
    (logs / "orders.csv").unlink()
    for year, rows in shop.orders.groupby(shop.orders.ordered_at.dt.year):
        rows.to_parquet(logs / f"orders_{year}.parquet")
    assert "parts of one log" in rnnm("init", logs).err
    (logs / "orders").mkdir()
    for part in logs.glob("orders_*"):
        part.rename(logs / "orders" / part.name)
    (logs / "products.csv").write_text("product_id,price\n1,2.5\n2,3.5\n")
    (logs / "broken.parquet").write_text("half")
    shop.customers.assign(exposed=[0, 1] * 500, converted=[0, 0, 0, 1] * 250).to_csv(
        logs / "spring.csv", index=False
    )
    assert rnnm("init", logs).code == 0
    drafted = yaml.safe_load(config.read_text())
    assert [log["file"] for log in drafted["logs"]["events"].values()] == ["logs/orders"]
    assert [entry["file"] for entry in drafted["campaigns"]] == ["logs/spring.csv"]
    assert config.read_text().count("# Not used") == 2


def test_what_one_log_alone_lacks_is_asked_for(rnnm, logs, config):
    assert rnnm("init", logs / "orders.csv").code == 0
    assert yaml.safe_load(config.read_text())["logs"]["sends"]["file"] == ""
    assert "file is empty" in rnnm("validate").err


def test_held_out_rows_among_the_sends_are_pointed_out(rnnm, shop, logs, config):
    arms = ["control" if row % 9 == 0 else "A" for row in range(len(shop.sends))]
    shop.sends.assign(variant=arms).to_csv(logs / "sends.csv", index=False)
    rnnm("init", logs)
    assert "variant seems to mark customers who were held out" in config.read_text()
