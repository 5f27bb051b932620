"""A table with a row per campaign and outcome: the lifts that a home exported, or the user's own."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rnnm_dagster.calibration.campaigns import NUMBERS, REASONS, REQUIRED
from rnnm_dagster.calibration.frames import labels
from rnnm_dagster.config.definition import Spelling
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.assembly.roles import Header
from rnnm_dagster.inputs.loading import frame_table
from rnnm_dagster.inputs.parsing.cells import as_text
from rnnm_dagster.inputs.parsing.reader import Reader
from rnnm_dagster.inputs.parsing.table import Request, SourceTable
from rnnm_dagster.inputs.sources.files import open_file
from rnnm_dagster.messages import fold, legible
from rnnm_dagster.terms import KEY

_FLAGS = ("randomised", "triggered")
_TEXT = ("campaign", "outcome", *REASONS)
_EXPORTED_TEXT = ("attributes", "reason")
_NET = ("net_att", "net_se")
# The apostrophe with which an export stops a spreadsheet from running text.
_DEFUSED = r"^'(\s*[=+\-@]|[\t\r])"


def is_export(names: Iterable[Any]) -> bool:
    return {"lift", "evidence", "stale"} <= {fold(str(name)) for name in names}


def read_summaries(source: Any, attributes: Sequence[str], spelling: Spelling) -> pd.DataFrame:
    """The columns that the bias model knows, and these attributes, typed. `source` is a path or a frame."""
    table = _open(source) if isinstance(source, Path) else frame_table(source)
    header, exported = Header(table), is_export(table.names)
    if exported and None in map(header.find, ("randomised", *REASONS, *_EXPORTED_TEXT, *_NET)):
        raise InputError(
            f"{table.label} does not say which campaigns were randomised, nor all else that the bias model "
            "needs. Export the lifts again with `rnnm export lifts.csv`, and keep every column."
        )
    known = [*_TEXT, *NUMBERS, *_FLAGS, "date", *(_EXPORTED_TEXT + _NET) * exported]
    at = {name: position for name in [*known, *attributes] if (position := header.find(name)) is not None}
    at |= {name: header.require(name, "required") for name in REQUIRED}
    positions = sorted(set(at.values()))
    reader = Reader(table, table.read(positions), positions, spelling)
    rows = pd.DataFrame(
        {name: _column(reader, name if name in known else "", position) for name, position in at.items()}
    )
    for name in rows.columns.intersection(KEY):
        reader.require(
            at[name], rows[name].isna().to_numpy(), "Fill it in, or remove a row of units or totals"
        )
    if _ends_in_a_total(rows):
        raise reader.error(
            at["obs_att"], len(rows) - 1, "is the sum of the rows above. Remove the row of totals"
        )
    if "outcome" in rows:
        rows["outcome"] = labels(rows["outcome"])
    if not exported:
        return rows
    # An export leaves out the figures of a lift that is withheld, whatever the cause.
    withheld = rows["withheld"].fillna(rows["reason"].where(rows["net_att"].isna()))
    return rows.assign(obs_att=rows["net_att"], obs_se=rows["net_se"], withheld=withheld)


def _ends_in_a_total(rows: pd.DataFrame) -> bool:
    """Of fewer than three rows, a campaign could be the sum by chance."""
    figures = rows[["obs_att", "obs_se"]].to_numpy()
    return len(rows) > 3 and np.allclose(figures[-1], np.nansum(figures[:-1], axis=0), rtol=0.01, atol=0)


def _open(path: Path) -> SourceTable:
    path = path / "lifts.csv" if (path / "lifts.csv").is_file() else path
    return open_file(path, Request(legible(str(path)), [*REQUIRED, "evidence", *_NET]))


def _column(reader: Reader, name: str, position: int) -> Any:
    if name in NUMBERS or name in _NET:
        return reader.numbers(position)
    if name in _FLAGS:
        return pd.Series(reader.numbers(position)).replace({0.0: False, 1.0: True})
    if not name:
        values = reader.covariate(position, None)[0]
        return values.astype(object) if isinstance(values, pd.Categorical) else values
    with reader.cells(position, "Fix the value") as cells:
        if name == "date":
            return reader.dates(cells)
        text = as_text(cells)
    written = pd.Series(text.values.take(text.codes).to_pylist(), dtype=object)
    return written.str.replace(_DEFUSED, r"\1", regex=True).where(written != "")
