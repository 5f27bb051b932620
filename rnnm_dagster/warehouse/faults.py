"""Faults that stop a whole refresh, as against those of one campaign."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rnnm_dagster.errors import InputError, RnnmError

# DuckDB, Arrow and SQLite pass on the system's words, not its error number.
_NO_ROOM = ("No space left on device", "Disk quota exceeded", "File too large", "database or disk is full")


class RefreshError(RnnmError):
    """The refresh cannot go on, through no fault of any one campaign."""


class DamagedFileError(RnnmError):
    """A stored customer-level file cannot be read back."""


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
