"""Telling the user why the first run is slow."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event

NOTICE = "Compiling the numerical kernels that this needs. Later runs load them from disk."


class _FirstCompilation(event.Listener):
    """Numba raises the event only for a function that it did not find in its cache."""

    def __init__(self, say: Callable[[str], object]) -> None:
        # Kernels compile on several threads, and whichever takes the lock speaks for all.
        self._say, self._untold = say, threading.Lock()

    def on_start(self, compilation: event.Event) -> None:
        ours = compilation.data["dispatcher"].py_func.__module__.startswith(f"{__package__}.")
        if ours and self._untold.acquire(blocking=False):
            self._say(NOTICE)

    def on_end(self, compilation: event.Event) -> None:
        pass


@contextmanager
def announcing_compilation(say: Callable[[str], object]) -> Iterator[None]:
    """In here, `say` is told, once, if a kernel has to be compiled."""
    with event.install_listener("numba:compile", _FirstCompilation(say)):
        yield
