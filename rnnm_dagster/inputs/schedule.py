"""Whether Dagster can run a cron schedule. Dialects of cron differ, so Dagster itself is asked."""

import re
from datetime import UTC, datetime, timedelta
from functools import cache

_DAILY = r"[0-5]?[0-9] ([01]?[0-9]|2[0-3]) \* \* \*"


@cache
def can_run(cron: str) -> bool:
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
