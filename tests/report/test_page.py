import re
from html import unescape
from math import nan

import pytest

from rnnm_dagster.report.lifts import lift_table
from rnnm_dagster.report.page import render_report
from tests.report.published import DAY, HOSTILE, NOW, declared, names, publish


def text(html):
    html = re.sub(r"<(style|script)>.*?</\1>", "", html, flags=re.S)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split())


def part(html, start, end):
    """The text of the element whose tag holds `start`."""
    return text(html[html.index(start) :].partition(">")[2].partition(end)[0])


def row(html, campaign):
    return part(html, f'<tr data-name="{campaign}"', "</tr>")


def edited(tables, name, where, **values):
    frame = tables[name].copy()
    frame.loc[frame.eval(where), list(values)] = list(values.values())
    return tables | {name: frame}


def test_the_first_screen_says_what_paid_off_and_by_how_much(mixed):
    html = render_report(mixed)
    assert "3 of 9 campaigns paid off 3 lost money, 1 is stale, 2 cannot be judged yet" in text(html)
    # 3 points of 20,000 customers at $50 each, less a cost of $15,000.
    best = re.match(
        r"campaign_3 Paid off .* \+\$([\d,]+) .* Experiment \+([\d.]+) pts", row(html, "campaign_3")
    )
    assert float(best[1].replace(",", "")) == pytest.approx(15_000, abs=1000)
    assert float(best[2]) == pytest.approx(3, abs=0.1)
    assert re.search("Lost money .* Calibrated", row(html, "campaign_4"))
    first = mixed["holdout_plan"].query("outcome == 'converted' and rank == 1").iloc[0]
    assert f"{first.holdout_share:.0%} of {first.campaign}" in part(html, 'id="next"', "</div>")


def test_each_outcome_has_its_own_unit(mixed):
    revenue = render_report(mixed).partition('class="ranking" data-outcome="1"')[2]
    assert re.search(r"Experiment \+\$1\.[45]\d", row(revenue, "campaign_3"))


def test_failed_stale_and_withheld_campaigns_are_plain_to_see(mixed):
    html = render_report(mixed)
    assert "2 campaigns failed" in part(html, "<main", "<h1")
    assert re.search('Failed .* no column "exposed"', row(html, "broken"))
    assert "Stale: 9 Mar 2026" in row(html, "campaign_6")
    assert row(html, "campaign_5").startswith("campaign_5 No verdict Withheld No unexposed customers")


def test_a_withheld_lift_shows_its_checks_but_no_number(mixed):
    html = render_report(mixed)
    shown, withheld = (part(html, f'data-name="campaign_{n}">\n    <summary', "</details>") for n in (4, 5))
    for giveaway in ("pts", "Spread over projections", "Lift by segment", "Lift over time"):
        assert giveaway in shown
        assert giveaway not in withheld
    assert all(title in withheld for title in ("Balance before and after", "Overlap", '"region" moved.'))


def test_a_faulty_holdout_is_not_shown_as_evidence(mixed):
    table = lift_table(edited(mixed, "holdout_lift", "campaign == 'campaign_1'", holdout_fault="Exposed."))
    assert set(table.dropna(subset="holdout_att")["campaign"]) == {"campaign_0", "campaign_2", "campaign_3"}


def test_with_no_holdouts_no_payoff_is_claimed(untested):
    html = render_report(untested)
    claims = text(html.partition('id="guide"')[0])
    assert "No payoff can be claimed yet" in claims
    assert not re.search("paid off|profit|return on spend|extra revenue|Corrected [+−]", claims, re.I)
    # A matched lift of 5 points on a matched baseline of 5.
    erased = re.search(r"\+(\d+)% of the baseline", row(html, "campaign_3"))
    assert int(erased[1]) == pytest.approx(100, abs=4)
    assert "Hold out" in part(html, 'id="next"', "</div>")


def test_without_costs_the_headline_is_about_lift():
    html = render_report(publish(names(4), holdouts=4, cost=nan))
    assert part(html, "<h1", "</h1>") == "3 of 4 campaigns clearly raised “converted”"


