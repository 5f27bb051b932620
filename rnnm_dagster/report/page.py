"""The report: one HTML file that needs no network."""

import math
from collections.abc import Mapping
from functools import cache

import jinja2
import pandas as pd
from markupsafe import Markup

from rnnm_dagster.plots import svg
from rnnm_dagster.plots.forest import SERIES
from rnnm_dagster.report import (
    analysis,
    breakdown,
    formatting,
    logs,
    payoff,
    programme,
    ranking,
    summary,
    totals,
)
from rnnm_dagster.report.changes import what_changed
from rnnm_dagster.report.results import Results
from rnnm_dagster.report.segments import losing_levels


def render_report(tables: Mapping[str, pd.DataFrame]) -> str:
    """The page, from the tables of results.duckdb."""
    results = Results(tables)
    return (
        _templates()
        .get_template("page.html")
        .render(
            results=results,
            headline=summary.headline(results),
            totals=totals.totals(results),
            basis=totals.basis(results),
            left_out=totals.left_out(results),
            losers=summary.losers(results),
            changes=what_changed(results),
            problems=summary.problems(results),
            programmes=programme.programmes(results),
            rankings=ranking.rankings(results),
            campaigns=(analysis.campaign_detail(results, status) for status in results.statuses),
            model_charts={outcome: analysis.model_charts(results, outcome) for outcome in results.outcomes},
        )
    )


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(breakdown=breakdown, formatting=formatting, payoff=payoff, series=SERIES)
    environment.globals["losing_levels"] = losing_levels
    environment.globals["set_aside_advice"] = summary.SET_ASIDE
    environment.tests["finite"] = math.isfinite
    environment.filters.update(
        chart=lambda chart: Markup(svg.draw(chart)),
        key=lambda style: Markup(svg.draw_key(style)),
        percent=formatting.percent,
        plural=formatting.plural,
        day=formatting.day,
        last_day=logs.last_day,
        whole="{:,.0f}".format,
        moment=formatting.moment,
    )
    return environment
