"""The top of the report adds up, and hides nothing that moves its figures."""

import re
from math import nan

import pytest

from rnnm_dagster.report.page import render_report
from tests.report.published import names, publish
from tests.report.test_browser import page, show  # noqa: F401
from tests.report.test_page import edited, part


def amount(text):
    return float(text.replace(",", ""))


def test_with_a_cost_and_a_margin_missing_the_sum_still_gives_the_profit():
    tables = publish(names(4), holdouts=4, cost=[1000, 2000, nan, 4000], margin=[0.5, nan, 0.5, 0.5])
    top = part(render_report(tables), 'class="summary"', "<aside")
    revenue, cost = re.search(r"50% margin on \$([\d,]+) of the extra revenue, less \$([\d,]+)", top).groups()
    # campaign_0 and campaign_3 count: 0 + 3 points of 20,000 customers at $50 each.
    assert amount(revenue) == pytest.approx(30_000, abs=1500) and amount(cost) == 5000
    profit = amount(re.search(r"Profit \+\$([\d,]+)", top)[1])
    assert 0.5 * amount(revenue) - amount(cost) == pytest.approx(profit, abs=100)
    brought = amount(re.search(r"all \$7,000 spent, which brought \$([\d,]+)", top)[1])
    assert brought / 7000 == pytest.approx(float(re.search(r"spend ([\d.]+)×", top)[1]), abs=0.06)
    assert "campaign_2 : No cost is set" in top and "campaign_1 : No margin is set" in top
    assert "1 has no margin set, 1 has no cost set" in top


def test_the_headline_judges_the_campaigns_that_the_total_counts(mixed):
    money = mixed["campaign_money"]
    assert money["verdict"].notna().equals(money["left_out"].isna())
    top = part(render_report(mixed), 'class="summary"', "<aside")
    assert "3 of 9 campaigns paid off 3 lost money" in top and "from 6 of 9 campaigns" in top
    assert "campaign_6 : No verdict, and not in the totals" in top


def test_a_holdout_that_is_set_aside_needs_attention(no_margins):
    assert 'id="attention"' not in render_report(
        edited(no_margins, "model_checks", "name != ''", passed=True)
    )
    html = render_report(
        edited(no_margins, "holdout_lift", "campaign == 'campaign_1'", holdout_fault="Skewed.")
    )
    assert "1 holdout had to be set aside" in part(html, "<main", "<h1")
    attention = part(html, 'id="attention"', "</section>")
    assert attention.count("campaign_1 : Skewed. Other campaigns are corrected without it") == 1


@pytest.mark.system
def test_a_phones_first_screen_names_the_largest_loss(show, mixed):  # noqa: F811
    tab = show(mixed)
    tab.set_viewport_size({"width": 390, "height": 664})
    worst = tab.locator(".worst a")
    assert worst.text_content() in ("campaign_0", "campaign_4")
    assert worst.bounding_box()["y"] < 600
