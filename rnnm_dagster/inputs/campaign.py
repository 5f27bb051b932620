"""A campaign that campaigns.yaml defines, before its rows are read."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Protocol

from rnnm_dagster.config.definition import Definition
from rnnm_dagster.inputs.sources.kinds import Source
from rnnm_dagster.matching.options import Options

_NOT_ABOUT_READING = {
    *("attributes", "cost", "conversion", "revenue", "margin", "value_per_conversion"),
    *("holdout_share", "holdout_scope", "control_is_offer", "accept", "date"),
}


class Defined(Protocol):
    """What is known of a campaign without finding its rows."""

    @property
    def name(self) -> str: ...

    @property
    def definition(self) -> Definition: ...


@dataclass(eq=False)
class HoldoutColumn:
    """A holdout column and the campaigns that share its name. At least one of them must have it."""

    name: str
    campaigns: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Campaign:
    """Its definition and options have the defaults filled in.

    source: where its rows are, for display. It holds no secret.
    origin: the entry that found it, to be given back to `find_campaigns`. Empty when an entry names it.
    """

    name: str
    definition: Definition
    options: Options
    source: str
    rows: Source = field(repr=False, compare=False)
    origin: str = ""
    holdout_column: HoldoutColumn | None = field(default=None, repr=False, compare=False)

    @property
    def reading_hash(self) -> str:
        """Of the part of the definition that decides which customers and columns are loaded."""
        keys = self.definition.model_dump_json(exclude=_NOT_ABOUT_READING, exclude_defaults=True)
        return hashlib.blake2b(json.dumps([keys]).encode(), digest_size=10).hexdigest()
