"""How far campaigns' audiences overlap, in time linear in their total size."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]

# Past this many exposures the ids are sampled, so that memory does not grow with the portfolio.
EXACT_UP_TO = 5_000_000


def hash_audience(ids: pd.Series) -> Hashes:
    """Sorted. Ids are hashed as text, so that 7 in one file is "7" in another."""
    return np.sort(pd.util.hash_array(ids.astype(str).to_numpy(object), categorize=False))


def overlap(audiences: Iterable[tuple[str, Hashes]], exposures: int) -> pd.DataFrame:
    """The rows of `audience_overlap`. `exposures` is about the audiences' total size.

    Keeping the hashes below a bound samples the same customers in every campaign, so shares stay unbiased.
    """
    bound = np.uint64((2**64 - 1) * EXACT_UP_TO // max(exposures, EXACT_UP_TO))
    kept = [(name, len(hashes), hashes[hashes <= bound]) for name, hashes in audiences]
    if not kept:
        return pd.DataFrame()
    codes, _ = pd.factorize(np.concatenate([hashes for *_, hashes in kept]))
    several = np.bincount(codes) > 1
    parts = np.split(several[codes], np.cumsum([len(hashes) for *_, hashes in kept])[:-1])
    return pd.DataFrame(
        {"campaign": name, "exposed": size, "shared": part.mean() if len(part) else np.nan}
        for (name, size, _), part in zip(kept, parts, strict=True)
    ).assign(portfolio_shared=several.mean() if len(several) else np.nan)
