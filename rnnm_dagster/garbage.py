"""Python's garbage collector, in the processes that are ours to configure."""

import atexit
import gc


def collect_less_often() -> None:
    """Dagster and PyMC load a million objects, and by default Python keeps searching them all for cycles."""
    gc.set_threshold(20_000)
    # Else the interpreter's last act is one more such search.
    atexit.register(gc.freeze)
