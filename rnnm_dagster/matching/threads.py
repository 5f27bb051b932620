"""Work on all cores whose result does not depend on how many there are.

Kernels release the GIL, work is cut into pieces of a fixed size, and pieces are combined in order. BLAS is
held to one thread, since its own splitting changes the rounding.
"""

import hashlib
import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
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


def thread_map(
    work: Callable[[Item], Result], items: Iterable[Item], size: float = math.inf
) -> Iterator[Result]:
    """`map` on all cores: in order, and only a few results ahead of its reader. Nested calls run in place.

    `size` is about how many values the work goes through.
    """
    todo = list(items)
    threads = min(thread_count(), len(todo))
    if threads < 2 or size < _THREADED_SIZE or getattr(_state, "in_place", False):
        yield from map(work, todo)
        return
    pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_state, "in_place", True))
    try:
        running: deque[Future[Any]] = deque()
        for item in todo:
            running.append(pool.submit(work, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def pieces(start: int, stop: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover start to stop."""
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]
