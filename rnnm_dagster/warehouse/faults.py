"""What can go wrong in a refresh, and how it is put in words that are safe to store."""

import errno
import os
import shutil
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rnnm_dagster.errors import InputError, RnnmError
from rnnm_dagster.messages import HIDDEN

# DuckDB, Arrow and SQLite pass on the system's words, not its error number.
_NO_ROOM = ("No space left on device", "Disk quota exceeded", "File too large", "database or disk is full")
_HOW_TO_SEE = " `rnnm validate` shows what is hidden."


class RefreshError(RnnmError):
    """The refresh cannot go on, through no fault of any one campaign."""


class DamagedFileError(RnnmError):
    """A stored customer-level file cannot be read back."""


class UncleanRefreshError(RnnmError):
    """The results are published, but something in them failed."""


def explain(error: Exception) -> str:
    """Only our own messages are passed on: a library's might quote a customer's row or a password."""
    if isinstance(error, RnnmError):
        # A reason may come through here twice, as when it is a worker's or that of all the logs' campaigns.
        text = str(error)
        return text + _HOW_TO_SEE if HIDDEN in text and _HOW_TO_SEE not in text else text
    if isinstance(error, MemoryError):
        return (
            "There was not enough memory. Close other programs, or use fewer covariates or a larger machine."
        )
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if "rnnm_dagster" in Path(frame.filename).parts]
    shown = [frame for frame in frames if frame in ours[-3:] or frame in frames[-2:]]
    places = ", ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in shown)
    if isinstance(error, OSError) and error.errno:
        places = f"{os.strerror(error.errno)}; {places}"
    advice = "Run `rnnm validate`; if it finds nothing, report this as a bug."
    return f"Unexpected {type(error).__name__} ({places}). {advice}"


def is_disk_full(error: BaseException | None) -> bool:
    """Whether this error, or one that led to it, is a write that found no room."""
    while error is not None and not isinstance(error, InputError):
        if getattr(error, "errno", None) == errno.ENOSPC or any(words in str(error) for words in _NO_ROOM):
            return True
        error = error.__cause__ or error.__context__
    return False


@contextmanager
def explaining_full_disk(folder: Path) -> Iterator[None]:
    """Turn any library's way of reporting a full disk into one message."""
    try:
        yield
    except Exception as error:
        # SQLite says only "disk I/O error" when it has no room even to open a database.
        if not (is_disk_full(error) or ("disk I/O error" in str(error) and _is_nearly_full(folder))):
            raise
        raise RefreshError(
            f"{folder}: the disk is full. The published results are those of the last complete refresh. "
            "Free some space and refresh again: finished work is kept."
        ) from error


def _is_nearly_full(folder: Path) -> bool:
    return shutil.disk_usage(folder).free < 1 << 20
