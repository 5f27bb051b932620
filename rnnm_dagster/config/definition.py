"""What campaigns.yaml can say about a campaign."""

import datetime
import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, WithJsonSchema, field_validator, model_validator

from rnnm_dagster.config.settings import STRICT
from rnnm_dagster.matching.options import Options


def _listed(value: Any) -> Any:
    return () if value is None else (value,) if isinstance(value, str) else value


def _number_or_text(value: Any) -> Any:
    """An attribute is a number when written as one. A code such as 007 is not."""
    written_as_number = r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?"
    return float(value) if isinstance(value, str) and re.fullmatch(written_as_number, value) else value


# An editor reads `treated: 1` as a number, where we keep the text as written.
Text = Annotated[str, Field(min_length=1), WithJsonSchema({"type": ["string", "number", "boolean"]})]
Names = Annotated[tuple[Text, ...], BeforeValidator(_listed, json_schema_input_type=list[Text] | Text | None)]
Attribute = Annotated[float | Text, BeforeValidator(_number_or_text)]
Kind = Literal["number", "category", "date"]
DateOrder = Literal["dmy", "mdy", "ymd"]
Mark = Literal[".", ","]
SameDay = Literal["before", "after"]
WindowDays = Annotated[int, Field(ge=1, le=1000)]


class Spelling(BaseModel):
    """How a table is written, for where the table alone cannot settle it."""

    model_config = STRICT

    decimal: Mark | None = Field(default=None, description="The decimal mark, where 1.234 could be either.")
    date_order: DateOrder | None = Field(default=None, description="Where 01/02/26 could be several dates.")
    encoding: Text | None = Field(
        default=None, description="For text that is not Unicode or Western European."
    )
    sheet: Text | None = Field(default=None, description="The sheet of a workbook.")

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "a".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError("that is not an encoding. Use a name such as cp1251 or shift_jis") from None
        return encoding


class Database(BaseModel):
    """Where a query is run."""

    model_config = STRICT

    url_env: Text = Field(
        default="RNNM_DATABASE_URL", description="The environment variable with the database URL."
    )
    timeout_seconds: float = Field(default=300, gt=0, le=86_400, description="How long the query may take.")

    @field_validator("url_env")
    @classmethod
    def _variable(cls, name: str) -> str:
        if not name.isidentifier():
            raise ValueError("give the name of an environment variable, and keep the URL out of this file")
        return name


class Definition(Spelling):
    """What each column is for, and what else is known about the campaign."""

    id: Text | None = Field(default=None, description="The customer id, checked for duplicates.")
    treatment: Text = Field(default="", description="The column that says who was exposed.")
    treated: Text | None = Field(
        default=None, description="Its value for the exposed, unless it is 0/1 or yes/no."
    )
    control: Text | None = Field(
        default=None, description="Its value for the controls. Other arms are left out."
    )
    outcomes: Names = Field(default=(), description="Columns measured after the campaign.")
    covariates: Names = Field(
        default=(), description="Columns known before it: names, or patterns with * and ?."
    )
    exclude: Names = Field(
        default=(), description="Names or patterns that a covariate pattern must not take."
    )
    types: dict[Text, Kind] = Field(default={}, description="The type of a covariate, by name or pattern.")
    randomised: bool = Field(default=False, description="The treatment itself was assigned at random.")
    control_is_offer: bool = Field(default=False, description="The controls got another offer, not nothing.")
    holdout: Text | None = Field(default=None, description="The column marking customers withheld at random.")
    holdout_label: Text | None = Field(
        default=None, description="Its value for them, unless it is 0/1 or yes/no."
    )
    holdout_share: float | None = Field(
        default=None, gt=0, lt=1, description="The share meant to be withheld."
    )
    holdout_scope: Literal["campaign", "global"] | None = Field(
        default=None, description="What the holdout was withheld from. Unless set, the ids decide."
    )
    ghost: Text | None = Field(default=None, description="The column marking who would have been exposed.")
    cluster: Text | None = Field(default=None, description="The household or store, for clustered errors.")
    exact: Names = Field(default=(), description="Columns on which a match must agree exactly.")
    segments: Names = Field(default=(), description="Columns by which the lift is also broken down.")
    placebo: Text | None = Field(default=None, description="An outcome measured before the campaign.")
    accept: Names = Field(
        default=(), description="The code of a loss of data that is real, from its message."
    )
    attributes: dict[Text, Attribute] = Field(default={}, description="What the bias may depend on.")
    date: Text | None = Field(default=None, description="The day on which it ran, such as 2026-03-31.")
    cost: float | None = Field(
        default=None, ge=0, description="What the campaign cost, in the unit of revenue."
    )
    conversion: Text | None = Field(default=None, description="The outcome that counts conversions.")
    revenue: Text | None = Field(default=None, description="The outcome that is revenue.")
    margin: float | None = Field(default=None, gt=0, le=1, description="The share of revenue that is profit.")
    value_per_conversion: float | None = Field(
        default=None, gt=0, description="Revenue that a conversion brings."
    )
    window_days: WindowDays | None = Field(default=None, description="In the logs: its own window.")
    same_day: SameDay | None = Field(default=None, description="In the logs: its own `same_day`.")

    @field_validator("date")
    @classmethod
    def _iso_date(cls, date: str | None) -> str | None:
        try:
            return date and datetime.date.fromisoformat(date).isoformat()
        except ValueError:
            raise ValueError("that is not a date. Write the year, month and day, as in 2026-03-31") from None


class Defaults(Definition, Options):
    """What every campaign has unless it says otherwise."""


class Entry(Database, Defaults):
    """One campaign, or several that are alike. With a name alone, it adds to one that another entry finds."""

    name: Text | None = Field(default=None, description="The campaign's name. A file's own name unless set.")
    file: Text | None = Field(
        default=None, description="A file with a row per customer, relative to the home."
    )
    files: Text | None = Field(default=None, description="A pattern: a campaign per file, named after it.")
    sql: Text | None = Field(default=None, description="A query with a row per customer.")
    campaign_column: Text | None = Field(default=None, description="A campaign per value of this column.")

    @property
    def origin(self) -> str:
        """Identifies an entry that finds campaigns. While it stands, one that vanishes only goes stale."""
        if self.campaign_column:
            return f"{self.campaign_column} of {self.file or self.name or 'the query'}"
        return self.files or ""

    @property
    def amends(self) -> bool:
        return not (self.file or self.files or self.sql)

    @model_validator(mode="after")
    def _one_source(self) -> "Entry":
        if sum(source is not None for source in (self.file, self.files, self.sql)) > 1:
            raise ValueError("give only one of file, files and sql")
        if self.amends and (not self.name or self.campaign_column):
            raise ValueError("say where the customers are, with file, files or sql")
        if self.files and (self.name or self.campaign_column):
            raise ValueError("files names each campaign after its file. Remove name and campaign_column")
        if self.sql and not (self.name or self.campaign_column):
            raise ValueError("a query needs a name, or a campaign_column")
        return self


class LiftTests(Spelling):
    """Where the holdouts that are known only by their summary are."""

    file: Text | None = Field(
        default=None, description="Relative to the home: lift_tests.csv or the like unless set."
    )
