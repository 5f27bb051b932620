"""A campaign that campaigns.yaml defines, before its rows are read."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.definition import Definition
from rnnm_dagster.inputs.roles import Header
from rnnm_dagster.inputs.sources import File, Source
from rnnm_dagster.matching.options import Options

_NOT_ABOUT_READING = {
    *("attributes", "cost", "conversion", "revenue", "margin", "value_per_conversion"),
    *("holdout_share", "holdout_scope", "control_is_offer"),
}


@dataclass(eq=False)
class HoldoutColumn:
    """A holdout column and the campaigns that share its name. At least one of them must have it."""

    name: str
    campaigns: list["Campaign"] = field(default_factory=list, repr=False)

    @cached_property
    def exists(self) -> bool | None:
        """None when no table that can be read has it, but some cannot be read."""
        found: bool | None = False
        for campaign in self.campaigns:
            try:
                if Header(campaign.rows.open(campaign.definition)).find(self.name) is not None:
                    return True
            except InputError:
                found = None
        return found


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
    def path(self) -> Path | None:
        """Its file, when it has one to itself."""
        return self.rows.path if isinstance(self.rows, File) else None

    @property
    def reading(self) -> str:
        """As JSON, the part of the definition that decides which customers and columns are loaded."""
        return self.definition.model_dump_json(exclude=_NOT_ABOUT_READING, exclude_defaults=True)
