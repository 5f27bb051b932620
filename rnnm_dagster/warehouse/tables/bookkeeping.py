"""The cache's own tables. None is published."""

from rnnm_dagster.warehouse.schema import Table, moment, text

_ASSET = text("asset", "The asset's name.")
_CACHE_KEY = text("cache_key", "The hash of a result's inputs and of its stage's version.")

CACHE_ENTRIES = Table(
    "cache_entries",
    "stored result",
    "The results that the cache holds whole.",
    ("cache_key",),
    (_CACHE_KEY, moment("finished_at", "When it was computed.")),
    scope="kept",
    published=False,
)

ASSET_KEYS = Table(
    "asset_keys",
    "asset and campaign",
    "Which results each asset shows.",
    ("asset", "campaign"),
    (
        _ASSET,
        text("campaign", "Empty for a result about all campaigns."),
        _CACHE_KEY,
        text("failure", "Why it has none."),
    ),
    scope="kept",
    published=False,
)

ASSET_STATES = Table(
    "asset_states",
    "asset",
    "What each asset was computed from, and what it passes on beside its rows.",
    ("asset",),
    (
        _ASSET,
        text("basis", "A hash of its version and of the assets that it read."),
        text("facts", "As JSON."),
    ),
    scope="kept",
    published=False,
)
