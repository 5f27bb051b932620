"""Which files make up a source: one, or the parts in a folder that Spark or a warehouse exported."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from rnnm_dagster.errors import InputError
from rnnm_dagster.messages import Cell, legible

# Exports and downloads in progress, and editors' backups.
UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", ".inprogress", "._COPYING_", "~")
_NOT_DATA = re.compile(r"[._][^=]*|\..*|~\$.*|.*(\.crc|\.md|manifest(\.\w+)?|\$folder\$|~)|thumbs\.db", re.I)
_PART_NAME = re.compile(
    r"part[-_.]?([mr]-)?\d+\b.*"  # Spark, Dask, Arrow
    r"|data(_\d{1,3})+\..*"  # DuckDB, Snowflake
    r"|.*\d{4}_part_\d+.*"  # Redshift
    r"|.*0{6}\d{6}(\..*)?"  # BigQuery
    r"|\d{6}_\d+(\..*)?|\d{8}_\d{6}_\d{5}_.*|0{8}\..*"  # Hive, Athena, Polars
    r"|[0-9a-f]{32}(-\d+)?\..*"  # pandas
)


def part_files(source: Path) -> list[Path]:
    """The files that hold a source's rows, in order: the file itself, or a folder's parts at any depth.

    Markers, checksums and hidden files are left out. A file in an unknown format is not, so that it is
    refused and its rows are not lost. Nothing is opened.
    """
    return list(_walk(source)) if source.is_dir() else [source]


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if not _NOT_DATA.fullmatch(path.name):
            yield from part_files(path)


def is_marked_whole(folder: Path) -> bool:
    return (folder / "_SUCCESS").exists()


def finished_parts(source: Path, label: str) -> list[Path]:
    """`part_files`, but a folder is refused unless its parts are the whole table and nothing more."""
    parts = part_files(source)
    if not source.is_dir():
        return parts
    if any((source / log).exists() for log in ("_delta_log", ".hoodie")):
        raise InputError(
            f"{label} is a Delta or Hudi table, whose files also hold deleted rows. Export it as Parquet."
        )
    running = (source / "_temporary").exists() and not is_marked_whole(source)
    if running or any(part.name.endswith(UNFINISHED) for part in parts):
        raise InputError(f"{label} is half written. Try again when its export is done, or export it again.")
    if not parts:
        raise InputError(f"{label} is a folder with no data files in it. Check the export.")
    return parts


def named_as_parts(parts: list[Path]) -> bool:
    """Whether a program numbered these files, as against a person naming each after a campaign."""
    names = [part.name for part in parts]
    # data_1.csv and data_2.csv could be two campaigns, but a program starts at zero.
    counted_from_zero = any(not re.match(r"data_[1-9]|part[-_.]?[1-9]", name) for name in names)
    return counted_from_zero and all(map(_PART_NAME.fullmatch, names))


def partition_values(folder: Path, part: Path) -> dict[str, str]:
    """The columns that Hive-style key=value subfolders stand for."""
    pairs = (legible(name).partition("=") for name in part.relative_to(folder).parts[:-1])
    return {
        unquote(key): "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, equals, value in pairs
        if equals
    }


def part_label(folder: Path, part: Path) -> str:
    """Its path in the folder, for messages. The value in a key=value name is one of its rows' cells."""
    name = legible(part.relative_to(folder).as_posix())
    return re.sub(r"(?<==)[^/]+(?=/)", lambda found: str(Cell(found[0])), name)
