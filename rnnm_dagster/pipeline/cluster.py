"""Scoring and matching on a Dask cluster. Workers only compute; this process alone writes."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from rnnm_dagster.errors import RnnmError
from rnnm_dagster.matching import stages
from rnnm_dagster.matching.comparison import Match
from rnnm_dagster.matching.options import Options
from rnnm_dagster.matching.sample import Sample
from rnnm_dagster.matching.scores import Scores
from rnnm_dagster.pipeline.plans import Plan
from rnnm_dagster.pipeline.versions import code_version
from rnnm_dagster.warehouse.faults import RefreshError
from rnnm_dagster.warehouse.vault import Vault

try:
    import distributed
except ImportError as missing:
    raise RefreshError('dask_address is set, but Dask is missing. Install the "dask" extra.') from missing

WAIT_SECONDS = 30
_ATTEMPTS = 3
# Enough to use a worker's cores, and little to lose with it.
_PROJECTIONS_PER_TASK = 4
_MATRIX, _SCORES = "encoded_covariates", "matching_scores"

Submit = Callable[[], distributed.Future]


def _match(sample: Sample, scores: Scores, options: Options, projections: Sequence[int]) -> list[Match]:
    return list(stages.match(sample, scores, options, projections))


class Cluster:
    """A campaign's matrix is sent once. Workers pass it among themselves, and keep it until it is matched."""

    def __init__(self, address: str, vault: Vault) -> None:
        self._address, self._vault = address, vault
        self._sent: dict[str, distributed.Future] = {}
        self._bytes: dict[str, int] = {}
        try:
            self._client = distributed.Client(address, timeout=WAIT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise self._unreachable() from error
        try:
            self._await_worker()
            workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
            self.count = len(workers)
            self._memory = sum(worker["memory_limit"] or float("inf") for worker in workers)
            self._refuse_other_code()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._sent.clear()
        with suppress(OSError, TimeoutError):
            self._client.close(timeout=5)

    def score(self, plan: Plan) -> Iterator[Scores]:
        def done() -> None:
            # Past half of the cluster's memory, sending a matrix again is better than having it spilled.
            if sum(self._bytes.values()) > self._memory / 2:
                self._release(plan)

        return self._run([partial(self._submit, stages.fit_scores, plan, [_MATRIX])], done)

    def match(self, plan: Plan, projections: Sequence[int]) -> Iterator[Match]:
        size = max(1, min(_PROJECTIONS_PER_TASK, len(projections) // self.count))
        parts = [projections[first : first + size] for first in range(0, len(projections), size)]
        tasks = [partial(self._submit, _match, plan, [_MATRIX, _SCORES], part) for part in parts]
        results = self._run(tasks, partial(self._release, plan))
        return (match for matches in results for match in matches)

    def _run(self, tasks: Sequence[Submit], done: Callable[[], None]) -> Iterator[Any]:
        """Start the tasks now, and give their results in order."""
        running = deque((submit(), submit) for submit in tasks)

        def results() -> Iterator[Any]:
            try:
                while running:
                    yield self._result(*running.popleft())
            finally:
                running.clear()
                done()

        return results()

    def _submit(self, work: Callable[..., Any], plan: Plan, stored: Sequence[str], *more: Any) -> Any:
        def attempt() -> distributed.Future:
            sent = [self._send(plan.hashes[stage]) for stage in stored]
            return self._client.submit(work, *sent, plan.options, *more, pure=False)

        with self._reaching():
            for _ in range(_ATTEMPTS - 1):
                # The scheduler may pick a worker that it does not yet know to be dead.
                with suppress(OSError):
                    return attempt()
                time.sleep(1)
                self._await_worker()
            return attempt()

    def _send(self, name: str) -> distributed.Future:
        if name not in self._sent or self._sent[name].status != "finished":
            value, self._bytes[name] = self._vault.get_sized(name)
            (self._sent[name],) = self._client.scatter([value], hash=False, timeout=WAIT_SECONDS)
        return self._sent[name]

    def _release(self, plan: Plan) -> None:
        for stage in (_MATRIX, _SCORES):
            self._sent.pop(plan.hashes[stage], None)
            self._bytes.pop(plan.hashes[stage], None)

    def _result(self, future: distributed.Future, submit: Submit) -> Any:
        """Dask reruns a dead worker's tasks itself, but not if the only copy of their matrix died with it."""
        for _ in range(_ATTEMPTS):
            with suppress(CancelledError, distributed.KilledWorker), self._reaching():
                while True:
                    try:
                        return future.result(timeout=5)
                    except TimeoutError:
                        if future.status == "error":
                            raise
                        self._await_worker()
            self._await_worker()
            future = submit()
        raise RnnmError("Dask workers died each time that they took this campaign. Give them more memory.")

    def _refuse_other_code(self) -> None:
        try:
            versions = set(self._client.run(code_version, "matching").values())
        except ImportError:
            versions = set()
        if versions != {code_version("matching")}:
            raise RefreshError(
                f"The Dask workers at {self._address} do not have this version of rnnm-dagster. "
                "Install the same version on each, and restart them."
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
