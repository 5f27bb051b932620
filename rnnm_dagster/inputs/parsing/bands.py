"""A segment of numbers or dates, cut into a few bands. Their labels are published."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnnm_dagster.inputs.parsing.labels import MISSING

# A column with no more values than this, such as a month or a rating, keeps them as its levels.
_FEW_VALUES = 12
_BANDS = 5
_FEWEST = 10
_SMALLEST_SHARE = 0.02


def cut_into_bands(values: Any, exposed: NDArray[np.bool_]) -> pd.Categorical | None:
    """A typed column's bands, in order, with like numbers of the exposed.

    None for a category, for a few values that are all common, and for too few customers to fill two bands.
    """
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "iufM":
        return None
    counts = pd.Series(values).value_counts(sort=False)
    if len(counts) <= _FEW_VALUES and (counts >= _FEWEST).all():
        return None
    dates, known = values.dtype.kind == "M", ~pd.isna(values)
    numbers = (values.astype("datetime64[D]").astype(np.int64) if dates else values).astype(np.float64)
    whole = bool((numbers[known] % 1 == 0).all())
    edges = _edges(np.sort(numbers[known & exposed]), dates, whole)
    edges = edges or _edges(np.sort(numbers[known]), dates, whole)
    if not edges:
        return None
    # Compared in the column's own precision, in which 0.1 is not over 0.1.
    cuts = np.array(edges, values.dtype if values.dtype.kind == "f" else np.float64)
    codes = np.where(known, np.searchsorted(cuts, numbers), len(edges) + 1)
    labels = [
        _label(low, high, numbers[codes == band], dates, whole)
        for band, (low, high) in enumerate(zip([None, *edges], [*edges, None], strict=True))
    ]
    return pd.Categorical.from_codes(codes, labels if known.all() else [*labels, MISSING])


def _edges(ordered: NDArray[np.float64], dates: bool, whole: bool) -> list[float]:
    """The top of each band but the last.

    An edge is the roundest figure in a stretch of at least ten customers, so it gives away no one's value.
    """
    edges, fewest = [], max(_FEWEST, int(_SMALLEST_SHARE * len(ordered)))
    for bands in range(_BANDS, 1, -1):
        if len(ordered) < 3 * fewest:
            break
        size, room = len(ordered) // bands, int(np.searchsorted(ordered, ordered[-fewest]))
        first = min(max(size * 3 // 4, fewest), room - _FEWEST)
        last = min(max(size * 5 // 4, first + _FEWEST), room) - 1
        if first < fewest - 1:
            break
        low, high = ordered[first], ordered[last]
        edges.append(_roundest_day(low, high) if dates else _roundest(low, high, whole))
        ordered = ordered[np.searchsorted(ordered, max(edges[-1], low), side="right") :]
    return edges


def _roundest(low: float, high: float, whole: bool) -> float:
    if low <= 0 <= high:
        return 0.0
    largest = math.floor(math.log10(max(abs(low), abs(high))))
    for power in range(largest, -1 if whole else largest - 12, -1):
        for step in (5 * 10.0**power, 10.0**power):
            edge = round(round((low + high) / 2 / step) * step, -power)
            if low <= edge <= high:
                return edge
    return float(low)


def _roundest_day(low: float, high: float) -> float:
    """The last day of a year or else of a month, if there is one between the two."""
    for unit in ("Y", "M"):
        start = np.datetime64(int(high) + 1, "D").astype(f"datetime64[{unit}]").astype("datetime64[D]")
        if (edge := float(start.astype(np.int64)) - 1) >= low:
            return edge
    return (low + high) // 2


def _label(low: float | None, high: float | None, members: NDArray, dates: bool, whole: bool) -> str:
    def spelt(value: float) -> str:
        if dates:
            return str(np.datetime64(int(value), "D"))
        return np.format_float_positional(value, trim="-")

    if len(members) >= _FEWEST and members.min() == members.max() and (whole or members[0] == high):
        return spelt(members[0])
    if low is None:
        assert high is not None
        return f"up to {spelt(high)}"
    if high is None:
        return f"{spelt(low + 1)} or {'later' if dates else 'more'}" if whole else f"over {spelt(low)}"
    return f"{spelt(low + 1)} to {spelt(high)}" if whole else f"over {spelt(low)} to {spelt(high)}"
