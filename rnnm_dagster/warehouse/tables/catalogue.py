"""Every declared table, in the order of the pipeline."""

from rnnm_dagster.warehouse.schema import Table
from rnnm_dagster.warehouse.tables import calibration, decisions, inputs, matching, operation

TABLES = tuple(
    table
    for module in (inputs, matching, calibration, decisions, operation)
    for table in vars(module).values()
    if isinstance(table, Table)
)
PUBLISHED = tuple(table for table in TABLES if table.published)

# What is computed for one campaign at a time. If the campaign fails, these go back to its last good rows.
CAMPAIGN_TABLES = (
    inputs.CAMPAIGNS,
    inputs.RAW_CAMPAIGNS,
    inputs.CAMPAIGN_COLUMNS,
    *(table for table in vars(matching).values() if isinstance(table, Table)),
    calibration.HOLDOUT_LIFT,
    calibration.HOLDOUT_CHECKS,
    operation.CAMPAIGN_STAGES,
)
