"""Small helpers for the frames that calibration takes and returns."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnnm_dagster.errors import InputError
from rnnm_dagster.messages import usual_spellings

Floats = NDArray[np.float64]


def stack(parts: Iterable[pd.DataFrame], columns: Sequence[str]) -> pd.DataFrame:
    """The parts below one another, with exactly these columns even when there are no parts."""
    filled = [part for part in parts if len(part)]
    return (pd.concat(filled, ignore_index=True) if filled else pd.DataFrame()).reindex(columns=list(columns))


def refuse(rows: pd.DataFrame, wrong: pd.Series, problem: str) -> None:
    """Raise an InputError that names the first of the campaigns marked `wrong`."""
    if not wrong.any():
        return
    first = rows[wrong].iloc[0]
    outcome = f', outcome "{first["outcome"]}"' if first.get("outcome") else ""
    others = f" (and {wrong.sum() - 1:,} more)" if wrong.sum() > 1 else ""
    raise InputError(f'Campaign "{first["campaign"]}"{outcome}{others}: {problem}')


def labels(values: pd.Series) -> pd.Series:
    """As text, with each label spelt in one way. What is missing stays so."""
    text = values.astype(str).where(values.notna())
    return text.map(usual_spellings(text.dropna()))


def numbers(rows: pd.DataFrame, column: str) -> pd.Series:
    """A column as finite floats, with NaN where it is empty or absent."""
    if column not in rows:
        return pd.Series(np.nan, index=rows.index)
    values = pd.to_numeric(rows[column], errors="coerce").astype("float64")
    wrong = rows[column].notna() & ~np.isfinite(values)
    if wrong.any():
        shown = rows.loc[wrong, column].iloc[0]
        refuse(rows, wrong, f'{column} is "{shown}", not a finite number. Fix the value or leave it empty.')
    return values
