"""One progress bar, for whichever step is in hand. A log or a pipe gets a line per step instead."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.progress import (
    BarColumn,
    Progress,
    SpinnerColumn,
    TaskProgressColumn,
    TextColumn,
    TimeRemainingColumn,
)
from rich.table import Column

from rnnm_dagster.cli.terminal import err, note, printable


class Steps:
    def __init__(self, bar: Progress) -> None:
        self._bar = bar
        self._task = bar.add_task("")
        self._step = ""
        self._predicted: set[str] = set()

    def show(self, step: str, done: int = 0, total: int | None = None, detail: str | None = None) -> None:
        if step != self._step:
            self._step = step
            self._bar.remove_task(self._task)
            self._task = self._bar.add_task(step, total=None)
            if not err.is_interactive:
                note(step)
        description = printable(f"{step}: {detail}" if detail else step)
        self._bar.update(self._task, description=description, completed=done, total=total)

    def predict(self, campaign: str, seconds: float) -> None:
        """Say, once, how long a campaign's matching will take."""
        if campaign not in self._predicted:
            self._predicted.add(campaign)
            duration = timedelta(seconds=max(1, round(seconds)))
            note(f"Matching {campaign} should take about {duration} (h:mm:ss).")


@contextmanager
def steps(first: str) -> Iterator[Steps]:
    bar = Progress(
        SpinnerColumn("line"),
        TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, width=40)),
        BarColumn(bar_width=20),
        TaskProgressColumn(),
        # A projection can take minutes, so the pace is judged over the whole step.
        TimeRemainingColumn(),
        speed_estimate_period=86_400,
        console=err,
        transient=True,
        refresh_per_second=4,
        disable=not err.is_interactive,
    )
    with bar:
        tracker = Steps(bar)
        tracker.show(first)
        yield tracker
