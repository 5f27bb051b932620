"""Telling the user why the first run is slow."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event

NOTICE = "Compiling the numerical kernels. This happens only once: later runs load them from disk."


class _FirstCompilation(event.Listener):
    """Numba raises the event only for a function that it did not find in its cache."""

    # Kernels compile on several threads, and over several calls. Whoever takes this speaks for the process.
    untold = threading.Lock()

    def __init__(self, say: Callable[[str], object]) -> None:
        self._say = say

    def on_start(self, compilation: event.Event) -> None:
        ours = compilation.data["dispatcher"].py_func.__module__.startswith(f"{__package__}.")
        if ours and self.untold.acquire(blocking=False):
            self._say(NOTICE)

    def on_end(self, compilation: event.Event) -> None:
        pass


def has_compiled() -> bool:
    """Whether the notice has been given, which makes this a first run."""
    return _FirstCompilation.untold.locked()


@contextmanager
def announcing_compilation(say: Callable[[str], object]) -> Iterator[None]:
    """In here, `say` is told if a kernel has to be compiled, at most once in a process."""
    with event.install_listener("numba:compile", _FirstCompilation(say)):
        yield
