"""Running a home's job in this process, for `rnnm refresh` and for `refresh()`."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial

from rnnm_dagster.config.schema import load_config
from rnnm_dagster.home import Home
from rnnm_dagster.pipeline.progress import Listener, Progress, RefreshResult

# Numba is slow to import, so it is left alone until one of these has work to do.
_WITH_KERNELS = {
    *("log_campaigns", "encoded_covariates", "matching_scores", "projection_att", "median_att"),
    *("segment_estimates", "lift_curve", "experiments", "error_sketches", "bias_posterior"),
}


def run_refresh(home: Home, progress: Listener | None, say: Callable[[str], object]) -> RefreshResult:
    """`say` is told if kernels have to be compiled."""
    from rnnm_dagster.pipeline import launch

    listening = False

    def listen(event: Progress) -> None:
        nonlocal listening
        if event.stage in _WITH_KERNELS and not listening:
            from rnnm_dagster.compiling import announcing_compilation

            held.enter_context(announcing_compilation(say))
            listening = True
        if progress:
            progress(event)

    with ExitStack() as held:
        return launch.refresh(home, progress=listen)


def run_refresh_aside(home: Home, progress: Listener | None) -> RefreshResult:
    """On a thread of its own, where Dagster can take over neither the caller's signals nor its event loop.

    An interrupt stops the run at its next piece of work, and is raised once the warehouse is free.
    """
    # Before Dagster loads or makes a folder, so that a mistyped home or key costs nothing.
    load_config(home)
    stopping = threading.Event()

    def listen(event: Progress) -> None:
        if stopping.is_set():
            raise KeyboardInterrupt
        if progress:
            progress(event)

    with ThreadPoolExecutor(1) as pool:
        try:
            run = pool.submit(run_refresh, home, listen, partial(print, file=sys.stderr))
            # Once Polars has installed its signal handler, an interrupt does not end an unlimited wait.
            while not run.done():
                wait([run], timeout=0.1)
            return run.result()
        finally:
            stopping.set()


def complaints(outcome: RefreshResult) -> list[str]:
    """All that went wrong, a line for each cause."""
    return [*outcome.failures("{} failed: {}"), *filter(None, [*outcome.problems, outcome.error])]
