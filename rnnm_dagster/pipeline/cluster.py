"""Campaigns' work on a Dask cluster, whose workers share the home's folder."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from rnnm_dagster.pipeline.workers import KILLED, Call, Workers, attempt_elsewhere
from rnnm_dagster.warehouse.faults import RefreshError

try:
    import distributed
except ImportError as missing:
    raise RefreshError('dask_address is set, but Dask is missing. Install the "dask" extra.') from missing

WAIT_SECONDS = 30


def _setup(folder: Path) -> tuple[list[str], bool]:
    from rnnm_dagster.pipeline.assets import ASSETS

    return [version("rnnm-dagster"), *(asset.code_version for asset in ASSETS)], folder.is_dir()


class Cluster(Workers):
    """Dask itself runs a killed worker's calls again elsewhere."""

    remote = True

    def __init__(self, address: str, folder: Path) -> None:
        self._address, self._folder = address, folder
        try:
            self._client = distributed.Client(address, timeout=WAIT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise self._unreachable() from error
        try:
            self._await_worker()
            self._check_workers()
        except BaseException:
            self.close()
            raise

    def submit(self, call: Call) -> Callable[[], Any]:
        with self._reaching():
            return partial(
                self._result, self._client.submit(attempt_elsewhere, call, self._folder, pure=False)
            )

    def everywhere(self, action: Callable[[], None]) -> None:
        with self._reaching():
            self._client.run(action, on_error="ignore")

    def close(self) -> None:
        with suppress(OSError, TimeoutError):
            self._client.close(timeout=5)

    def _result(self, future: distributed.Future) -> Any:
        while True:
            try:
                with self._reaching():
                    return future.result(timeout=5)
            except distributed.KilledWorker:
                return KILLED
            except TimeoutError:
                self._await_worker()

    def _check_workers(self) -> None:
        try:
            found = list(self._client.run(_setup, self._folder).values())
        except (ImportError, AttributeError):
            found = []
        if not found or any(setup != _setup(self._folder) for setup in found):
            raise RefreshError(
                f"Each Dask worker at {self._address} needs the same versions of rnnm-dagster and its "
                f"libraries, and must see {self._folder} at that path. Put that right, and restart them."
            )

    def _await_worker(self) -> None:
        try:
            with self._reaching():
                self._client.wait_for_workers(1, timeout=WAIT_SECONDS)
        except TimeoutError as error:
            raise RefreshError(
                f"The Dask scheduler at {self._address} has no workers. Start some, or remove dask_address."
            ) from error

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        """A lost scheduler is no fault of the campaign in hand."""
        try:
            yield
        except Exception as error:
            if self._client.status != "running" or isinstance(error, distributed.comm.CommClosedError):
                raise self._unreachable() from error
            raise

    def _unreachable(self) -> RefreshError:
        return RefreshError(
            f"The Dask scheduler at {self._address} cannot be reached. Start it, correct dask_address in "
            "campaigns.yaml, or remove that setting to compute on this machine. Finished work is kept."
        )
