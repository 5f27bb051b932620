"""The `logs` section: its mistakes, and what its campaigns take from the rest of campaigns.yaml."""

import pytest

from rnnm_dagster.config.schema import load_config
from rnnm_dagster.errors import InputError
from rnnm_dagster.home import Home

SOUND = """\
logs:
  sends: {file: sends.csv, id: customer, campaign: campaign, at: sent_at}
  events:
    orders: {file: orders.csv, id: customer, at: ordered_at, amount: amount}
  outcomes:
    revenue: {sum: orders}
  window_days: 14
"""


def load(folder, text):
    (folder / "campaigns.yaml").write_text(text, encoding="utf-8")
    return load_config(Home(folder))


@pytest.mark.parametrize(
    ("right", "wrong", "line", "cause"),
    [
        (", at: sent_at", "", 2, "at is missing"),
        ("file: sends.csv, ", "", 2, "one of file and sql"),
        ("amount: amount", "amonut: amount", 4, 'Did you mean "amount"'),
        ("amount: amount", "amount: amount, window_days: 7", 4, "It belongs under logs"),
        (", amount: amount", "", 6, '"orders" needs an amount'),
        ("{sum: orders}", "{sum: order}", 6, 'names "order", but the events are "orders"'),
        ("{sum: orders}", "{sum: orders, any: orders}", 6, "one of any, count and sum"),
        ("{sum: orders}", "{total: orders}", 6, "The keys here are any, count, sum"),
        ("{sum: orders}", "orders", 6, "keys with values"),
        ("    orders: {", "    sends: {", 4, 'cannot be named "sends"'),
        ("\n    orders: {", " {", 3, "under a name of your own"),
        ("days: 14", "days: two weeks", 7, "a whole number"),
        ("days: 14", "days: 0", 7, "window_days"),
        ("window_days: 14", "timezone: Paris", 7, "Paris"),
        ("window_days: 14", "same_day: yes", 7, "before"),
        ("window_days: 14", "cost: 100", 7, "It belongs under defaults or campaigns"),
        ("window_days: 14", "holdouts: {file: h.csv, id: customer, form: since}", 7, 'Did you mean "from"'),
        ("  window_days: 14", "holdouts: {file: h.csv, id: customer}", 7, "It belongs under logs"),
    ],
)
def test_a_mistake_has_one_message_with_its_line(tmp_path, right, wrong, line, cause):
    with pytest.raises(InputError) as raised:
        load(tmp_path, SOUND.replace(right, wrong))
    (message,) = str(raised.value).splitlines()
    assert f"line {line}:" in message and cause in message


def test_the_nearest_window_holds(tmp_path):
    rest = "defaults: {window_days: 60}\ncampaigns: [{name: Short, window_days: 7}]\n"
    config = load(tmp_path, SOUND + rest)
    assert [config.resolve_logged(name, {})[0].window_days for name in ("short", "other")] == [7, 14]
    unset = load(tmp_path, SOUND.replace("  window_days: 14\n", "") + rest)
    assert unset.resolve_logged("other", {})[0].window_days == 60


@pytest.mark.parametrize(
    ("keys", "cause"),
    [("treatment: exposed", "`treatment` describes a table"), ("outcomes: [visits]", 'no outcome "visits"')],
)
def test_an_entry_that_does_not_fit_the_logs_says_why(tmp_path, keys, cause):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, f"{SOUND}campaigns: [{{name: spring, {keys}}}]").resolve_logged("spring", {})
