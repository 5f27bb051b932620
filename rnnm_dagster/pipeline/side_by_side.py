"""Small campaigns side by side, one on each core.

Threads within a small campaign mostly wait for the GIL, and so would one thread for each campaign. So this
process takes one campaign at a time, and child processes take the others.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from importlib import import_module
from itertools import islice
from queue import SimpleQueue
from typing import Any

from rnnm_dagster.garbage import collect_less_often
from rnnm_dagster.pipeline.workers import Call, attempt, attempt_elsewhere
from rnnm_dagster.warehouse.artifact_store import ArtifactStore

# Of a campaign's file. A larger campaign keeps all cores busy by itself, and may need all the memory.
SMALL_BYTES = 16 << 20
# Of all their files. Less work is over before a child has loaded its libraries.
WORTH_STARTING_BYTES = 4 << 20
# Each holds a few hundred MB of libraries.
_MOST_PROCESSES = 8
_ONE_THREAD = dict.fromkeys(("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
# By default loky takes 300 MB of growth for a leak, and a new child has to load everything again.
_ENVIRONMENT = _ONE_THREAD | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e9"}
# So that the children of a killed refresh do not stay for ever.
_IDLE_SECONDS = 60


def _load_statistics() -> None:
    import_module("rnnm_dagster.pipeline.tasks")
    import_module("rnnm_dagster.matching.stages")


class SideBySide:
    """A child gets work only once it is ready, so nothing waits for one that is slow or cannot start."""

    def __init__(self, files: ArtifactStore) -> None:
        self._files = files
        self._children: list[Any] = []
        self._free: SimpleQueue[Any] = SimpleQueue()
        self._free.put(None)  # This process.

    @property
    def started(self) -> bool:
        return bool(self._children)

    def takes(self, sizes: Sequence[int]) -> bool:
        """Whether campaigns of these sizes are quicker here. The first time that they are, children start."""
        if len(sizes) < 2 or not (self.started or sum(sizes) >= WORTH_STARTING_BYTES):
            return False
        import loky

        from rnnm_dagster.matching.threads import thread_count

        processes = min(thread_count(), loky.cpu_count(), _MOST_PROCESSES)
        if not 2 <= processes <= len(sizes):
            return False
        while len(self._children) < processes - 1:
            child = loky.ProcessPoolExecutor(
                1, timeout=_IDLE_SECONDS, initializer=collect_less_often, env=_ENVIRONMENT
            )
            self._children.append(child)
            child.submit(_load_statistics).add_done_callback(partial(self._admit, child))
        return True

    def submit_all(self, calls: Sequence[Call], uncompiled: bool = False) -> list[Callable[[], Any]]:
        """For each call, what waits for its result or a `Failed`. uncompiled: they may need new kernels."""
        from rnnm_dagster.matching.threads import thread_map

        if uncompiled:
            # The first compiles for all. Else every process would do the same compiling at the same time.
            return [partial(self._run_here, calls[0]), *self.submit_all(calls[1:])]
        # The calls take up the pool's threads, so a call's own nested work finds none to spare.
        results, finished = thread_map(self._run, calls), list[Any]()

        def result(number: int) -> Any:
            finished.extend(islice(results, number + 1 - len(finished)))
            return finished[number]

        return [partial(result, number) for number in range(len(calls))]

    def close(self) -> None:
        for child in self._children:
            child.shutdown(kill_workers=True)

    def _admit(self, child: Any, loaded: Future) -> None:
        if not loaded.cancelled() and not loaded.exception():
            self._free.put(child)

    def _run_here(self, call: Call) -> Any:
        from rnnm_dagster.matching.threads import steady_blas

        with steady_blas():  # As in a child, so that the rounding is the same.
            return attempt(call, self._files)

    def _run(self, call: Call) -> Any:
        import loky

        child, alive = self._free.get(), True
        try:
            if child is None:
                return self._run_here(call)
            try:
                return child.submit(attempt_elsewhere, call, self._files.folder).result()
            except loky.BrokenProcessPool:
                alive = False
        finally:
            if alive:
                self._free.put(child)
        # The memory may have run out only because several campaigns were in it at once.
        return self._run(call)
