"""What the accuracy studies share: many seeds on all cores, and Markdown tables."""

import multiprocessing
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

import pandas as pd


@contextmanager
def workers() -> Iterator[Callable]:
    """A `map` over one single-threaded process for each core, which suits many small problems."""
    os.environ.update(dict.fromkeys(["NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"))
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        yield lambda work, items: list(pool.map(work, items))


def print_row(cells: Iterable[object], header: bool = False) -> None:
    texts = [f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells]
    print("| " + " | ".join(texts) + " |" + ("\n" + "| --- " * len(texts) + "|") * header, flush=True)


def print_table(table: pd.DataFrame) -> None:
    print_row(table.columns, header=True)
    for row in table.itertuples(index=False):
        print_row(row)
    print()
