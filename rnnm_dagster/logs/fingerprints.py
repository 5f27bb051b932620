"""Hashes that say whether a campaign has to be built again, and whether that changed it."""

import hashlib
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd

from rnnm_dagster.logs.columns import DAY, NEVER
from rnnm_dagster.logs.follow_up import curve_days
from rnnm_dagster.logs.records import Records


def reach_of(records: Records, name: str) -> list[Any]:
    """All in the logs that bears on the campaign: what came before its curve ends, and what has no date."""
    number, index = records.names.index(name), records.index
    until = int(
        records.sends_of(number)[1].max() + (curve_days(records.windows[number] // DAY)[-1] + 1) * DAY
    )
    days = {
        log: own.loc[(own["day"] * DAY < until) | (own["day"] == NEVER // DAY), ["rows", "digest"]]
        .sum()
        .tolist()
        for log, own in index.days.items()
    }
    spans = {
        log: [span.start, min(span.end, until), [gap for gap in span.gaps if gap[0] < until]]
        for log, span in index.coverage.items()
    }
    usual = records.logs.window_days * DAY
    windows = {
        other: int(own) for other, own in zip(records.names, records.windows, strict=False) if own != usual
    }
    earlier = [
        other for other, first in zip(records.names, records.first_sends, strict=True) if first < until
    ]
    lagging = records.lagging() if records.end < until else None
    return [days, spans, windows, earlier, records.dropping, index.timed, lagging]


def content_hash(*values: Any) -> str:
    digest = hashlib.sha256()

    def add(value: Any) -> None:
        if is_dataclass(value):
            value = {field.name: getattr(value, field.name) for field in fields(value)}
        if isinstance(value, dict | pd.DataFrame):
            for name, item in value.items():
                add(name)
                add(item)
        elif isinstance(value, pd.Series):
            plain = isinstance(value.dtype, np.dtype) and value.dtype != object
            add((value if plain else pd.util.hash_pandas_object(value, index=False)).to_numpy())
        elif isinstance(value, np.ndarray):
            digest.update(np.ascontiguousarray(value).view(np.uint8).data)
        else:
            digest.update(repr(value).encode())

    for value in values:
        add(value)
    return digest.hexdigest()[:20]
