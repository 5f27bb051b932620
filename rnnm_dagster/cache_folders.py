"""Somewhere for the libraries to keep compiled code when the user has no home folder to write in."""

import os
import stat
import tempfile
from pathlib import Path


def redirect_unwritable_caches() -> None:
    """Call before Numba, PyTensor, ArviZ or matplotlib is imported. Child processes inherit the result."""
    if os.name != "posix":
        return
    home = os.path.expanduser("~")  # noqa: PTH111  (Path.home raises for a user who is not in /etc/passwd)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or f"{home}/.cache")
    if not _can_write(cache):
        try:
            cache = _private_folder()
        except OSError:  # No temporary folder either. A command that compiles nothing still works.
            return
        os.environ["XDG_CACHE_HOME"] = str(cache)
    if not _can_write(Path(home, ".config", "matplotlib")):
        os.environ.setdefault("MPLCONFIGDIR", str(cache / "matplotlib"))
    flags = os.environ.get("PYTENSOR_FLAGS", "")
    if not _can_write(Path(home, ".pytensor")) and "compiledir=" not in flags:
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={cache / 'pytensor'},{flags}"


def _can_write(folder: Path) -> bool:
    nearest = next((path for path in (folder, *folder.parents) if os.access(path, os.F_OK)), folder)
    return folder.is_absolute() and nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def _private_folder() -> Path:
    """The same on every run, unless someone else could have put code in it."""
    folder = Path(tempfile.gettempdir(), f"rnnm-dagster-{os.getuid()}")
    try:
        folder.mkdir(mode=0o700)
    except FileExistsError:
        found = folder.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o022:
            return Path(tempfile.mkdtemp(prefix="rnnm-dagster-"))
    return folder
