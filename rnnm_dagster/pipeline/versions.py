"""Hashes of data, settings and code, which decide what a refresh has to do again."""

import hashlib
import json
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from rnnm_dagster.inputs.parts import part_files

_PACKAGE = Path(__file__).parent.parent

# The source behind each part. A change to the report redoes the report, and no matching.
_SOURCES = {
    "reading": ("inputs/**/*.py", "customers.py", "warehouse/codec.py", "pipeline/stages/ingestion.py"),
    "matching": ("matching/**/*.py", "checks.py", "pipeline/stages/matching.py"),
    "calibration": (
        "calibration/**/*.py",
        "checks.py",
        "pipeline/stages/*.py",
        "pipeline/portfolio.py",
        "pipeline/audience.py",
    ),
    "publication": (
        "report/**/*.*",
        "plots/**/*.py",
        "warehouse/**/*.py",
        "pipeline/stages/publication.py",
        "pipeline/metadata.py",
    ),
}


def digest(*values: Any) -> str:
    """A short hash of JSON values."""
    text = json.dumps(values, sort_keys=True, default=str)
    return hashlib.blake2b(text.encode(), digest_size=10).hexdigest()


def file_state(path: Path) -> str | None:
    """Changes whenever a file or a folder's part is written, even by a copy that keeps its old times."""
    try:
        stats = {file: file.stat() for file in (path, *part_files(path))}
    except OSError:
        return None
    return digest([(file, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for file, s in stats.items()])


@cache
def code_version(part: str) -> str:
    found = {path for pattern in _SOURCES[part] for path in _PACKAGE.glob(pattern)}
    code = hashlib.blake2b(digest_size=6)
    for path in sorted(path for path in found if "__pycache__" not in path.parts):
        code.update(path.read_bytes())
    return code.hexdigest()


def numbers_version() -> str:
    """Identifies all the code that a published number passes through."""
    parts = [code_version(part) for part in ("reading", "matching", "calibration")]
    return f"{version('rnnm-dagster')}+{digest(parts)[:12]}"
