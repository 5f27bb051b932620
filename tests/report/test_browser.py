import re

import pytest

from rnnm_dagster.plots import svg
from rnnm_dagster.plots.programme import programme_chart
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


LONG = "2026 Spring loyalty REACTIVATION email, lapsed high-value customers, Northern region, wave "
AWKWARD = ["Mother’s Day", "Été à Tromsø", "W" * 40, "夏のセール" * 8]


@pytest.fixture(scope="module")
def sixty():
    return publish([*AWKWARD, *(f"{LONG}{n}" for n in range(12)), *names(44)], holdouts=8, label="M" * 30)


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


def test_long_names_are_shown_whole_and_no_chart_cuts_a_label(show, sixty):
    tab = show(sixty)
    cut = "links => links.filter(a => a.scrollHeight > a.clientHeight + 1 && a.clientHeight).length"
    assert tab.locator(".ranking:visible .name a").evaluate_all(cut) == 0
    tab.locator(".campaign summary").first.click()
    quarters = dict.fromkeys(("total", "campaigns_total", "campaigns_low", "campaigns_high"), (1,))
    chart = programme_chart(quarters | {"quarter": ["2026Q4"], "total_low": [0], "total_high": [2]})
    tab.locator(".charts").first.evaluate("(charts, more) => charts.innerHTML += more", svg.draw(chart))
    outside = """charts => charts.flatMap(svg => [...svg.querySelectorAll('text')].filter(text => {
        const [inner, outer] = [text, svg].map(one => one.getBoundingClientRect());
        return inner.left < outer.left || inner.right > outer.right;
    }).map(text => text.textContent))"""
    assert tab.locator(".charts svg:visible").count() > 8
    assert tab.locator(".charts svg:visible").evaluate_all(outside) == []


def test_search_forgives_spelling_and_says_what_it_hides(show, sixty):
    tab = show(sixty)
    for typed, name in (("MOTHER'S", AWKWARD[0]), ("mothers day", AWKWARD[0]), ("ete a tromso", AWKWARD[1])):
        tab.fill("#find", typed)
        assert listed(tab) == [name]
    tab.emulate_media(media="print")
    assert tab.inner_text("main").startswith("Filtered by “ete a tromso”: 1 of 60 campaigns.")
    tab.emulate_media(media="screen")
    tab.fill("#find", "zebra")
    assert "No campaign matches “zebra”" in tab.inner_text("#campaigns")
    link = tab.locator("#next a").first
    link.click()
    assert tab.inner_text("details[open]:visible summary b") == link.inner_text()
    assert 0 <= round(tab.locator("details[open]").bounding_box()["y"]) < 700
    assert len(listed(tab)) == 60 and tab.locator(".filtered:visible").count() == 0


def test_the_sort_outlives_a_change_of_outcome_and_the_heading_hides_no_focused_row(show, sixty):
    tab = show(sixty)
    for _ in range(2):
        tab.get_by_role("button", name="Profit").click()
    tab.get_by_role("button", name="revenue").first.click()
    assert listed(tab) == sixty["campaign_money"].sort_values("profit")["campaign"].tolist()
    covered = """() => {
        const link = document.activeElement, box = link.getClientRects()[0];
        return document.elementFromPoint(box.left + 2, box.top + 2) !== link;
    }"""
    for width in (1366, 390):
        tab.set_viewport_size({"width": width, "height": 500})
        tab.locator(".ranking:visible tbody a").nth(40).focus()
        for _ in range(12):
            tab.keyboard.press("Shift+Tab")
            assert not tab.evaluate(covered)


def test_a_phone_lands_on_the_plan_with_its_gain_and_cost(show, mixed):
    tab = show(mixed)
    tab.set_viewport_size({"width": 390, "height": 844})
    tab.get_by_role("button", name="revenue").first.click()
    tab.get_by_role("link", name="The plan").click()
    for label in ("Ranges narrow by", "Forgone"):
        box = tab.locator(f'[data-outcome="0"] [data-label="{label}"]').first.bounding_box()
        assert 0 < box["y"] < 300 and box["x"] + box["width"] <= 390
