"""Verdicts that are held back, and totals by group, in the report and the terminal."""

import numpy as np
import pandas as pd

from rnnm_dagster.cli.lifts import show_results
from rnnm_dagster.report.page import render_report
from tests.report.published import HOSTILE, declared
from tests.report.test_page import edited


def test_a_verdict_that_is_held_back_is_explained(mixed, capsys):
    held = {"verdict": None, "p_break_even": np.nan}
    tables = edited(mixed, "campaign_money", "campaign == 'campaign_2'", no_verdict="pulled forward", **held)
    tables = edited(
        tables,
        "campaign_money",
        "campaign == 'campaign_3'",
        no_verdict="unlike tested",
        profit=np.nan,
        **held,
    )
    show_results(tables)
    for shown in (render_report(tables), " ".join(capsys.readouterr().out.split())):
        assert "Give one of its kind a holdout" in shown
        assert "its profit counts purchases that were only pulled forward" in shown
        assert "no margin is set</small>" not in shown and "At what margin" not in shown


def test_the_report_asks_for_a_channel_only_when_there_is_none(mixed):
    named = mixed | {"campaigns": mixed["campaigns"].assign(attributes='{"Channel": "email"}')}
    assert ["have no channel" in render_report(tables) for tables in (mixed, named)] == [True, False]


def test_groups_are_shown_as_text_even_when_none_of_their_campaigns_counts(mixed):
    rows = pd.DataFrame({"level": [HOSTILE[0], "post"], "total": [1200, None], "n_campaigns": [2, 0]})
    rows = rows.assign(dimension="channel", measure="profit", total_low=1000, total_high=1400, n_left_out=3)
    page = render_report(mixed | {"group_totals": declared(group_totals=rows)["group_totals"]})
    assert all(text in page for text in ("By channel", "+$1,200", "2 of 5", "0 of 3"))
    assert HOSTILE[0] not in page
