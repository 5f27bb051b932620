"""The files that campaigns.yaml points to. Nothing here reads one."""

import glob
import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from rnnm_dagster.config.schema import Config
from rnnm_dagster.errors import InputError
from rnnm_dagster.home import Home
from rnnm_dagster.inputs.sources.files import stem_of, suffix_of
from rnnm_dagster.inputs.sources.parts import UNFINISHED, is_marked_whole, named_as_parts, part_files
from rnnm_dagster.messages import fold, legible


def _portable(written: str) -> Path:
    return Path(written.replace("\\", "/")).expanduser()


def path_of(home: Home, written: str) -> Path:
    return home.root / _portable(written)


def label_of(home: Home, path: Path) -> str:
    return legible((path.relative_to(home.root) if path.is_relative_to(home.root) else path).as_posix())


def named_files(home: Home, config: Config) -> list[Path]:
    logs = config.logs.sources.values() if config.logs else ()
    files = [*(entry.file for entry in config.campaigns), *(log.file for log in logs)]
    return [path_of(home, file) for file in files if file]


def matching_files(home: Home, pattern: str) -> list[Path]:
    """The sources that a pattern finds. A folder of parts is one, whether it matches or its parts do."""
    # Unlike Path.glob, this takes absolute patterns and skips hidden files.
    names = glob.glob(str(_portable(pattern)), root_dir=home.root, recursive=True)  # noqa: PTH207
    matched = [
        path
        for path in (home.root / name for name in sorted(names))
        if not (path.name.startswith("~$") or path.name.endswith(UNFINISHED))
        and not {"_temporary", "_SUCCESS"} & set(path.parts)
        and (not path.is_dir() or os.access(path, os.R_OK | os.X_OK))
        and path != home.config
        and not path.is_relative_to(home.output)
    ]
    try:
        return _sources(home, pattern, matched)
    except OSError as error:
        raise InputError(f"A folder in {pattern} cannot be listed: {error.strerror}. Check it.") from None


def _sources(home: Home, pattern: str, matched: list[Path]) -> list[Path]:
    is_export = cache(_is_export)
    sources: dict[Path, set[Path]] = {}
    for path in matched:
        # Its outermost export, among the folders that it is in.
        around = [folder for folder in _enclosing(path) if folder != home.root and is_export(folder)]
        if around:
            sources.setdefault(around[-1], set()).update(part_files(path))
        elif not path.is_dir() or is_export(path) or _is_marked(path, matched):
            sources[path] = set(part_files(path))
    for source, found in sources.items():
        if any(part not in found and suffix_of(part) for part in part_files(source)):
            raise InputError(
                f"{pattern} matches only some parts of {label_of(home, source)}. Name the folder with `file`."
            )
    return list(sources)


def _enclosing(path: Path) -> Iterator[Path]:
    """The folders that it may be a piece of, from the nearest. campaign=spring is a table of its own."""
    while "=" not in path.name or "campaign" not in fold(path.name.partition("=")[0]):
        if path.is_dir() and "=" not in path.name and not path.name.startswith("_"):
            return
        path = path.parent
        yield path


def _is_export(folder: Path) -> bool:
    """Whether its files are parts of one table, as against a campaign each."""
    inside = [path for path in folder.iterdir() if path.is_dir() and not path.name.startswith(("_", "."))]
    if any("=" not in path.name or not any(_enclosing(path)) for path in inside):
        return False
    if suffix_of(folder) or (folder / "_temporary").exists():
        return True
    parts = part_files(folder)
    numbered_alike = len({re.sub(r"\d+", "", part.name) for part in parts}) == 1
    return named_as_parts(parts) or (is_marked_whole(folder) and numbered_alike)


def _is_marked(folder: Path, matched: list[Path]) -> bool:
    """_SUCCESS makes a folder one table, unless the pattern picks out what is in it too."""
    return is_marked_whole(folder) and not any(path.parent == folder for path in matched)


def lift_test_files(home: Home, config: Config) -> list[Path]:
    if config.lift_tests.file:
        return [path_of(home, config.lift_tests.file)]
    return sorted(
        path for path in home.root.glob("*") if suffix_of(path) and fold(stem_of(path)) == "lift_tests"
    )
