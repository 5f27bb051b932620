"""The `settings` section of campaigns.yaml: what holds for the whole home."""

import re
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator

from rnnm_dagster.matching.options import Options
from rnnm_dagster.messages import did_you_mean, quote

STRICT = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True)

_DAILY = r"[0-5]?[0-9] ([01]?[0-9]|2[0-3]) \* \* \*"


@cache
def _can_run(cron: str) -> bool:
    """Dialects of cron differ, so Dagster itself is asked."""
    # Importing Dagster takes longer than validating a small home, and most homes refresh daily.
    if re.fullmatch(_DAILY, cron):
        return True
    import dagster as dg

    start = datetime(2024, 1, 1, tzinfo=UTC)
    try:
        dg.ScheduleDefinition(name="probe", job_name="probe", cron_schedule=cron)
        # A definition takes dates that never come, such as 31 April. Partitions are the public way to make
        # Dagster look for a tick.
        ticks = dg.TimeWindowPartitionsDefinition(start=start, cron_schedule=cron, fmt="%Y-%m-%d %H:%M")
        ticks.get_partition_keys(current_time=start + timedelta(minutes=1))
    except Exception:  # Its cron parser's errors have no public type.
        return False
    return True


def _known_zone(timezone: str) -> str:
    try:
        ZoneInfo(timezone)
    except (KeyError, ValueError, OSError):
        hint = did_you_mean(timezone, available_timezones())
        raise ValueError(
            f"{quote(timezone)} is not a time zone.{hint} Use a name such as UTC or Europe/London"
        ) from None
    return timezone


TimeZone = Annotated[str, AfterValidator(_known_zone)]


class Priors(BaseModel):
    """Prior standard deviations of the bias model. One that is not set keeps the scale's default."""

    model_config = STRICT

    mean_sd: float | None = Field(default=None, gt=0, description="Of the average bias.")
    attribute_sd: float | None = Field(
        default=None, gt=0, description="Of each attribute's effect on the bias."
    )
    spread_sd: float | None = Field(default=None, gt=0, description="Of the bias's spread between campaigns.")


class Settings(Options):
    """The estimator's options, the bias model, and when and where a refresh runs."""

    scale: Literal["relative", "additive", "log"] = Field(
        default="relative", description="The scale on which campaigns share their bias."
    )
    priors: Priors = Field(default=Priors(), description="Prior standard deviations of the bias model.")
    schedule: str | None = Field(
        default="0 6 * * *", description="When to refresh, as cron. null turns it off."
    )
    timezone: TimeZone = Field(default="UTC", description="The schedule's time zone, such as Europe/London.")
    sensor: bool = Field(default=False, description="Also refresh when a file arrives or changes.")
    freshness_hours: float = Field(
        default=26, gt=0, description="The published lift is overdue after this long."
    )
    history_days: int = Field(default=730, ge=1, description="How long the lifts of past refreshes are kept.")
    dask_address: str | None = Field(
        default=None,
        min_length=1,
        description="A Dask scheduler to score and match on, such as tcp://127.0.0.1:8786.",
    )
    currency: str = Field(default="", max_length=8, description="A symbol that the report puts before money.")
    simulated: bool = Field(default=False, description="The data is simulated, and the report says so.")

    @property
    def options(self) -> Options:
        return Options(**self.model_dump(include=set(Options.model_fields)))

    @field_validator("schedule")
    @classmethod
    def _cron(cls, schedule: str | None) -> str | None:
        if schedule is None:
            return None
        schedule = " ".join(schedule.split())
        if not _can_run(schedule):
            raise ValueError(
                f"{quote(schedule)} is not a cron schedule that Dagster can run. Give minute, hour, day, "
                'month and weekday, such as "0 6 * * *" or "0 6 * * L5" (the last Friday of the month), '
                "or null for no schedule"
            )
        return schedule
