"""Where things are in a home folder."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Home:
    """A folder with campaigns.yaml, the files that it names, and the warehouse."""

    root: Path

    @classmethod
    def find(cls, given: str | Path | None = None) -> "Home":
        """The folder given, else `RNNM_HOME`, else ./data."""
        return cls(Path(given or os.environ.get("RNNM_HOME") or "data").expanduser().resolve())

    @property
    def config(self) -> Path:
        return self.root / "campaigns.yaml"

    @property
    def output(self) -> Path:
        return self.root / "warehouse"

    @property
    def warehouse(self) -> Path:
        return self.output / "warehouse.duckdb"

    @property
    def customers(self) -> Path:
        return self.output / "customers"

    @property
    def results(self) -> Path:
        return self.output / "results.duckdb"

    @property
    def report(self) -> Path:
        return self.output / "report.html"
