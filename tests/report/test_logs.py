"""Campaigns from logs, in the report and the terminal."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from rnnm_dagster.cli.lifts import show_results
from rnnm_dagster.plots.curve import curve_chart
from rnnm_dagster.report import logs
from rnnm_dagster.report.curve import curve_sentence
from rnnm_dagster.report.formatting import Unit
from rnnm_dagster.report.page import render_report
from tests.report.published import DAY, HOSTILE, NOW, declared
from tests.report.test_page import edited, part, row, text

DAYS = np.arange(7, 85, 7)
LASTS = np.minimum(DAYS, 14) * 10 / 14
FALLS = np.interp(DAYS, [0, 14, 42], [0, 10, 0])
WAITING = "Its window is still open. Its lift is due when the logs reach 2026-03-24."


def curve(atts, se=0.4, n_treated=1000):
    se = se * np.sqrt(DAYS / 14)
    ends = {"ci_low": atts - 1.96 * se, "ci_high": atts + 1.96 * se}
    return pd.DataFrame({"day": DAYS, "att": atts, "se": se, **ends, "n_treated": n_treated})


def sentence(rows, lift=None, low=1):
    published = lift and SimpleNamespace(lift=lift, lift_low=low)
    return curve_sentence(list(rows.itertuples()), 14, Unit(), published)


def log(name, **values):
    usual = {"source": "a.csv", "rows": 900, "without_id": 0, "customers": 100, "unjoined": 0}
    return {
        "log": name,
        **usual,
        "starts_at": NOW - 99 * DAY,
        "ends_at": NOW,
        "gaps": None,
        "notes": None,
    } | values


@pytest.fixture(scope="module")
def logged(mixed):
    """campaign_5 is maturing, campaign_3 provisional, and the revenue of campaign_2 was pulled forward."""
    sent = {"first_sent_at": NOW - DAY, "last_sent_at": NOW - DAY, "window_days": 14, "n_sends": 500}
    campaigns = [
        {"campaign": "campaign_5", "due_at": NOW + 14 * DAY, "reason": WAITING, "n_measured": 0},
        {"campaign": "campaign_3", "n_measured": 400, "notes": "7 sends repeat one."},
        {"campaign": "campaign_2", "n_measured": 500},
    ]
    own = declared(
        logs=pd.DataFrame([log(HOSTILE[0], gaps="2026-01-05 to 2026-01-09"), log("sends")]),
        log_campaigns=pd.DataFrame(campaigns).assign(**sent),
        lift_curve=pd.concat(
            curve(FALLS / 5, 0.05).assign(campaign=name, outcome=outcome)
            for name in ("campaign_2", "campaign_5")
            for outcome in ("converted", "revenue")
        ),
        later_sends=pd.DataFrame(
            {"other": ["campaign_1", "campaign_5", "campaign_0"], "gap": [0.3, 0.2, 0.001]}
        ).assign(campaign="campaign_2", outcome="revenue"),
    )
    tables = mixed | {name: frame for name, frame in own.items() if len(frame)}
    tables = edited(tables, "corrected_lift", "campaign == 'campaign_5'", reason=WAITING)
    tables = edited(tables, "corrected_lift", "campaign == 'campaign_3'", provisional=True)
    tables = edited(tables, "corrected_lift", "campaign == 'campaign_2' and outcome == 'revenue'", lift=2.0)
    return edited(tables, "campaign_money", "campaign == 'campaign_3'", verdict=None, p_break_even=np.nan)


def test_a_clear_curve_gets_a_sentence():
    assert sentence(curve(LASTS)).startswith("The lift lasted: it was 10.0 (9.2 to 10.8) by week 2, and 10.0")
    assert sentence(curve(FALLS)).startswith("Most of the lift was only pulled forward: it reached 10.0")
    assert sentence(curve((LASTS + FALLS) / 2)).startswith("Some of the lift")


def test_an_unclear_curve_gets_none():
    assert sentence(curve(LASTS, se=2)) is None
    assert sentence(curve(FALLS, se=3)) is None
    assert sentence(curve(LASTS)[:3]) is None
    assert sentence(curve(FALLS, n_treated=np.where(DAYS > 21, 600, 1000))) is None


def test_a_curve_that_the_correction_explains_gets_none():
    assert sentence(curve(LASTS), lift=10)
    assert sentence(curve(LASTS), lift=10, low=-1) is None
    assert sentence(curve(FALLS + DAYS / 4)).startswith("The lift lasted")
    assert sentence(curve(FALLS + DAYS / 4), lift=10) is None
    assert "pulled forward" in sentence(curve(LASTS - DAYS / 7))
    assert sentence(curve(LASTS - DAYS / 7), lift=10) is None


def test_noise_seldom_reads_as_purchases_pulled_forward():
    noise = np.random.default_rng(0).normal(0, np.sqrt(0.5), (300, len(DAYS))).cumsum(axis=1)
    said = [sentence(curve(LASTS + walk, se=1)) or "" for walk in noise]
    assert np.mean(["pulled" in one for one in said]) < 0.03 < np.mean(["lasted" in one for one in said])


def test_the_chart_starts_at_the_send_and_marks_the_window():
    before = pd.DataFrame({"day": [-7], "att": [1.0], "ci_low": [0.0], "ci_high": [2.0]})
    layers = {one.label: one.points for one in curve_chart(pd.concat([curve(LASTS), before]), 14).layers}
    assert layers["Before"] == [(-1, 1), (0, 0)]
    assert layers["Lift"][:3] == [(0, 0), (1, 5), (2, 10)]
    assert layers["Window ends"][0][0] == 2


def test_the_report_tells_waiting_from_failing(logged):
    html = render_report(logged)
    assert row(html, "campaign_5") == "campaign_5 No verdict Maturing Lift due on 24 Mar 2026"
    attention = part(html, 'id="attention"', "</section>")
    assert "campaign_5" not in attention and "withheld in" not in text(html)
    assert "no rows from 2026-01-05 to 2026-01-09" in attention and HOSTILE[0] not in html
    assert row(html, "campaign_3").startswith("campaign_3 Provisional No verdict until its windows close +$")
    assert "the share of the 400 sends measured, of 500" in text(html) and "7 sends repeat" in html
    assert "no margin is set" not in html
    assert 'href="#due"' in html


def test_the_report_explains_curves_and_later_sends(logged):
    html = render_report(logged)
    assert html.count('aria-label="Cumulative matched lift"') == 2
    assert "30% of the effect of campaign_1 is taken out of the lift. campaign_5 has no estimate" in text(
        html
    )
    assert row(html, "campaign_2").startswith("campaign_2 Pulled forward")
    assert text(html).count("of the lift was only pulled forward") == 1
    assert "effect of campaign_0" not in text(html)


def test_the_terminal_tells_waiting_from_failing(logged, capsys):
    show_results(logged)
    shown = " ".join(capsys.readouterr().out.split())
    assert "campaign_5 due 24 Mar 2026 maturing" in shown and "withheld" not in shown
    assert "campaign_2, revenue: Most of the lift was only pulled forward" in shown
    assert "campaign_3*" in shown and "– provisional" in shown and "Set `margin`" not in shown


@pytest.mark.parametrize(
    ("rows", "faulty"),
    [
        ([log("sends"), log("orders", unjoined=60, ends_at=NOW - DAY)], []),
        ([log("sends", ends_at=NOW - 30 * DAY), log("orders")], []),
        ([log("sends"), log("orders", ends_at=NOW - 5 * DAY)], ["orders"]),
        ([log("sends", unjoined=40), log("orders")], ["sends"]),
        ([log("sends"), log("orders", unjoined=60), log("customers", unjoined=60, ends_at=None)], ["orders"]),
    ],
)
def test_only_faulty_logs_are_named(rows, faulty):
    assert [one.log for one in logs.findings(list(pd.DataFrame(rows).itertuples()))] == faulty
