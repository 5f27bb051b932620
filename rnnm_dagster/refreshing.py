"""Running a home's job in this process for `refresh()`, and saying what went wrong."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

from rnnm_dagster.config.schema import load_config
from rnnm_dagster.home import Home
from rnnm_dagster.pipeline.progress import Listener, Progress, RefreshResult


def run_refresh_aside(home: Home, progress: Listener | None) -> RefreshResult:
    """On a thread of its own, where Dagster can take over neither the caller's signals nor its event loop.

    An interrupt stops the run at its next piece of work, and is raised once the warehouse is free.
    """
    # Before Dagster loads or makes a folder, so that a mistyped home or key costs nothing.
    load_config(home)
    from rnnm_dagster.pipeline import launch

    stopping = threading.Event()

    def listen(event: Progress) -> None:
        if stopping.is_set():
            raise KeyboardInterrupt
        if progress:
            progress(event)

    with ThreadPoolExecutor(1) as pool:
        try:
            run = pool.submit(launch.refresh, home, progress=listen, say=partial(print, file=sys.stderr))
            # Once Polars has installed its signal handler, an interrupt does not end an unlimited wait.
            while not run.done():
                wait([run], timeout=0.1)
            return run.result()
        finally:
            stopping.set()


def complaints(outcome: RefreshResult) -> list[str]:
    """All that went wrong, a line for each cause."""
    return [*outcome.failures("{} failed: {}"), *filter(None, [*outcome.problems, outcome.error])]