def test_changes_are_those_since_the_refresh_before(mixed, untested):
    changed = part(render_report(mixed), 'id="changed"', "</div>")
    assert "campaign_0" in changed
    assert "2 changes since 9 Mar 2026" in changed
    quiet_day = mixed | {"lift_changes": mixed["lift_changes"].query("refresh_id < 5")}
    assert "No verdict, profit or lift has moved since 9 Mar" in part(
        render_report(quiet_day), 'id="changed"', "</div>"
    )
    assert "first refresh" in part(render_report(untested), 'id="changed"', "</div>")


def test_only_simulated_data_is_labelled_so(untested):
    assert "Simulated" not in text(render_report(untested))
    assert "Simulated data" in text(
        render_report(edited(untested, "refreshes", "refresh_id > 0", simulated=True))
    )


def test_the_portfolio_has_the_evidence_for_the_correction(mixed):
    section = part(render_report(mixed), 'id="correction"', "</section>")
    for title in ("Matched against holdout", "Prior Posterior", "predicted by the others", "Sensitivity to"):
        assert title in section
    assert all(
        verdict.partition(" The typical")[0] in section for verdict in mixed["model_checks"]["verdict"]
    )


def test_names_stay_text(hostile):
    html = render_report(edited(hostile, "refreshes", "refresh_id > 0", currency="<img>"))
    assert html.count("<script") == 1
    assert "<img" not in html
    assert all(name in text(html) for name in HOSTILE)


def test_no_missing_value_leaks_and_nothing_is_fetched(mixed, untested):
    for html in map(render_report, (mixed, untested)):
        assert not re.search(r"\b(nan|None|NaT|inf)\b", text(html))
        assert not re.search(r'src=|url\(|@import|href="(?!#|data:)', html)


@pytest.mark.parametrize(("failed", "title"), [(0, "No campaigns yet"), (1, "No lift can be shown")])
def test_a_home_with_no_results_still_gets_a_report(mixed, failed, title):
    tables = declared(
        refreshes=mixed["refreshes"].assign(refreshed_at=NOW + DAY),
        campaign_status=mixed["campaign_status"].query("campaign == 'broken'").head(failed),
    )
    assert part(render_report(tables), "<h1", "</h1>") == title


def test_the_totals_say_what_margin_they_rest_on(mixed):
    assert "a 40% margin" in text(render_report(edited(mixed, "campaigns", "cost > 0", margin=0.4)))


def ranked(html):
    return [
        int(number) for number in re.findall(r'<tr data-name="campaign_(\d)"', html.partition("</table>")[0])
    ]


def test_with_no_margin_there_is_a_break_even_margin_and_no_profit(no_margins):
    html = render_report(no_margins)
    claims = text(html.partition('id="guide"')[0])
    assert not re.search(r"paid off|lost money|Profit|chance of a profit|\b(nan|inf)\b", claims)
    # $21,500 spent for 0 + 1 + 2 + 3 points of 20,000 customers at $50 each.
    assert re.fullmatch("The spend breaks even at a margin of about 3[567]%", part(html, "<h1", "</h1>"))
    assert "1 of 4 campaigns would not break even at any margin" in claims
    assert re.match(r"campaign_3 5\.0\d*× .* 20% 19% to 2[12]%", row(html, "campaign_3"))
    assert re.search(r"Over 100% \d\d% to over 100%", row(html, "campaign_1"))
    assert "Never a loss even at 100%" in row(html, "campaign_0")
    assert ranked(html) == [2, 3, 1, 0]


def test_the_headline_says_when_no_margin_would_do():
    html = render_report(publish(names(2), holdouts=2, margin=nan))
    assert part(html, "<h1", "</h1>") == "No margin up to 100% would cover the total cost"


def test_likely_verdicts_and_missing_margins_are_counted_apart(some_margins):
    html = render_report(some_margins)
    assert (
        "1 of 7 campaigns paid off 1 likely paid off, 1 likely lost money, 1 lost money, "
        "1 is too close to call, 2 have no margin set."
    ) in text(html)
    assert ranked(html) == [6, 1, 2, 3, 0, 5, 4]
    assert "No verdict no margin is set" in row(html, "campaign_5")
    assert "from 5 of 7 campaigns" in part(html, 'class="totals"', "</div>")
