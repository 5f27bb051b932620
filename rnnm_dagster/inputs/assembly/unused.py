"""Columns that play no part, yet differ sharply between the arms: confounders that may have been missed."""

from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnnm_dagster.config.definition import Definition
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.assembly.arms import Arms
from rnnm_dagster.inputs.assembly.roles import assign_roles, matcher
from rnnm_dagster.inputs.parsing.reader import Reader, Typed
from rnnm_dagster.inputs.parsing.table import SourceTable
from rnnm_dagster.messages import Problems, fold

# The usual mark of an imbalance that matters (Rubin, 2001), in standard deviations.
_SHARP = 0.25
# In standard errors: enough that chance names none of a few hundred columns.
_CLEAR = 4.0
_AT_ONCE = 100
# Keeps the gap finite for a column that tells the arms apart perfectly.
_WIDEST = 10.0


def unused_gaps(table: SourceTable, definition: Definition, arms: Arms) -> dict[str, float]:
    """The standardised mean difference of each such column, widest first. `exclude` leaves one out."""
    used = {column.position for column in assign_roles(table, definition, Problems())}
    barred = [matcher(name) for name in definition.exclude]
    unused = [
        position
        for position, name in enumerate(table.names)
        if name and position not in used and not any(bars(fold(name)) for bars in barred)
    ]
    compared = slice(None) if arms.holdout is None else ~arms.holdout
    gaps = {}
    for start in range(0, len(unused), _AT_ONCE):
        positions = unused[start : start + _AT_ONCE]
        # A column that nobody asked for is no problem, even when it cannot be read.
        with suppress(InputError):
            reader = Reader(table, table.read(positions), positions, definition)
            reader = reader if arms.kept is None else reader.only(arms.kept)
            for position in positions:
                with suppress(InputError):
                    values, _ = reader.covariate(position, None)
                    gaps[table.names[position]] = _gap(values[compared], arms.treated[compared])
    return {name: round(gaps[name], 2) for name in sorted(gaps, key=lambda name: -gaps[name]) if gaps[name]}


def _gap(values: Typed, treated: NDArray[np.bool_]) -> float:
    """The widest sharp gap in a level, in being empty or in the values. 0 when there is none."""
    if isinstance(values, pd.Categorical):
        return _gap_in_levels(values.codes.astype(np.intp) + 1, treated)
    filled = ~pd.isna(values)
    gap = _gap_in_levels(filled.astype(np.intp), treated)
    sides = [values[filled & arm].astype(np.float64) for arm in (treated, ~treated)]
    if min(map(len, sides)) < 2:
        return gap
    means, variances = np.array([(side.mean(), side.var()) for side in sides]).T
    return max(gap, _sharpest(means[:, None], variances[:, None], np.array([len(side) for side in sides])))


def _gap_in_levels(codes: NDArray[np.intp], treated: NDArray[np.bool_]) -> float:
    counts = np.array([np.bincount(codes[arm], minlength=codes.max() + 1) for arm in (treated, ~treated)])
    sizes = counts.sum(axis=1)
    shares = counts / sizes[:, None]
    return _sharpest(shares, shares * (1 - shares), sizes)


def _sharpest(means: NDArray[np.float64], variances: NDArray[np.float64], sizes: NDArray[np.intp]) -> float:
    """means, variances: (2 arms, features)."""
    apart = np.abs(means[0] - means[1])
    # Were the arms alike, they would share this variance. A small arm's own may be zero by chance.
    shares = sizes / sizes.sum()
    overall = shares @ variances + shares.prod() * apart**2
    clear = (apart > _CLEAR * np.sqrt(overall * (1 / sizes).sum())) & (apart > 1e-12 * np.abs(means[0]))
    with np.errstate(divide="ignore"):
        widest = np.max(apart[clear] / np.sqrt(variances.mean(axis=0)[clear]), initial=0)
    return float(min(widest, _WIDEST)) if widest >= _SHARP else 0.0
