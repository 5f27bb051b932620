"""Work on all cores whose result does not depend on how many there are.

Kernels release the GIL, work is cut into pieces of a fixed size, and pieces are combined in order. BLAS is
held to one thread, since its own splitting changes the rounding.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numba
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before the controller looks for libraries)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Numba's stubs do not describe how its functions are called from each other.
kernel: Callable[[Callable], Any] = numba.njit(cache=True, nogil=True, error_model="numpy")
inlined: Callable[[Callable], Any] = numba.njit(inline="always")

_state = threading.local()
_controller = cache(ThreadpoolController)


@contextmanager
def steady_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Also a decorator."""
    with _controller().limit(limits=1, user_api="blas"):
        yield


@contextmanager
def in_place(small: bool) -> Iterator[None]:
    """Keep `small` work on this thread: it is mostly Python, and threads would only fight for the GIL."""
    before = getattr(_state, "in_place", False)
    _state.in_place = before or small
    try:
        yield
    finally:
        _state.in_place = before


def thread_count() -> int:
    """All cores, or `NUMBA_NUM_THREADS`."""
    return int(vars(numba.config)["NUMBA_NUM_THREADS"])


def thread_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on all cores: in order, and only a few results ahead of its reader. Nested calls run in place."""
    todo = list(items)
    threads = min(thread_count(), len(todo))
    if threads < 2 or getattr(_state, "in_place", False):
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
