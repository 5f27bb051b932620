"""The Dagster instance of a home: run history for the UI, which needs no setting up by hand."""

import os
import re
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import dagster as dg
from filelock import FileLock

from rnnm_dagster.home import Home
from rnnm_dagster.pipeline.partitions import PARTITIONS
from rnnm_dagster.warehouse.cache import digest

KEPT_RUNS = 30
_RUNS = Path("history", "runs")

_SETTINGS = """\
# Written once by rnnm-dagster, and yours to edit.
telemetry: {enabled: false}
nux: {enabled: false}
# Refreshes take turns on a lock of their own, so a killed run holds no place in a queue.
concurrency: {runs: {max_concurrent_runs: -1}}
run_monitoring: {enabled: true, start_timeout_seconds: 600, max_runtime_seconds: 172800}
freshness: {enabled: true}
retention:
  schedule: {purge_after_days: 90}
  sensor: {purge_after_days: 7}
# Everything worth reading is in a run's events, and capturing output costs two processes a run.
compute_logs: {module: dagster._core.storage.noop_compute_log_manager, class: NoOpComputeLogManager}
"""


def instance_folder(home: Home) -> Path:
    return home.output / "dagster"


def _plainly_named(folder: Path) -> Path:
    """Dagster puts its folder in URLs and glob patterns unescaped, so an odd path is reached by a link."""
    if not re.search(r"[?%#*\[]", str(folder)):
        return folder
    links = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rnnm-dagster"
    links.mkdir(parents=True, exist_ok=True)
    link = links / digest(folder.absolute())
    with suppress(FileExistsError):
        link.symlink_to(folder.absolute(), target_is_directory=True)
    return link


def prepare_instance(home: Home) -> Path:
    """The folder to use as DAGSTER_HOME, created if need be."""
    home.output.mkdir(parents=True, exist_ok=True)
    folder = _plainly_named(home.output) / instance_folder(home).name
    if folder.exists():
        return folder
    with FileLock(home.output / "dagster.lock"):
        if not folder.exists():
            # Dagster cannot open databases whose creation was cut short, so they are made to one side.
            draft = folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            (draft / "dagster.yaml").write_text(_SETTINGS, encoding="utf-8")
            with dg.DagsterInstance.from_config(str(draft)) as instance:
                instance.get_runs_count()
            draft.rename(folder)
    return folder


@contextmanager
def open_instance(home: Home) -> Iterator[dg.DagsterInstance]:
    """The instance, for a run in this process."""
    folder = prepare_instance(home)
    with dg.DagsterInstance.from_config(str(folder)) as instance, ExitStack() as held:
        # Dagster connects anew for each query, and SQLite folds in and deletes its log whenever the last
        # connection closes. The run's own file is left to do that, since the UI watches it for new events.
        with suppress(sqlite3.Error):  # dagster.yaml may name another storage.
            index = sqlite3.connect(f"{(folder / _RUNS / 'index.db').absolute().as_uri()}?mode=rw", uri=True)
            held.enter_context(closing(index)).execute("PRAGMA schema_version").fetchall()
        yield instance


def close_killed_runs(instance: dg.DagsterInstance, run_ids: Iterable[str]) -> None:
    """Mark as failed the runs that would otherwise show as running until their time limit."""
    for run_id in run_ids:
        run = instance.get_run_by_id(run_id)
        if run and not run.is_finished:
            instance.report_run_failed(run, "The run's process was killed. A later refresh took up its work.")


def forget_old_runs(instance: dg.DagsterInstance, home: Home) -> None:
    """Keep the home's own instance from growing for ever. Anybody else's instance is left alone."""
    folder = instance_folder(home)
    if instance.is_ephemeral or Path(instance.root_directory).resolve() != folder.resolve():
        return
    if not (old := [run.run_id for run in instance.get_runs()[KEPT_RUNS:] if run.is_finished]):
        return
    for run_id in set(old) - _current_runs(instance):
        instance.delete_run(run_id)
        # Dagster leaves the run's emptied file behind.
        for path in (folder / _RUNS).glob(f"{run_id}.db*"):
            path.unlink()


def _current_runs(instance: dg.DagsterInstance) -> set[str]:
    """Those that made what an asset or a partition now shows. Their events go when they do."""
    latest = instance.get_latest_materialization_events(instance.get_asset_keys())
    runs = {event.run_id for event in latest.values() if event}
    for key, event in latest.items():
        if not (event and event.asset_materialization and event.asset_materialization.partition):
            continue
        made: dict[str | None, str] = {}
        page = instance.fetch_materializations(key, limit=len(PARTITIONS))
        while page.records:
            made = {record.partition_key: record.run_id for record in reversed(page.records)} | made
            if len(made) >= len(PARTITIONS):
                break
            page = instance.fetch_materializations(key, limit=len(PARTITIONS), cursor=page.cursor)
        runs |= set(made.values())
    return runs
