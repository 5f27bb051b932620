"""Categories and ids."""

import unicodedata
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rnnm_dagster import limits
from rnnm_dagster.inputs.parsing.cells import BLANKS, BadCell, Cells, Text, as_text, to_numpy

MISSING = "(missing)"


def read_labels(cells: Cells, *, most: int = limits.LEVELS) -> pd.Categorical:
    """Spellings that differ only in case or spacing are one level, shown in its commonest spelling."""
    text = as_text(cells)
    spellings = pc.replace_substring_regex(normalised(text.values, "NFC"), r"[\s\p{Zs}]+", " ")
    keys = pc.if_else(text.among(BLANKS), None, pc.utf8_lower(pc.utf8_upper(spellings)))
    levels = pc.unique(keys).drop_null()
    if len(levels) > most:
        raise BadCell(
            None,
            f"has more than the limit of {most:,} levels. Group them, or leave the column out if it is an id",
        )
    levels = levels.sort()
    level_of = to_numpy(pc.index_in(keys, levels).fill_null(-1))
    uses = (
        pa.table(
            {"level": level_of, "spelling": spellings, "rows": np.bincount(text.codes, minlength=len(keys))}
        )
        .filter(level_of >= 0)
        .group_by(["level", "spelling"], use_threads=False)
        .aggregate([("rows", "sum")])
        .sort_by([("level", "ascending"), ("rows_sum", "descending"), ("spelling", "ascending")])
    )
    commonest = np.unique(to_numpy(uses["level"]), return_index=True)[1]
    shown = pd.Index(uses["spelling"].take(commonest).to_pandas().rename(None))
    return pd.Categorical.from_codes(level_of[text.codes], shown, validate=False)


def read_groups(cells: Cells) -> pd.Categorical:
    """Strata or segments, where customers with no value are a group of their own."""
    labels = read_labels(cells)
    if not labels.isna().any():
        return labels
    return (labels if MISSING in labels.categories else labels.add_categories(MISSING)).fillna(MISSING)


def read_ids(cells: Cells) -> pd.Series:
    """Ids exactly as written, but for padding: 007 is not 7, and some systems tell ab from AB."""
    whole = not isinstance(cells, Text) and cells.dtype.kind in "iu"
    text = None if whole else as_text(cells)
    ids = pa.array(cells).cast(pa.string()) if text is None else text.values.take(text.codes)
    return ids.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))


def normalised(values: pa.Array, form: Literal["NFC", "NFKC"]) -> pa.Array:
    """Arrow's `utf8_normalize`, up to version 25 at least, only decomposes."""
    if pc.all(pc.string_is_ascii(values)).as_py():
        return values
    return pa.array(
        [value and unicodedata.normalize(form, value) for value in values.to_pylist()], values.type
    )
