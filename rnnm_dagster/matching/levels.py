"""How each level of a category, such as a store or a postcode, is adjusted for.

The commonest get a flag. Others enter by the share of their customers who were targeted: levels with the
same share mix their treated and controls in the same proportion, so matching on it balances them all. The
smallest would often have no control, and can only be checked.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

RARE_BELOW = 10
MAX_LEVELS = 200
_EXPECTED_CONTROLS = 4


@dataclass(frozen=True)
class Levels:
    flagged: list[int]  # codes, in the order of their labels
    pooled: int  # how many levels have no flag
    shares: NDArray[np.float64] | None  # by customer, where a level with no flag is large enough
    small: NDArray | None  # by customer, the code of a level that has neither flag nor share, else -1


def sort_levels(column: pd.Series, study: slice | NDArray, targeted: NDArray[np.float64]) -> Levels:
    """`targeted` is 0 or 1, or NaN for a member of the holdout of whom it is not known."""
    labels = column.cat.categories.astype(str)
    codes = column.cat.codes.to_numpy().astype(np.int32) % (len(labels) + 1)  # missing values come last
    counts = np.bincount(codes[study], minlength=len(labels) + 1)
    common = np.flatnonzero(counts[:-1] >= RARE_BELOW).tolist()
    by_label = sorted(common, key=lambda code: labels[code].casefold())
    commonest = set(sorted(by_label, key=lambda code: -counts[code])[:MAX_LEVELS])
    flagged = [code for code in by_label if code in commonest]
    unflagged = counts > 0
    unflagged[[*flagged, -1]] = False
    if not unflagged.any():
        return Levels(flagged, 0, None, None)

    known = ~np.isnan(targeted)
    overall = targeted[known].mean()
    # Sizes that left the holdout out would favour the levels that chance kept out of it, and bias its lift.
    expected = np.bincount(codes, minlength=len(counts)) * counts.sum() / len(codes)
    large = (expected >= RARE_BELOW) & (expected * (1 - overall) >= _EXPECTED_CONTROLS)
    hits, sizes = (np.bincount(codes[known], each, len(counts)) for each in (targeted[known], None))
    shares = np.where(large, hits / np.maximum(sizes, 1), overall)
    small = unflagged & ~large & (counts > 1)
    return Levels(
        flagged,
        int(unflagged.sum()),
        shares[codes] if (unflagged & large).any() else None,
        np.where(small[codes], codes, -1) if small.any() else None,
    )


def shared_bias(levels: NDArray, shares: NDArray, residuals: NDArray) -> tuple[float, float]:
    """The bias that `levels` (-1 for none) leave in Σ shares × residuals, and its standard error.

    A customer's level shows in the residuals of its other members, which hold none of that customer's noise.
    """
    inside = levels >= 0
    levels, shares, residuals = levels[inside], shares[inside], residuals[inside]
    sizes, weight, total, own = (
        np.bincount(levels, each) for each in (None, shares, residuals, shares * residuals)
    )
    parts = (weight * total - own) / np.maximum(sizes - 1, 1)
    return float(parts.sum()), float(np.linalg.norm(parts))
