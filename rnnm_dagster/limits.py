"""The most that one table may hold. Past these, input is refused before it fills the memory."""

from rnnm_dagster.errors import InputError

ROWS = 10_000_000
LOG_ROWS = 200_000_000
COVARIATES = 5_000
LEVELS = 100_000
COLUMNS = 20_000
CAMPAIGNS = 10_000
CELLS = 2_500_000_000
TEXT_BYTES = 4_000_000_000
WORKBOOK_BYTES = 1_000_000_000
SHEET_CELLS = 100_000_000
CONFIG_VALUES = 1_000_000


def refuse_above(limit: int, count: int, what: str, where: str, advice: str) -> None:
    if count > limit:
        raise InputError(f"{where}: more than the limit of {limit:,} {what}. {advice}.")


def check_size(where: str, rows: int, columns: int = 1) -> None:
    refuse_above(ROWS, rows, "rows", where, "Take a random sample of the customers, or split the table")
    refuse_above(CELLS, rows * columns, "values", where, "Name fewer covariates, or sample the customers")
