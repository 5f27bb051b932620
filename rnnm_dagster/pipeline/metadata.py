"""What the Dagster UI shows for a materialisation: counts, a preview of aggregate results, and plots."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from statistics import fmean
from typing import Any

import dagster as dg

from rnnm_dagster.pipeline.charts import CHARTS, usable_curves
from rnnm_dagster.pipeline.partitions import partition_of
from rnnm_dagster.pipeline.step import Step
from rnnm_dagster.plots.embed import markdown_image
from rnnm_dagster.report.curve import curve_sentence
from rnnm_dagster.report.formatting import Unit
from rnnm_dagster.terms import KEY
from rnnm_dagster.warehouse.schema import Table
from rnnm_dagster.warehouse.store import Store
from rnnm_dagster.warehouse.tables.catalogue import TABLES

# A table with a row or two for each campaign is worth reading whole. Of a longer one, only the top is.
_WHOLE_ROWS, _TOP_ROWS = 200, 30
_MATURITIES = ("maturing", "provisional", "final")
_INTERNAL = ("summary", "follow_up_hash")
# What needs attention comes first, and then what is largest, as far as a table has these columns.
_ORDER = {
    "refresh_id": "refresh_id DESC",
    "passed": "passed, blocking DESC",
    "stale": "stale DESC",
    "status": "status",
    "maturity": "reason IS NULL, last_sent_at DESC",
    "withheld": "withheld IS NULL",
    "evidence": "evidence <> 'withheld'",
    "holdout_fault": "holdout_fault IS NULL",
    "profit": "profit DESC",
    "after": 'abs("after") DESC',
    "z": "abs(z) DESC",
    "shift": "abs(shift) DESC",
    "missing": "missing DESC",
}


def grid(names: Sequence[str], rows: Iterable[Sequence[Any]]) -> dg.MetadataValue:
    """A table whose cells the UI shows as plain text, where Markdown would be interpreted."""
    records = [dg.TableRecord(dict(zip(names, map(_cell, row), strict=True))) for row in rows]
    return dg.MetadataValue.table(records, dg.TableSchema([dg.TableColumn(name) for name in names]))


def describe(step: Step) -> dict[str, Any]:
    name, store = step.asset.name, step.cache.store
    if name not in TABLES:
        path = {"results": step.home.results, "report": step.home.report}.get(name)
        return {"path": dg.MetadataValue.path(path), "bytes": path.stat().st_size} if path else {}
    table = TABLES[name]
    ((count,),) = store.rows(f"SELECT count(*) FROM {name}")
    described: dict[str, Any] = {"dagster/row_count": count}
    if table.scope == "campaign":
        described |= {
            "campaigns recomputed": len(step.recomputed or ()),
            "campaigns failed": len(step.failures),
        }
    elif table.scope == "portfolio":
        described["recomputed"] = step.keys != step.previous.keys
    if step.failures and not step.partitions:
        described["failures"] = grid(["campaign", "reason"], sorted(step.failures.items())[:_WHOLE_ROWS])
    if name == "logs" and (problem := step.facts.get("problem")):
        described["not read, so the last good reading stays"] = dg.MetadataValue.text(problem)
    if count and name in _FIGURES:
        described |= _FIGURES[name](store)
    charts = CHARTS[name](store) if name in CHARTS else ()
    described |= {chart.title: dg.MetadataValue.md(markdown_image(chart)) for chart in charts}
    return described | (_preview(store, table, count) if count and not step.partitions else {})


def by_partition(step: Step) -> dict[str, dict[str, Any]]:
    """Each partition's own effects. `att`, which the UI plots, is the first campaign and outcome's."""
    names, rows = ["campaign", "outcome", "projection", "att"], defaultdict(list)
    for row in step.cache.store.rows(f"SELECT {', '.join(names)} FROM projection_att ORDER BY ALL"):
        rows[partition_of(row[2])].append(row)
    shown: dict[str, dict[str, Any]] = {
        partition: {"dagster/partition_row_count": len(rows[partition])} for partition in step.partitions
    }
    for partition, described in shown.items():
        if own := rows[partition]:
            described |= {
                "att": fmean(row[3] for row in own if row[:2] == own[0][:2]),
                "att_of": ": ".join(own[0][:2]),
                "preview": grid(names, own[:_TOP_ROWS]),
            }
    return shown


def _log_figures(store: Store) -> dict[str, Any]:
    """Numbers, which the UI plots from one refresh to the next."""
    ((end,),) = store.rows("SELECT min(ends_at) FROM logs WHERE log <> 'sends'")
    counts = {f"rows in {log}": rows for log, rows in store.rows("SELECT log, rows FROM logs ORDER BY log")}
    return {"events reach": _cell(end)} | counts


def _maturity_figures(store: Store) -> dict[str, Any]:
    figures = {
        **{f"campaigns {state}": f"count_if(maturity = '{state}')" for state in _MATURITIES},
        "sends measured": "sum(n_measured)",
        "sends with an open window": "sum(n_pending)",
        "sends left out": "sum(n_sends - n_measured - n_pending)",
        "next lift due": "min(due_at)",
    }
    (values,) = store.rows(f"SELECT {', '.join(figures.values())} FROM log_campaigns")
    return {name: _cell(value) for name, value in zip(figures, values, strict=True) if value is not None}


def _curve_sentences(store: Store) -> dict[str, Any]:
    found = []
    for key, rows in usable_curves(store).query("not binary").groupby(KEY):
        if text := curve_sentence(list(rows.itertuples()), rows["window_days"].iloc[0], Unit(signed=True)):
            found.append((*key, text))
    shown = grid([*KEY, "not corrected for hidden bias or later campaigns"], found[:_WHOLE_ROWS])
    return {"what the curves show": shown} if found else {}


_FIGURES = {"logs": _log_figures, "log_campaigns": _maturity_figures, "lift_curve": _curve_sentences}


def _preview(store: Store, table: Table, count: int) -> dict[str, Any]:
    """Long text is shown whole, in the last columns, so that the figures stay in view."""
    order = ", ".join([*(sql for name, sql in _ORDER.items() if name in table.names), table.order])
    limit = _WHOLE_ROWS if set(table.key) <= {"campaign", "outcome", "measure", "rank"} else _TOP_ROWS
    names = [name for name in table.names if name not in _INTERNAL]
    selection = ", ".join(f'"{name}"' for name in names)
    rows = store.rows(f"SELECT {selection} FROM {table.name} ORDER BY {order} LIMIT {limit}")
    places = sorted(range(len(names)), key=lambda at: any(len(str(row[at])) > 60 for row in rows))
    cut = {"preview shows": f"{len(rows)} of {count:,} rows, problems first"} if count > len(rows) else {}
    return cut | {"preview": grid([names[at] for at in places], ([row[at] for at in places] for row in rows))}


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
    return f"{value:%Y-%m-%d %H:%M}" if isinstance(value, datetime) else value
