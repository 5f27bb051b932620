"""The files that campaigns.yaml points to. Nothing here reads one."""

import glob
from pathlib import Path

from rnnm_dagster.home import Home
from rnnm_dagster.inputs.config import Config
from rnnm_dagster.inputs.files import stem_of, suffix_of
from rnnm_dagster.inputs.wording import fold

# Exports and downloads in progress, and editors' backups.
_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", "~")


def _portable(written: str) -> Path:
    return Path(written.replace("\\", "/")).expanduser()


def path_of(home: Home, written: str) -> Path:
    return home.root / _portable(written)


def label_of(home: Home, path: Path) -> str:
    return (path.relative_to(home.root) if path.is_relative_to(home.root) else path).as_posix()


def named_files(home: Home, config: Config) -> list[Path]:
    return [path_of(home, entry.file) for entry in config.campaigns if entry.file]


def matching_files(home: Home, pattern: str) -> list[Path]:
    # Unlike Path.glob, this takes absolute patterns and skips hidden files.
    names = glob.glob(str(_portable(pattern)), root_dir=home.root, recursive=True)  # noqa: PTH207
    return [
        path
        for path in (home.root / name for name in sorted(names))
        if not (path.is_dir() or path.name.startswith("~$") or path.name.endswith(_UNFINISHED))
        and path != home.config
        and not path.is_relative_to(home.output)
    ]


def lift_test_files(home: Home, config: Config) -> list[Path]:
    if config.lift_tests.file:
        return [path_of(home, config.lift_tests.file)]
    return sorted(
        path for path in home.root.glob("*") if suffix_of(path) and fold(stem_of(path)) == "lift_tests"
    )
