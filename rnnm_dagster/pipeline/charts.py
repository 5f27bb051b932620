"""The plots that the Dagster UI shows on some assets."""

from collections.abc import Iterable
from itertools import islice

import pandas as pd

from rnnm_dagster.plots import estimate, model, portfolio
from rnnm_dagster.plots.chart import Chart
from rnnm_dagster.plots.curve import curve_chart
from rnnm_dagster.terms import KEY
from rnnm_dagster.warehouse.store import Store
from rnnm_dagster.warehouse.tables import calibration, matching

_PLOTTED = 3


def _worst(store: Store, table: str, badness: str) -> list[tuple[str, str]]:
    """A portfolio has too many campaigns to plot each, so the worst come first."""
    return store.rows(
        f"SELECT campaign, outcome FROM {table} GROUP BY ALL ORDER BY {badness} DESC, 1, 2 LIMIT {_PLOTTED}"
    )


def _outcomes(store: Store, table: str) -> list[tuple[str, bool]]:
    return store.rows(
        f'SELECT outcome, bool_and("binary") FROM {table} JOIN last_good.raw_campaigns '
        f"USING (campaign, outcome) GROUP BY outcome ORDER BY count(*) DESC, outcome LIMIT {_PLOTTED}"
    )


_ONE = "campaign = ? AND outcome = ?"


def _balance(store: Store) -> Iterable[Chart]:
    for key in _worst(store, "balance", 'max(abs("after"))'):
        if len(rows := store.read(matching.BALANCE, _ONE, *key)):
            yield estimate.balance_chart(rows, title=f"Balance: {', '.join(key)}")


def _overlap(store: Store) -> Iterable[Chart]:
    for key in _worst(store, "overlap", "sum(treated * treated / (treated + control + 1)) / sum(treated)"):
        yield estimate.overlap_chart(
            store.read(matching.OVERLAP, _ONE, *key), title=f"Overlap: {', '.join(key)}"
        )


def _projections(store: Store) -> Iterable[Chart]:
    for key in _worst(
        store,
        "projection_att JOIN (SELECT campaign, outcome, se FROM median_att) USING (campaign, outcome)",
        "stddev(att) / max(se)",
    ):
        (median,) = store.rows(f"SELECT att, ci_low, ci_high FROM median_att WHERE {_ONE}", *key)
        atts = store.read(matching.PROJECTION_ATT, _ONE, *key)["att"]
        yield estimate.projections_chart(atts, *median, title=f"Projections: {', '.join(key)}")


def usable_curves(store: Store) -> pd.DataFrame:
    """The rows of `lift_curve` that give away no withheld estimate, the clearest lifts first."""
    return store.frame(
        'SELECT c.*, window_days, "binary" FROM lift_curve c JOIN log_campaigns USING (campaign) '
        "JOIN raw_campaigns USING (campaign, outcome) JOIN median_att m USING (campaign, outcome) "
        'WHERE m.withheld IS NULL ORDER BY "binary", abs(m.att) / m.se DESC, campaign, outcome, day'
    )


def _curves(store: Store) -> Iterable[Chart]:
    for (campaign, outcome), rows in islice(usable_curves(store).groupby(KEY, sort=False), 2 * _PLOTTED):
        first, title = rows.iloc[0], f"Cumulative matched lift: {campaign}, {outcome}"
        yield curve_chart(rows, first["window_days"], binary=first["binary"], title=title)


def _agreement(store: Store) -> Iterable[Chart]:
    for outcome, binary in _outcomes(store, "(FROM discrepancy WHERE trains)"):
        rows = store.read(calibration.DISCREPANCY, "trains AND outcome = ?", outcome)
        yield portfolio.agreement_chart(rows, outcome, binary=binary)


def _forest(store: Store) -> Iterable[Chart]:
    for outcome, binary in _outcomes(store, "corrected_lift"):
        rows = store.frame(
            "SELECT l.*, m.naive_att, m.att AS obs_att, m.se AS obs_se, h.holdout_att, h.holdout_se "
            "FROM corrected_lift l JOIN last_good.median_att m USING (campaign, outcome) "
            "LEFT JOIN (FROM holdout_lift WHERE holdout_fault IS NULL) h USING (campaign, outcome) "
            "WHERE outcome = ? ORDER BY campaign",
            outcome,
        )
        yield portfolio.forest_chart(rows, outcome, binary=binary)


def _bias(store: Store) -> Iterable[Chart]:
    fits = store.rows(
        "SELECT outcome, mean_sd, scale, list(value) FROM cache.bias_diagnostics JOIN cache.bias_posterior "
        "USING (outcome, cache_key) "
        "SEMI JOIN (FROM asset_keys WHERE asset = 'bias_posterior') USING (cache_key) "
        f"WHERE parameter = 'mean' GROUP BY ALL ORDER BY outcome LIMIT {_PLOTTED}"
    )
    for outcome, prior_sd, scale, draws in fits:
        yield model.bias_chart(draws, prior_sd, scale, title=f"Average bias: {outcome}")


CHARTS = {
    "bias_posterior": _bias,
    "balance": _balance,
    "overlap": _overlap,
    "median_att": _projections,
    "lift_curve": _curves,
    "discrepancy": _agreement,
    "corrected_lift": _forest,
}
