"""What the Dagster UI shows for an asset: row counts, previews of aggregate results, and plots."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from statistics import fmean
from typing import Any

import dagster as dg

from rnnm_dagster.pipeline.plans import partition_of
from rnnm_dagster.pipeline.session import Session
from rnnm_dagster.pipeline.versions import code_version, digest
from rnnm_dagster.plots import estimate, model, portfolio
from rnnm_dagster.plots.chart import Chart, shorten
from rnnm_dagster.plots.embed import markdown_image
from rnnm_dagster.warehouse.schema import Table
from rnnm_dagster.warehouse.store import Store
from rnnm_dagster.warehouse.tables import calibration, matching

PREVIEW_ROWS = 12
_PARTITION_ROWS = 30
_PREVIEW_CHARACTERS = 40
_PLOTTED = 3


def grid(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> dg.MetadataValue:
    """A table whose cells the UI shows as plain text, where Markdown would be interpreted."""
    records = [dg.TableRecord(dict(zip(names, map(_cell, row), strict=True))) for row in rows]
    return dg.MetadataValue.table(records, dg.TableSchema([dg.TableColumn(name) for name in names]))


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
    return f"{value:%Y-%m-%d %H:%M}" if isinstance(value, datetime) else value


def _preview(names: Sequence[str], rows: Sequence[Sequence[Any]], count: int) -> dict[str, Any]:
    """Long text is cut, since it would make every row as tall as the page."""
    short = [
        [shorten(cell, _PREVIEW_CHARACTERS) if isinstance(cell, str) else cell for cell in row]
        for row in rows
    ]
    cut = {"preview shows": f"the first {len(rows)} of {count:,} rows"} if count > len(rows) else {}
    return cut | {"preview": grid(names, short)}


def describe(store: Store, table: Table) -> dict[str, Any]:
    order = "refresh_id DESC, " * ("refresh_id" in table.key) + table.order
    ((count,),) = store.rows(f"SELECT count(*) FROM {table.name}")
    described: dict[str, Any] = {"dagster/row_count": count}
    if count and table is not matching.PROJECTION_ATT:
        names = ", ".join(f'"{name}"' for name in table.names)
        rows = store.rows(f"SELECT {names} FROM {table.name} ORDER BY {order} LIMIT {PREVIEW_ROWS}")
        described |= _preview(table.names, rows, count)
    return described


def by_partition(store: Store) -> dict[str, dict[str, Any]]:
    """Each partition's own effects. `att`, which the UI plots, is the first campaign and outcome's."""
    rows = defaultdict(list)
    for row in store.rows("SELECT campaign, outcome, projection, att FROM projection_att ORDER BY ALL"):
        rows[partition_of(row[2])].append(row)
    return {
        partition: {
            "att": fmean(row[3] for row in own if row[:2] == own[0][:2]),
            "att_of": ": ".join(own[0][:2]),
            "dagster/partition_row_count": len(own),
            **_preview(["campaign", "outcome", "projection", "att"], own[:_PARTITION_ROWS], len(own)),
        }
        for partition, own in rows.items()
    }


def plots(session: Session, asset: str) -> dict[str, str]:
    """The asset's key plots, as Markdown, by title. They are drawn again only when its inputs change."""
    if asset not in _CHARTS:
        return {}
    estimates = session.store.rows(
        "SELECT input_hash FROM campaign_stages WHERE stage = 'median_att' ORDER BY 1"
    )
    wanted = digest(estimates, session.fact(asset), code_version("publication"))
    drawn_from, images = session.fact(f"{asset} plots") or (None, {})
    if drawn_from != wanted:
        images = {chart.title: markdown_image(chart) for chart in _CHARTS[asset](session.store)}
        session.note(f"{asset} plots", [wanted, images])
    return images


def _worst(store: Store, check: str) -> list[tuple[str, str]]:
    """A portfolio has too many campaigns to plot each, so those that fail the check come first."""
    query = "SELECT campaign, outcome FROM matching_checks WHERE name = ? ORDER BY passed, 1, 2 LIMIT ?"
    return store.rows(query, check, _PLOTTED)


def _outcomes(store: Store, table: str) -> list[tuple[str, bool]]:
    return store.rows(
        f'SELECT outcome, bool_and("binary") FROM {table} JOIN raw_campaigns USING (campaign, outcome) '
        f"GROUP BY outcome ORDER BY count(*) DESC, outcome LIMIT {_PLOTTED}"
    )


_ONE = "campaign = ? AND outcome = ?"


def _balance(store: Store) -> Iterable[Chart]:
    for key in _worst(store, "balance"):
        if len(rows := store.read(matching.BALANCE, _ONE, *key)):
            yield estimate.balance_chart(rows, title=f"Balance: {', '.join(key)}")


def _overlap(store: Store) -> Iterable[Chart]:
    for key in _worst(store, "overlap"):
        yield estimate.overlap_chart(
            store.read(matching.OVERLAP, _ONE, *key), title=f"Overlap: {', '.join(key)}"
        )


def _projections(store: Store) -> Iterable[Chart]:
    for key in _worst(store, "stability"):
        (median,) = store.rows(f"SELECT att, ci_low, ci_high FROM median_att WHERE {_ONE}", *key)
        atts = store.read(matching.PROJECTION_ATT, _ONE, *key)["att"]
        yield estimate.projections_chart(atts, *median, title=f"Projections: {', '.join(key)}")


def _agreement(store: Store) -> Iterable[Chart]:
    for outcome, binary in _outcomes(store, "(FROM discrepancy WHERE trains)"):
        rows = store.read(calibration.DISCREPANCY, "trains AND outcome = ?", outcome)
        yield portfolio.agreement_chart(rows, outcome, binary=binary)


def _forest(store: Store) -> Iterable[Chart]:
    for outcome, binary in _outcomes(store, "corrected_lift"):
        rows = store.frame(
            "SELECT l.*, m.naive_att, m.att AS obs_att, m.se AS obs_se, h.holdout_att, h.holdout_se "
            "FROM corrected_lift l JOIN median_att m USING (campaign, outcome) "
            "LEFT JOIN (FROM holdout_lift WHERE holdout_fault IS NULL) h USING (campaign, outcome) "
            "WHERE outcome = ? ORDER BY campaign",
            outcome,
        )
        yield portfolio.forest_chart(rows, outcome, binary=binary)


def _bias(store: Store) -> Iterable[Chart]:
    fits = store.rows(
        "SELECT outcome, mean_sd, scale, list(value) FROM bias_diagnostics JOIN bias_posterior "
        f"USING (outcome) WHERE parameter = 'mean' GROUP BY ALL ORDER BY outcome LIMIT {_PLOTTED}"
    )
    for outcome, prior_sd, scale, draws in fits:
        yield model.bias_chart(draws, prior_sd, scale, title=f"Average bias: {outcome}")


_CHARTS = {
    "bias_posterior": _bias,
    "balance": _balance,
    "overlap": _overlap,
    "median_att": _projections,
    "discrepancy": _agreement,
    "corrected_lift": _forest,
}
