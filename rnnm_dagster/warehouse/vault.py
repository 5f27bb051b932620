"""Customer-level data: a folder of files beside the warehouse, each named after the hash of what made it.

They are not rows in DuckDB, because it writes large values twice (log, then checkpoint) and leaves deleted
ones in its file until their blocks are reused. A file is written once, and deleting it is the end of it.
"""

import os
from collections.abc import Collection
from typing import Any

import pyarrow as pa

from rnnm_dagster.home import Home
from rnnm_dagster.warehouse import codec
from rnnm_dagster.warehouse.faults import DamagedFileError

# Enough to hand a mid-sized campaign from one asset to the next without reading it back.
_MEMORY_BYTES = 128 << 20


class Vault:
    """Values by name. A name is a hash, with an optional suffix after a dot."""

    def __init__(self, home: Home) -> None:
        self.folder = home.output / "customers"
        self.folder.mkdir(mode=0o700, exist_ok=True)
        self._recent: dict[str, tuple[Any, int]] = {}

    def put(self, name: str, value: Any) -> None:
        """Store a value whole or not at all."""
        draft = self.folder / "draft"
        try:
            size = codec.dump(value, draft)
            draft.replace(self.folder / name)
        finally:
            draft.unlink(missing_ok=True)
        self._remember(name, value, size)

    def get(self, name: str) -> Any:
        return self.get_sized(name)[0]

    def get_sized(self, name: str) -> tuple[Any, int]:
        """The value, and the bytes that it takes in memory."""
        try:
            value, size = self._recent.get(name) or codec.load(self.folder / name)
        except (OSError, ValueError, pa.ArrowInvalid) as error:
            (self.folder / name).unlink(missing_ok=True)
            raise DamagedFileError(
                f"{self.folder / name} is missing or damaged. Refresh again, and it will be rebuilt."
            ) from error
        self._remember(name, value, size)
        return value, size

    def names(self) -> set[str]:
        return set(os.listdir(self.folder))  # noqa: PTH208 - a Path for each of 25,000 files is slow

    def keep_only(self, hashes: Collection[str]) -> None:
        for name in self.names():
            if name.partition(".")[0] not in hashes:
                (self.folder / name).unlink()
                self._recent.pop(name, None)

    def _remember(self, name: str, value: Any, size: int) -> None:
        self._recent.pop(name, None)
        if size > _MEMORY_BYTES:
            return
        self._recent[name] = value, size
        held = sum(size for _, size in self._recent.values())
        while held > _MEMORY_BYTES or len(self._recent) > 256:
            held -= self._recent.pop(next(iter(self._recent)))[1]
