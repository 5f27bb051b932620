"""Campaign attributes as the columns on which the bias may depend."""

from numbers import Real

import numpy as np
import pandas as pd

from rnnm_dagster.calibration.frames import labels, numbers, refuse
from rnnm_dagster.errors import InputError

MAX_TERMS = 1000


def read_attributes(rows: pd.DataFrame, given: pd.DataFrame) -> pd.DataFrame:
    """The attributes of these campaigns, each as floats or as text. None may be missing."""
    typed = {}
    for name in given:
        values = given[name]
        refuse(rows, values.isna(), f'the attribute "{name}" is missing. Give it for every campaign.')
        numeric = values.astype(object).map(lambda value: isinstance(value, Real)).astype(bool)
        if isinstance(values.dtype, pd.CategoricalDtype) or not numeric.any():
            typed[name] = labels(values)
            continue
        refuse(rows, ~numeric, f'the attribute "{name}" is text here and a number elsewhere. Use one kind.')
        typed[name] = numbers(rows.assign(attribute=values), "attribute")
    return pd.DataFrame(typed, index=rows.index)


def design(attributes: pd.DataFrame) -> pd.DataFrame:
    """A column of ones, standardised numbers, and a centred indicator for every level of a category.

    No level is the reference, so results do not depend on how levels are named, and a level that no holdout
    has tested keeps its prior uncertainty.
    """
    terms = {"mean": np.ones(len(attributes))}
    for name, values in attributes.items():
        if values.nunique() < 2:
            continue
        if values.dtype == np.float64:
            terms[f"attribute[{name}]"] = ((values - values.mean()) / values.std(ddof=0)).to_numpy()
        else:
            for level in sorted(values.unique())[: MAX_TERMS + 1]:
                member = (values == level).to_numpy(dtype=float)
                terms[f"attribute[{name}={level}]"] = member - member.mean()
        if len(terms) - 1 > MAX_TERMS:
            raise InputError(
                f'The attributes up to "{name}" have more than {MAX_TERMS:,} numbers and levels. Use fewer.'
            )
    return pd.DataFrame(terms)
