"""Every declared table, in the order of the pipeline."""

from rnnm_dagster.warehouse.schema import Table
from rnnm_dagster.warehouse.tables import (
    bookkeeping,
    calibration,
    decisions,
    inputs,
    logs,
    matching,
    operation,
    programme,
    segments,
)

TABLES = {
    table.name: table
    for module in (
        logs,
        inputs,
        matching,
        calibration,
        programme,
        decisions,
        segments,
        operation,
        bookkeeping,
    )
    for table in vars(module).values()
    if isinstance(table, Table)
}
PUBLISHED = tuple(table for table in TABLES.values() if table.published)
CACHED = tuple(table for table in TABLES.values() if table.scope != "kept")
