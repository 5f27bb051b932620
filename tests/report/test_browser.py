import re

import pytest

from rnnm_dagster.report.page import render_report
from tests.report.published import HOSTILE, names, publish
from tests.system.conftest import page  # noqa: F401

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def single():
    return publish(names(1), holdouts=1)


@pytest.fixture(scope="module")
def large():
    return publish(names(500), holdouts=40, refreshes=30)


@pytest.fixture
def show(page, tmp_path):  # noqa: F811
    """Opens a report, and fails the test on any console message, dialog, or request for another file."""
    path, noise = tmp_path / "report.html", []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda item: noise.append(item))
    page.on("request", lambda request: request.url == path.as_uri() or noise.append(request))

    def open_report(tables):
        path.write_text(render_report(tables), encoding="utf-8")
        page.set_viewport_size({"width": 1366, "height": 768})
        page.goto(path.as_uri())
        return page

    yield open_report
    assert noise == []


def listed(tab):
    return tab.locator(".ranking:visible tbody tr:visible a").all_text_contents()


@pytest.mark.parametrize(
    "portfolio", ["single", "large", "untested", "mixed", "hostile", "no_margins", "some_margins"]
)
def test_nothing_scrolls_sideways_at_any_width(show, request, portfolio):
    tab = show(request.getfixturevalue(portfolio))
    for summary in tab.locator("summary").all()[:8]:
        summary.click()
    for width in (320, 390, 768, 1000, 1366):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width


def test_the_answers_fit_on_a_laptops_first_screen(show, mixed):
    tab = show(mixed)
    for selector in ("h1", ".totals", "#changed", "#next", ".ranking tbody tr:nth-child(4) .forest svg"):
        box = tab.locator(selector).first.bounding_box()
        assert box["y"] + box["height"] <= 768


def test_sorting_goes_both_ways_and_leaves_campaigns_without_a_figure_last(show, mixed):
    tab = show(mixed)
    lifts = mixed["corrected_lift"].query("outcome == 'converted'").dropna(subset="lift")
    rising = lifts.sort_values("lift")["campaign"].tolist()
    for expected in (rising[::-1], rising):
        tab.get_by_role("button", name="Lift").click()
        assert listed(tab)[:-2] == expected
        assert set(listed(tab)[-2:]) == {"broken", "campaign_5"}
    tab.get_by_role("button", name="Campaign").press("Enter")
    assert listed(tab) == ["broken", *names(8)]


def test_choosing_an_outcome_switches_the_table_and_the_correction(show, mixed):
    tab = show(mixed)
    tab.get_by_role("button", name="revenue").first.click()
    for section in ("#campaigns", "#correction"):
        assert "“revenue”" in tab.inner_text(section)
        assert "“converted”" not in tab.inner_text(section)


def test_one_campaign_in_500_can_be_found_and_opened(show, large):
    tab = show(large)
    assert len(listed(tab)) == 500
    tab.fill("#find", "GN_437")
    assert listed(tab) == ["campaign_437"]
    tab.locator(".ranking:visible tr:visible a").click()
    assert tab.locator("details[open] svg:visible", has_text="Lift over time").count() == 2
    assert tab.locator("details[open] summary b").inner_text() == "campaign_437"


def test_hostile_names_are_shown_as_they_are(show, hostile):
    tab = show(hostile)
    assert sorted(listed(tab)) == sorted(HOSTILE)
    assert tab.title() == "Campaign results"


def test_paper_has_each_campaign_of_a_small_portfolio_but_not_of_a_large_one(show, mixed, large):
    def pages(tables):
        return len(re.findall(rb"/Type /Page\b", show(tables).pdf(format="A4")))

    assert pages(mixed) > 9
    assert 10 < pages(large) < 60
