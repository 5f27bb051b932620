"""Scoring and matching on a Dask cluster. Workers only compute; this process alone writes."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnm_dagster.errors import RnnmError
from rnnm_dagster.matching import stages
from rnnm_dagster.matching.comparison import Match
from rnnm_dagster.matching.options import Options
from rnnm_dagster.matching.sample import Sample
from rnnm_dagster.matching.scores import Scores
from rnnm_dagster.pipeline.plans import Plan
from rnnm_dagster.pipeline.versions import code_version
from rnnm_dagster.warehouse.faults import RefreshError

try:
    import distributed
except ImportError as missing:
    raise RefreshError(
        'dask_address is set, but Dask is not installed. Install the "dask" extra.'
    ) from missing

WAIT_SECONDS = 30
_ATTEMPTS = 3
# Projections go out a few at a time: enough to use a worker's cores, and little to lose with it.
_PROJECTIONS_PER_TASK = 4


@dataclass
class _Sent:
    future: Any
    size: int


def _match(sample: Sample, scores: Scores, options: Options, projections: Sequence[int]) -> list[Match]:
    return list(stages.match(sample, scores, options, projections))


class Cluster:
    """A campaign's matrix is sent once, and stays on the workers from scoring until it has been matched."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._sent: dict[str, _Sent] = {}
        try:
            self._client = distributed.Client(address, timeout=WAIT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise self._unreachable() from error
        try:
            self._meet_workers()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._sent.clear()
        self._client.close()

    def score(self, plan: Plan, sample: Sample) -> Iterator[Scores]:
        def submit() -> Any:
            return self._client.submit(
                stages.fit_scores, self._send(plan, "encoded_covariates", sample), plan.options, pure=False
            )

        first = self._reaching(submit)

        def results() -> Iterator[Scores]:
            try:
                yield self._result(first, submit)
            finally:
                # Past half of the cluster's memory, it is better to send a matrix again than to have it spilled.
                if sum(sent.size for sent in self._sent.values()) > self._memory / 2:
                    self._release(plan)

        return results()

    def match(
        self, plan: Plan, sample: Sample, scores: Scores, projections: Sequence[int]
    ) -> Iterator[Match]:
        def submitter(part: Sequence[int]) -> Callable[[], Any]:
            return lambda: self._client.submit(
                _match,
                self._send(plan, "encoded_covariates", sample),
                self._send(plan, "matching_scores", scores),
                plan.options,
                part,
                pure=False,
            )

        size = max(1, min(_PROJECTIONS_PER_TASK, len(projections) // self.count))
        submitters = [
            submitter(projections[first : first + size]) for first in range(0, len(projections), size)
        ]
        tasks = [(self._reaching(submit), submit) for submit in submitters]

        def results() -> Iterator[Match]:
            try:
                while tasks:
                    yield from self._result(*tasks.pop(0))
            finally:
                tasks.clear()
                self._release(plan)

        return results()

    def _meet_workers(self) -> None:
        self._await_worker()
        workers = self._client.scheduler_info(n_workers=-1)["workers"]
        self.count = len(workers)
        self._memory = sum(worker["memory_limit"] or 0 for worker in workers.values())
        try:
            same = set(self._client.run(code_version, "matching").values()) == {code_version("matching")}
        except ImportError:
            same = False
        if not same:
            raise RefreshError(
                f"The Dask workers at {self._address} do not have this version of rnnm-dagster. "
                "Install the same version on each, and restart them."
            )

    def _await_worker(self) -> None:
        try:
            self._reaching(lambda: self._client.wait_for_workers(1, timeout=WAIT_SECONDS))
        except TimeoutError as error:
            raise RefreshError(
                f"The Dask scheduler at {self._address} has no workers. Start some, or remove dask_address."
            ) from error

    def _send(self, plan: Plan, stage: str, value: Any) -> Any:
        name = plan.hashes[stage]
        if name not in self._sent or self._sent[name].future.status != "finished":
            # To every worker, so that losing one does not lose the matrix.
            (future,) = self._client.scatter(
                [value], hash=False, broadcast=self.count <= 2, timeout=WAIT_SECONDS
            )
            self._sent[name] = _Sent(future, _size(value))
        return self._sent[name].future

    def _release(self, plan: Plan) -> None:
        for stage in ("encoded_covariates", "matching_scores"):
            self._sent.pop(plan.hashes[stage], None)

    def _result(self, future: Any, submit: Callable[[], Any]) -> Any:
        """Dask reruns a dead worker's tasks by itself, but not those whose only copy of a matrix died with it."""
        for _ in range(_ATTEMPTS):
            try:
                while not future.done():
                    try:
                        distributed.wait([future], timeout=5)
                    except TimeoutError:
                        self._await_worker()
                return self._reaching(future.result)
            except (CancelledError, distributed.KilledWorker):
                self._await_worker()
                future = self._reaching(submit)
        raise RnnmError("Dask workers died each time that they took this campaign. Give them more memory.")

    def _reaching(self, call: Callable[[], Any]) -> Any:
        try:
            return call()
        except Exception as error:
            if self._client.status != "running" or isinstance(error, distributed.comm.CommClosedError):
                raise self._unreachable() from error
            raise

    def _unreachable(self) -> RefreshError:
        return RefreshError(
            f"The Dask scheduler at {self._address} cannot be reached. Start it, correct dask_address in "
            "campaigns.yaml, or remove that setting to compute on this machine. Finished work is kept."
        )


def _size(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    return sum(map(_size, vars(value).values())) if hasattr(value, "__dataclass_fields__") else 0
