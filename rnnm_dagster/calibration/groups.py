"""The groups of campaigns that get totals of their own: by quarter, and by each attribute."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from rnnm_dagster.calibration.frames import labels, stack

GROUPS = ["campaign", "dimension", "level", "share"]
QUARTER = "quarter"
NOT_SET = "(not set)"
# A number with more values than this is cut into thirds.
_FEW = 6


def groups_of(
    attributes: pd.DataFrame, dates: pd.Series, sends: Mapping[str, Mapping[str, int]] | None = None
) -> pd.DataFrame:
    """Each campaign's share in each level of each dimension. Within a dimension, its shares add up to 1.

    attributes and dates are indexed by campaign. sends: for campaigns in the logs, how many in each quarter.
    """
    rows = []
    for name, date in pd.to_datetime(dates).items():
        counts = (sends or {}).get(str(name)) or {NOT_SET if pd.isna(date) else str(date.to_period("Q")): 1}
        rows += [(name, QUARTER, level, count / sum(counts.values())) for level, count in counts.items()]
    parts = [pd.DataFrame(rows, columns=GROUPS).sort_values("level", kind="stable")]
    for name, values in attributes.items():
        levels = _levels(values).rename_axis("campaign").reset_index(name="level")
        parts.append(
            levels.assign(dimension=f"{name} (attribute)" if name == QUARTER else str(name), share=1.0)
        )
    return stack((part for part in parts if (part["level"] != NOT_SET).any()), GROUPS)


def _levels(values: pd.Series) -> pd.Series:
    """As text, in the order in which they are shown."""
    values = values.infer_objects()
    if values.dtype.kind not in "fiu":
        return labels(values).astype(str).where(values.notna(), NOT_SET).sort_values(kind="stable")
    values = values.sort_values(kind="stable")
    if values.nunique() <= _FEW:
        return values.map("{:.12g}".format).where(values.notna(), NOT_SET)
    bands = values.groupby(np.searchsorted(values.quantile([1 / 3, 2 / 3]), values))
    low, high = (bands.transform(end).map("{:.6g}".format) for end in ("min", "max"))
    return low.where(low == high, low + " to " + high).where(values.notna(), NOT_SET)
