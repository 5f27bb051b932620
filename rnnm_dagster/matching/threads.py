"""Work on all cores whose result does not depend on how many there are.

Kernels release the GIL, work is cut into pieces of a fixed size, and pieces are combined in order. BLAS is
held to one thread, since its own splitting changes the rounding.
"""

import hashlib
import math
import operator
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numba
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before the controller looks for libraries)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Numba's stubs do not describe how its functions are called from each other.
inlined: Callable[[Callable], Any] = numba.njit(inline="always")

_state = threading.local()
_controller = cache(ThreadpoolController)
# Smaller work is mostly Python, and threads would only fight for the GIL.
_THREADED_SIZE = 250_000
# Of a map's items. Larger ones take turns, and fill the cores with their own nested work.
_MEMORY_AT_ONCE = 4 << 30


@cache
def _source_digest(package: Path) -> str:
    sources = sorted(package.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def kernel(function: Callable) -> Any:
    """Compile on first use, and keep the machine code on disk.

    Numba files the code under the function's name and checks only the function's own module for changes.
    A kernel also holds code and constants from across its package, so its name carries a digest of all that.
    """
    package = Path(__file__).parents[1].joinpath(*function.__module__.split(".")[1:2])
    function.__qualname__ += f"_{_source_digest(package)}"
    return numba.njit(cache=True, nogil=True, error_model="numpy")(function)


@contextmanager
def steady_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Also a decorator."""
    with _controller().limit(limits=1, user_api="blas"):
        yield


def thread_count() -> int:
    """All cores, or `NUMBA_NUM_THREADS`."""
    return int(vars(numba.config)["NUMBA_NUM_THREADS"])


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Kept, since starting threads takes longer than much of their work. A forked process needs its own."""
    return ThreadPoolExecutor(threads, initializer=setattr, initargs=(_state, "pooled", True))


class _Job:
    """A call that waits for a thread of the pool, unless one that waits for its result gets to it first."""

    def __init__(self, pool: ThreadPoolExecutor, call: Callable[[], Any]) -> None:
        # In a list, so that the pool's queue lets go of what a withdrawn call holds.
        calls = self._calls = [call]
        self.future = pool.submit(lambda: calls[0]())

    def run_here(self) -> None:
        if self.future.cancel():
            self.future = Future()
            try:
                self.future.set_result(self._calls.pop()())
            except Exception as error:
                self.future.set_exception(error)


def _first_result(jobs: deque[_Job]) -> Any:
    """A thread of the pool works while it waits, or nested work could leave every thread waiting."""
    if getattr(_state, "pooled", False):
        for job in jobs:
            if not jobs[0].future.done():
                job.run_here()
    result = jobs[0].future.result()
    jobs.popleft()
    return result


def thread_map(
    work: Callable[[Item], Result], items: Iterable[Item], size: float = math.inf, memory: int = 1
) -> Iterator[Result]:
    """`map` on all cores: in order, and only a few results ahead of its reader. Nested calls share the cores.

    size: about how many values the work goes through. memory: about how many bytes one item needs.
    """
    todo, threads = list(items), thread_count()
    most = min(2 * threads + 1, _MEMORY_AT_ONCE // memory)
    if min(threads, len(todo), most) < 2 or size < _THREADED_SIZE:
        yield from map(work, todo)
        return
    pool, jobs = _pool(threads, os.getpid()), deque[_Job]()
    try:
        for item in todo:
            jobs.append(_Job(pool, partial(work, item)))
            if len(jobs) == most:
                yield _first_result(jobs)
        while jobs:
            yield _first_result(jobs)
    except BaseException as error:
        running = [job.future for job in jobs if not job.future.cancel()]
        # The garbage collector may close an abandoned map on the very thread that is running one of its jobs.
        if not isinstance(error, GeneratorExit):
            wait(running)
        raise


def together(*calls: Callable[[], Any], memory: int) -> list[Any]:
    """The results of unlike calls, made on all cores."""
    return list(thread_map(operator.call, calls, memory=memory))


def pieces(start: int, stop: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover start to stop."""
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]
