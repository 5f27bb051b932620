import itertools
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from dagster._utils.schedules import schedule_execution_time_iterator
from pydantic import ValidationError

from rnnm_dagster.config.settings import Settings
from rnnm_dagster.pipeline.automation import build_schedule

NEW_YEAR = datetime(2026, 1, 1, 0, 0, 30, tzinfo=UTC)
FIELDS = [
    ["*/15", "59", "60", "5-1", "*/0", "5/20", "0,30", "-1", "07", "H", "R", "?", "٣"],
    ["*", "23", "24", "22-2", "9-17/2", "L"],
    ["1", "31", "0", "32", "L", "l", "LW", "15W", "L-1", "?", "1,L", "*/10"],
    ["JAN", "jan-mar", "NOV-FEB", "13", "0", "January", "*/3"],
    [
        "0",
        "7",
        "8",
        "MON-SUN",
        "SAT-SUN",
        "fri-mon",
        "1-7",
        "5L",
        "L5",
        "L",
        "5#3",
        "5#6",
        "1,5#3",
        "?",
        "*/2",
    ],
]
CORPUS = [
    *(
        " ".join(value if at == place else usual for at, usual in enumerate(["0", "6", "*", "*", "*"]))
        for place, values in enumerate(FIELDS)
        for value in values
    ),
    *(f"0 6 {date} *" for date in ("29 2", "30 2", "31 4", "30,31 2", "31 2,4", "31 4,5")),
    *("@hourly", "@daily", "@weekly", "@monthly", "@yearly", "@annually", "@midnight", "@reboot", "@DAILY"),
    *("* * * * *", "0 6 13 * 5", "0 6 * *", "0 0 6 * * *", "0 0 6 * * * 2030", "daily", ""),
]


def ticks(cron):
    """What the daemon would do with it."""
    unchecked = Settings.model_construct(schedule=cron, timezone="Europe/London")
    schedule = build_schedule("daily", "refresh", unchecked, None)
    times = schedule_execution_time_iterator(
        NEW_YEAR.timestamp(), schedule.cron_schedule, schedule.execution_timezone
    )
    return list(itertools.islice(times, 3))


def runs(cron):
    try:
        return len(ticks(cron)) == 3
    except Exception:
        return False


def accepted(cron):
    try:
        return bool(Settings(schedule=cron).schedule)
    except ValidationError:
        return False


def test_a_schedule_is_accepted_exactly_when_dagster_can_run_it():
    assert {cron: accepted(cron) for cron in CORPUS} == {cron: runs(cron) for cron in CORPUS}


@pytest.mark.parametrize(
    ("cron", "days"),
    [("0  6 * * MON-SUN", ["01-01", "01-02", "01-03"]), ("0 6 * * L5", ["01-30", "02-27", "03-27"])],
)
def test_an_accepted_schedule_ticks_when_it_says(cron, days):
    found = ticks(Settings(schedule=cron).schedule)
    assert [f"{tick:%m-%d %H:%M}" for tick in found] == [f"{day} 06:00" for day in days]


def test_another_dialects_last_friday_is_refused_with_dagsters():
    with pytest.raises(ValidationError, match=r"not a cron schedule.*L5"):
        Settings(schedule="0 6 * * 5L")


def test_a_daily_schedule_does_not_load_dagster():
    code = (
        "import sys; from rnnm_dagster.config.settings import Settings; Settings(schedule='30 5 * * *'); "
        "sys.exit('dagster' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
