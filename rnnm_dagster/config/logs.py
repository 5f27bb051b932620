"""The `logs` section of campaigns.yaml: sends and events, from which campaigns are built."""

from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator

from rnnm_dagster.config.definition import Database, Kind, Names, SameDay, Spelling, Text, WindowDays
from rnnm_dagster.config.settings import STRICT, TimeZone
from rnnm_dagster.messages import listing, quote

ORIGIN = "logs"


class LogSource(Spelling, Database):
    file: Text | None = Field(default=None, description="A file or a folder of parts, relative to the home.")
    sql: Text | None = Field(default=None, description="A query, in place of a file.")
    id: Text = Field(description="The column with the customer's id.")
    timezone: TimeZone | None = Field(
        default=None, description="The zone of its times, if they name none and it is not that of `logs`."
    )

    @model_validator(mode="after")
    def _one_source(self) -> "LogSource":
        if (self.file is None) == (self.sql is None):
            raise ValueError("say where the rows are, with one of file and sql")
        return self


class SendLog(LogSource):
    """A row for each message sent to a customer."""

    campaign: Text = Field(description="The column with the campaign's name.")
    at: Text = Field(description="The column with the time of the send.")
    attributes: Names = Field(
        default=(), description="Columns that describe the campaign, such as a channel."
    )


class EventLog(LogSource):
    """A row for each thing that a customer did."""

    at: Text = Field(description="The column with its time.")
    amount: Text | None = Field(default=None, description="The column with its value. A refund is negative.")
    duplicates: Literal["drop", "keep"] | None = Field(
        default=None, description="Rows alike in every column: dropped, unless they look like line items."
    )
    ignore_gaps: bool = Field(default=False, description="Days with next to no events are real.")


class CustomerLog(LogSource):
    """A row for each customer."""

    since: Text | None = Field(default=None, description="The column with the time of signing up.")
    covariates: Names = Field(default=(), description="Columns that no campaign changes: names or patterns.")
    types: dict[Text, Kind] = Field(default={}, description="The type of a covariate, by name or pattern.")


class HoldoutLog(LogSource):
    """A row for each customer withheld at random. One with no campaign is in the global control group."""

    campaign: Text | None = Field(default=None, description="The column with the campaign's name.")
    at: Text | None = Field(
        default=None, description="The column with the time when the send would have gone."
    )
    from_: Text | None = Field(default=None, alias="from", description="The column with the time of joining.")
    until: Text | None = Field(default=None, description="The column with the time of leaving.")
    drawn_from: Literal["audience", "customers"] | None = Field(
        default=None,
        description="Whom a campaign's holdout with no `at` was drawn from. Unless set, the data say.",
    )


class LogOutcome(BaseModel):
    """What is measured in the window after a send. Give one key, with the name of an event log."""

    model_config = STRICT

    any: Text | None = Field(default=None, description="Whether there was such an event.")
    count: Text | None = Field(default=None, description="How many there were.")
    sum: Text | None = Field(default=None, description="Their amounts, added up.")

    @property
    def events(self) -> str:
        return self.any or self.count or self.sum or ""

    @model_validator(mode="after")
    def _one_rule(self) -> "LogOutcome":
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("give one of any, count and sum, as in {sum: orders}")
        return self


class Logs(BaseModel):
    """Logs of sends and events. Every campaign in the sends is measured."""

    model_config = STRICT

    sends: SendLog = Field(description="Who was sent what, and when.")
    events: dict[Text, EventLog] = Field(
        min_length=1, description="What customers did, by a name of your own."
    )
    customers: CustomerLog | None = Field(default=None, description="Who was a customer, and since when.")
    holdouts: HoldoutLog | None = Field(default=None, description="Who was withheld at random.")
    outcomes: dict[Text, LogOutcome] = Field(min_length=1, description="What to measure, by name.")
    window_days: WindowDays = Field(default=28, description="How long after a send its outcomes are counted.")
    min_history_days: int = Field(
        default=56, ge=0, description="A send needs this many days of events before it."
    )
    timezone: TimeZone | None = Field(
        default=None, description="The zone of times that name none, and of days."
    )
    same_day: SameDay | None = Field(
        default=None,
        description="Without times of day: whether an event on the day of a send came before it.",
    )
    accept: Names = Field(
        default=(), description="The code of a loss of data that is real, from its message."
    )

    @property
    def sources(self) -> dict[str, LogSource]:
        """By the log's name."""
        own = {"sends": self.sends, **self.events, "customers": self.customers, "holdouts": self.holdouts}
        return {name: source for name, source in own.items() if source}

    @field_validator("events", mode="before")
    @classmethod
    def _named_events(cls, events: Any) -> Any:
        if isinstance(events, dict) and isinstance(events.get("id"), str):
            raise ValueError("put each log under a name of your own, as in orders: {file: orders.csv, ...}")
        return events

    @model_validator(mode="after")
    def _known_events(self) -> "Logs":
        for name in self.events.keys() & {"sends", "customers", "holdouts"}:
            raise _mistake("events", name, f"an event log cannot be named {quote(name)}. Rename it")
        for name, outcome in self.outcomes.items():
            if outcome.events not in self.events:
                known = listing(list(self.events))
                raise _mistake(
                    "outcomes", name, f"it names {quote(outcome.events)}, but the events are {known}"
                )
            if outcome.sum and not self.events[outcome.sum].amount:
                raise _mistake("outcomes", name, f"it is a sum, so {quote(outcome.sum)} needs an amount")
        return self


def _mistake(section: str, name: str, cause: str) -> ValidationError:
    """A ValueError would be given the line of the whole `logs` section."""
    return ValidationError.from_exception_data(
        "logs", [{"type": "value_error", "loc": (section, name), "input": name, "ctx": {"error": cause}}]
    )
