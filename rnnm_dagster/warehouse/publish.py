"""Publishing: results.duckdb changes from one complete refresh to the next in a single step."""

import re
import uuid
from pathlib import Path

from rnnm_dagster.home import Home
from rnnm_dagster.warehouse.format import prepare_log
from rnnm_dagster.warehouse.store import Store
from rnnm_dagster.warehouse.tables.catalogue import PUBLISHED

_FOLDER = "published"


def publish(store: Store, home: Home, refresh_id: int) -> Path:
    """Copy the published tables to a new file, and point results.duckdb at it."""
    folder = home.output / _FOLDER
    folder.mkdir(exist_ok=True)
    # A name is never used twice, so no reader's leftover log can be replayed onto newer results.
    target = folder / f"results-{refresh_id}-{uuid.uuid4().hex[:8]}.duckdb"
    previous = home.results.resolve()
    _prune(folder, keep=previous)
    _write(store, target)
    Path(f"{home.results}.wal").unlink(missing_ok=True)
    link = folder / "link"
    try:
        link.symlink_to(target.relative_to(home.output))
    except OSError:
        # Without symlinks the file itself moves into place, which is atomic too.
        link = target
    link.replace(home.results)
    return home.results.resolve()


def linked_refresh(home: Home) -> int | None:
    """The refresh that results.duckdb points at, where it is a link."""
    found = re.fullmatch(r"results-(\d+)-\w+\.duckdb", home.results.resolve().name)
    return int(found[1]) if found else None


def write_report(home: Home, html: str) -> None:
    draft = home.report.with_suffix(".draft")
    draft.write_text(html, encoding="utf-8")
    draft.replace(home.report)


def _write(store: Store, target: Path) -> None:
    prepare_log(target)
    path = _literal(str(target))
    # The oldest storage version, since dashboards still ship DuckDB 1.x.
    store.rows(f"ATTACH {path} AS outgoing (STORAGE_VERSION 'v1.0.0')")
    try:
        with store.transaction():
            store.rows(
                ";".join(
                    f"CREATE TABLE outgoing.{table.name} AS "
                    f"SELECT {table.selection} FROM {table.settled} ORDER BY {table.order};"
                    f"COMMENT ON TABLE outgoing.{table.name} IS {_literal(table.description)}"
                    for table in PUBLISHED
                )
            )
        # Detaching would checkpoint too, but would say nothing if the disk filled meanwhile.
        store.rows("CHECKPOINT outgoing")
    finally:
        store.rows("DETACH outgoing")


def _prune(folder: Path, keep: Path) -> None:
    """Remove all but the file in use. Readers that hold an older one open keep reading it."""
    for path in folder.iterdir():
        if path.name not in (keep.name, f"{keep.name}.wal"):
            try:
                path.unlink()
            except PermissionError:
                continue  # Windows keeps a file while a reader has it open; a later refresh removes it.


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
