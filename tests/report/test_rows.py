"""What a campaign's row and detail say when it is stale, withheld or not fully priced."""

import re
from math import nan
from types import SimpleNamespace

import pandas as pd
import pytest

from rnnm_dagster.matching.confounding import check_missed_pattern
from rnnm_dagster.report.advice import REMEDIES
from rnnm_dagster.report.formatting import POINTS, money
from rnnm_dagster.report.lifts import lift_table
from rnnm_dagster.report.page import render_report
from tests.report.published import matched, names, publish
from tests.report.test_page import edited, part, ranked, row

WITHHELD = "campaign == 'campaign_5'"


def detail(html, campaign):
    return part(html, f'data-name="{campaign}">\n    <summary', "</details>")


@pytest.fixture(scope="module")
def part_priced():
    return publish(names(4), holdouts=4, cost=[nan, nan, 9091, 9000], margin=[nan, 0.4, 0.4, 0.5])


def test_a_stale_campaign_claims_no_payoff_and_no_clean_checks(mixed):
    tables = edited(mixed, "campaign_money", "campaign == 'campaign_6'", verdict="paid off", profit=1e6)
    html = render_report(edited(tables, "matching_checks", "not passed", passed=True))
    assert ranked(html)[-2:] == [6, 5]
    assert "No verdict its result is stale" in row(html, "campaign_6")
    assert "All checks passed" in detail(html, "campaign_7")
    for shown in (row(html, "campaign_6"), detail(html, "campaign_6")):
        assert not re.search("Paid off|Profit|Cost|×|All checks passed|Loses money", shown)
    assert "All checks passed" not in detail(html, "campaign_5")


def test_a_missing_cost_or_margin_is_named(part_priced):
    html = render_report(part_priced)
    assert "No verdict no cost or margin is set" in row(html, "campaign_0")
    assert "No verdict no cost is set" in row(html, "campaign_1")
    assert "Set its cost in campaigns.yaml" in detail(html, "campaign_1")


def test_a_missing_cost_is_named_where_nothing_has_a_verdict(no_margins):
    html = render_report(edited(no_margins, "campaign_money", "campaign == 'campaign_1'", cost=nan))
    assert "No cost or margin is set" in row(html, "campaign_1")


def test_a_return_comes_with_the_return_that_breaks_even(part_priced, mixed):
    html = render_report(part_priced)
    # 2 points of 20,000 customers at $50 each, for $9,091.
    for shown in (row(html, "campaign_2"), detail(html, "campaign_2")):
        assert "Lost money" in shown and re.search(r"2\.[12]\d?× .* breaks even at 2\.50×", shown)
    assert "breaks even at 2.00×" in detail(html, "campaign_3")
    assert "Return on spend breaks even at 1.00×" in part(render_report(mixed), 'class="ranking"', "</thead>")


def test_every_check_that_can_withhold_has_a_remedy():
    assert {name for name, check in matched().checks.items() if check.blocking} <= set(REMEDIES)


@pytest.mark.parametrize("name", REMEDIES)
def test_a_withheld_row_says_what_to_do(mixed, name):
    checks = mixed["matching_checks"].query(f"{WITHHELD} and name == 'balance'")
    html = render_report(mixed | {"matching_checks": checks.assign(name=name, passed=False, blocking=True)})
    assert row(html, "campaign_5").endswith(f"Withheld {REMEDIES[name]}")
    assert REMEDIES[name] in detail(html, "campaign_5")


def test_a_long_reason_is_never_cut_short(mixed):
    tables = edited(mixed, "matching_checks", WITHHELD, passed=True)
    html = render_report(edited(tables, "corrected_lift", WITHHELD, reason="It is tangled. " * 20))
    assert row(html, "campaign_5").endswith("open it to see why. Hold out a random share next time.")


def test_a_withheld_campaign_has_no_check_of_its_effect(mixed):
    html = render_report(mixed)
    assert "Hidden confounding" in detail(html, "campaign_4")
    assert not re.search("Hidden confounding|Stability|Missed pattern", detail(html, "campaign_5"))


def test_checks_give_figures_in_the_unit_of_the_page(mixed):
    section = part(render_report(mixed), 'id="correction"', "</section>")
    in_prose = re.findall(r"typical miss is (.+?) with the correction and (.+?) without", section)
    assert len(in_prose) == 2
    assert re.findall(r"typical miss was (.+?), against (.+?) with no", section) == in_prose
    verdict = check_missed_pattern(SimpleNamespace(removed=-0.0042, left=0.00005), 0.00005).verdict
    assert re.search(r"bias of −0\.42\spts .* ±0\.0050\spts", POINTS.restate(verdict))
    assert "bias of −$0.0042 " in money("$").restate(verdict)


def test_a_closed_campaign_says_that_it_has_segments(mixed):
    html = render_report(edited(mixed, "segment_lift", "campaign == 'campaign_3'", profit=10.0))
    assert "Profit by segment" in part(html, 'data-name="campaign_3">\n    <summary', "</summary>")


def test_the_lifts_have_the_money_behind_each_verdict(mixed):
    columns = ["campaign", "cost", "profit", "profit_low", "profit_high"]
    lifts = lift_table(mixed).query("outcome == 'revenue'")[columns].reset_index(drop=True)
    pd.testing.assert_frame_equal(lifts, mixed["campaign_money"][columns])
