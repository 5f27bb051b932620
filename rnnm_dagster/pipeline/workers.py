"""Where campaigns' work runs. The same calls go to this process, to a child of it, or to a Dask cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, Protocol

from rnnm_dagster.errors import RnnmError
from rnnm_dagster.warehouse.artifact_store import ArtifactStore
from rnnm_dagster.warehouse.faults import explain, is_disk_full

# A pure function of what is in the store. It adds its customer-level results there, and returns small ones.
Call = Callable[[ArtifactStore], Any]


@dataclass(frozen=True)
class Failed:
    reason: str


KILLED = Failed(
    "The process that worked on it was killed, most likely for lack of memory. Use fewer covariates or "
    "customers, or a larger machine."
)


def succeeded(result: Any) -> Any:
    """For a call that is no one campaign's, so that its failure is an error."""
    if isinstance(result, Failed):
        raise RnnmError(result.reason)
    return result


class Workers(Protocol):
    remote: bool = False

    def submit(self, call: Call) -> Callable[[], Any]:
        """May start the call at once. What it returns waits for the call's result, or a `Failed`."""

    def everywhere(self, action: Callable[[], None]) -> None:
        """Run it on each of a cluster's workers."""
        return

    def close(self) -> None:
        return


def attempt(call: Call, files: ArtifactStore) -> Any:
    """Any error is the campaign's own, unless it would stop every other campaign too."""
    try:
        return call(files)
    except Exception as error:
        if is_disk_full(error):
            raise
        return Failed(explain(error))


_store_at = cache(ArtifactStore)


def attempt_elsewhere(call: Call, folder: Path) -> Any:
    return attempt(call, _store_at(folder))


class InProcess(Workers):
    """One campaign at a time, each on all cores."""

    def __init__(self, files: ArtifactStore) -> None:
        self._files = files

    def submit(self, call: Call) -> Callable[[], Any]:
        return partial(attempt, call, self._files)


class ChildProcess(Workers):
    """The same in a process of its own, so that a campaign which gets it killed takes no other with it."""

    def __init__(self, files: ArtifactStore) -> None:
        self._folder, self._pool = files.folder, None

    def submit(self, call: Call) -> Callable[[], Any]:
        return partial(self._run, call)

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)

    def _run(self, call: Call) -> Any:
        import loky

        # Unlike the standard library's pool, this one does not run the caller's script again in the child.
        self._pool = pool = loky.get_reusable_executor(max_workers=1)
        try:
            return pool.submit(attempt_elsewhere, call, self._folder).result()
        except loky.BrokenProcessPool:
            return KILLED
