"""Projections as Dagster partitions."""

from collections.abc import Mapping

import pandas as pd

from rnnm_dagster.warehouse.cache import Cache

# The same whatever campaigns.yaml says, so that a running UI and its schedule survive any edit to it.
PARTITIONS = tuple(f"p{number:02}" for number in range(50))


def partition_of(projection: int) -> str:
    return PARTITIONS[projection % len(PARTITIONS)]


def missing_projections(cache: Cache, keys: Mapping[str, str], scores: pd.DataFrame) -> dict[str, list[int]]:
    """For each campaign that lacks any, the projections that the cache does not hold under its key."""
    counts, stored = (
        dict(scores[["campaign", "projections"]].to_numpy()),
        cache.entries.keys() & cache.files.names(),
    )
    missing = {
        name: [i for i in range(counts[name]) if f"{key}.{i}" not in stored] for name, key in keys.items()
    }
    return {name: numbers for name, numbers in missing.items() if numbers}
