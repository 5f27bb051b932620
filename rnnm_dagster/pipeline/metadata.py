"""What the Dagster UI shows for a materialisation: counts, a preview of aggregate results, and plots."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from statistics import fmean
from typing import Any

import dagster as dg

from rnnm_dagster.pipeline.charts import CHARTS
from rnnm_dagster.pipeline.partitions import partition_of
from rnnm_dagster.pipeline.step import Step
from rnnm_dagster.plots.embed import markdown_image
from rnnm_dagster.warehouse.schema import Table
from rnnm_dagster.warehouse.store import Store
from rnnm_dagster.warehouse.tables.catalogue import TABLES

# A table with a row or two for each campaign is worth reading whole. Of a longer one, only the top is.
_WHOLE_ROWS, _TOP_ROWS = 200, 30
# What needs attention comes first, and then what is largest, as far as a table has these columns.
_ORDER = {
    "refresh_id": "refresh_id DESC",
    "passed": "passed, blocking DESC",
    "stale": "stale DESC",
    "status": "status",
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
    if count and not step.partitions:
        described |= _preview(store, table, count)
    charts = CHARTS[name](store) if name in CHARTS else ()
    return described | {chart.title: dg.MetadataValue.md(markdown_image(chart)) for chart in charts}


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


def _preview(store: Store, table: Table, count: int) -> dict[str, Any]:
    """Long text is shown whole, in the last columns, so that the figures stay in view."""
    order = ", ".join([*(sql for name, sql in _ORDER.items() if name in table.names), table.order])
    limit = _WHOLE_ROWS if set(table.key) <= {"campaign", "outcome", "measure", "rank"} else _TOP_ROWS
    names = [name for name in table.names if name != "summary"]
    selection = ", ".join(f'"{name}"' for name in names)
    rows = store.rows(f"SELECT {selection} FROM {table.name} ORDER BY {order} LIMIT {limit}")
    places = sorted(range(len(names)), key=lambda at: any(len(str(row[at])) > 60 for row in rows))
    cut = {"preview shows": f"{len(rows)} of {count:,} rows, problems first"} if count > len(rows) else {}
    return cut | {"preview": grid([names[at] for at in places], ([row[at] for at in places] for row in rows))}


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
    return f"{value:%Y-%m-%d %H:%M}" if isinstance(value, datetime) else value
