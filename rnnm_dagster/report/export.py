"""The published tables as files for a spreadsheet, in which users' text must never run as a formula."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from rnnm_dagster.errors import RnnmError
from rnnm_dagster.report.lifts import lift_table

SHEET_ROWS = 1_048_575
FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"


def export(tables: Mapping[str, pd.DataFrame], path: str | Path) -> list[Path]:
    """Write a workbook (.xlsx), the lifts alone (.csv), or a folder of CSV files. Returns the files."""
    path = Path(path)
    everything = {"lifts": lift_table(tables), **tables}
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix.lower() == ".xlsx":
            return [_write_workbook(everything, path)]
        if path.suffix.lower() == ".csv":
            return [write_csv(everything["lifts"], path)]
        if path.suffix and not path.is_dir():
            raise RnnmError(
                f"{path}: cannot export to {path.suffix}. Name a .xlsx file, a .csv file or a folder."
            )
        path.mkdir(exist_ok=True)
        return [write_csv(frame, path / f"{name}.csv") for name, frame in everything.items()]
    except OSError as error:
        raise RnnmError(
            f"{path}: cannot be written ({error.strerror}). Close it, or name another."
        ) from error


def write_csv(frame: pd.DataFrame, path: Path) -> Path:
    """CSV has no types, so text that a spreadsheet would run gets a leading apostrophe."""
    text = [name for name in frame if pd.api.types.infer_dtype(frame[name]) in ("string", "categorical")]
    safe = frame.assign(
        **{name: frame[name].astype("string").str.replace(FORMULA_START, r"'\1", regex=True) for name in text}
    )
    # Without the byte-order mark, Excel misreads accents.
    safe.to_csv(path, index=False, encoding="utf-8-sig", lineterminator="\r\n")
    return path


def _write_workbook(tables: Mapping[str, pd.DataFrame], path: Path) -> Path:
    for name, frame in tables.items():
        if len(frame) > SHEET_ROWS:
            raise RnnmError(
                f"{path}: {name} has {len(frame):,} rows, too many for a sheet. Export to a folder."
            )
    with pd.ExcelWriter(path, engine="xlsxwriter") as writer:
        bold = writer.book.add_format({"bold": True})
        for name, frame in tables.items():
            sheet = writer.book.add_worksheet(name)
            # Turning off `strings_to_formulas` is not enough: {=1+1} would still become an array formula.
            sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell) if cell[2] else None)
            frame.to_excel(writer, sheet_name=name, index=False, freeze_panes=(1, 0))
            sheet.set_row(0, None, bold)
            sheet.autofilter(0, 0, len(frame), frame.shape[1] - 1)
            sheet.set_column(0, frame.shape[1] - 1, 20)
    return path


def make_room(path: Path, force: bool, option: str = "--force") -> Path:
    """Refuse to overwrite unless forced, and create the folder."""
    taken = any(path.iterdir()) if path.is_dir() else path.exists()
    if taken and not force:
        raise RnnmError(f"{path} already exists. Choose another name, or add {option} to overwrite it.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
