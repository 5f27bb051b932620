"""The cache's customer-level results: a folder of files beside the warehouse, each named by its cache key.

They are not rows in DuckDB, because it writes large values twice (log, then checkpoint) and leaves deleted
ones in its file until their blocks are reused. A file is written once, and deleting it is the end of it.
"""

import os
import threading
import uuid
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from rnnm_dagster.warehouse import archive
from rnnm_dagster.warehouse.faults import DamagedFileError

# In bytes on disk: enough to hand mid-sized campaigns from one asset to the next without reading them back.
_KEPT_BYTES = 128 << 20
_KEPT_VALUES = 1024


class ArtifactStore:
    """Values by name. A name is a cache key, with an optional suffix after a dot."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._recent: dict[str, tuple[Any, int]] = {}
        self._held = 0
        self._lock = threading.Lock()

    def __contains__(self, name: str) -> bool:
        return (self.folder / name).exists()

    def put(self, name: str, value: Any) -> None:
        """Store a value whole or not at all."""
        draft = self.folder / f"draft.{uuid.uuid4().hex}"
        try:
            archive.dump(value, draft)
            draft.replace(self.folder / name)
        finally:
            draft.unlink(missing_ok=True)
        self._remember(name, value)

    def get(self, name: str) -> Any:
        """A damaged file is deleted, so that the asset which made it makes it again."""
        if recent := self._recent.get(name):
            return recent[0]
        try:
            value = archive.load(self.folder / name)
        except MemoryError:
            raise
        except Exception as error:
            (self.folder / name).unlink(missing_ok=True)
            raise DamagedFileError(
                f"{self.folder / name} is missing or damaged. Refresh again, and it will be rebuilt."
            ) from error
        self._remember(name, value)
        return value

    def discard_damaged(self, names: Iterable[str]) -> None:
        for name in self.names().intersection(names):
            if not archive.is_whole(self.folder / name):
                (self.folder / name).unlink()

    def names(self) -> set[str]:
        return set(os.listdir(self.folder))  # noqa: PTH208 - a Path for each of 25,000 files is slow

    def size(self, name: str) -> int | None:
        """In bytes, if the file is there."""
        return (self.folder / name).stat().st_size if name in self else None

    def keep_only(self, keys: Collection[str]) -> None:
        for name in self.names():
            if name.partition(".")[0] not in keys:
                (self.folder / name).unlink()

    def _remember(self, name: str, value: Any) -> None:
        size = (self.folder / name).stat().st_size
        with self._lock:
            if size > _KEPT_BYTES / 2 or name in self._recent:
                return
            self._recent[name] = value, size
            self._held += size
            while self._held > _KEPT_BYTES or len(self._recent) > _KEPT_VALUES:
                self._held -= self._recent.pop(next(iter(self._recent)))[1]
