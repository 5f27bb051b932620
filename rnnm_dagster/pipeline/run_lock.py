"""Refreshes take turns on a file lock, which the system frees however a process ends.

Dagster's run queue is not used for this: it does not see `rnnm refresh`, and a killed run would hold its
place until a time limit passed.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout


@contextmanager
def run_lock(folder: Path, run_id: str, on_wait: Callable[[], None]) -> Iterator[list[str]]:
    """Wait until no other run has the warehouse. Yields the ids of runs killed since the last turn."""
    folder.mkdir(parents=True, exist_ok=True)
    turn = FileLock(folder / "turn.lock")
    with _alive(folder, run_id):
        try:
            turn.acquire(blocking=False)
        except Timeout:
            on_wait()
            turn.acquire(poll_interval=0.2)
        try:
            yield [path.stem for path in folder.glob("*.run") if path.stem != run_id and _reap(path)]
        finally:
            turn.release()


@contextmanager
def _alive(folder: Path, run_id: str) -> Iterator[None]:
    """A marker that outlives its lock only if the run is killed, whether waiting or working."""
    marker = folder / f"{run_id}.run"
    with FileLock(marker.with_suffix(".lock")):
        marker.touch()
        try:
            yield
        finally:
            marker.unlink(missing_ok=True)
    marker.with_suffix(".lock").unlink(missing_ok=True)


def _reap(marker: Path) -> bool:
    lock = marker.with_suffix(".lock")
    try:
        with FileLock(lock, blocking=False):
            killed = marker.exists()
            marker.unlink(missing_ok=True)
    except Timeout:
        return False
    lock.unlink(missing_ok=True)
    return killed
