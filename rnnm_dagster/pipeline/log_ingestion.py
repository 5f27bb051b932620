"""Reading the logs into the cache, and building the campaigns in them that changed.

A home with no logs imports none of that.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from rnnm_dagster.config.schema import Config, load_config
from rnnm_dagster.pipeline.progress import Progress
from rnnm_dagster.pipeline.step import Job, Step
from rnnm_dagster.pipeline.workers import Call, succeeded
from rnnm_dagster.warehouse.cache import KEPT, PORTFOLIO, AssetState, digest
from rnnm_dagster.warehouse.faults import RefreshError, explain
from rnnm_dagster.warehouse.tables.logs import LOG_CAMPAIGNS, LOGS

if TYPE_CHECKING:
    from rnnm_dagster.pipeline.log_tasks import StoredLogs

# The keys of a campaign that its customers depend on.
_BUILT_FROM = {"outcomes", "exact", "segments", "window_days", "same_day"}


def read(step: Step) -> None:
    """After an error the last good reading stays, and the facts have the problem."""
    config, earlier = load_config(step.home), step.previous
    if not (logs := config.logs):
        return
    from rnnm_dagster.logs.index import refuse_losses
    from rnnm_dagster.logs.parts import store_logs
    from rnnm_dagster.pipeline import log_tasks

    step.settings, submit = config.settings, partial(_submit, step)

    def progress(log: str, done: int, total: int) -> None:
        step.warehouse.tell(Progress(step.asset.name, log, done, total))

    files, step.facts["settings"] = step.cache.files, _settings(config)
    before = dict(step.cache.store.read(LOGS)[["log", "rows"]].to_numpy())
    try:
        parts, stamps = store_logs(
            step.home, logs, step.key_for(), earlier.facts.get("stamps", {}), files, progress, submit
        )
        key = step.key_for(parts, logs.model_dump())
        if key not in step.cache.entries or key not in files.names():
            summary = submit(partial(log_tasks.index, key, logs, dict(parts)))()
            refuse_losses(before, summary, logs.accept)
            step.put(key, summary)
            step.recomputed = []
    except RefreshError:
        raise
    except Exception as error:
        step.keys = dict(earlier.keys)
        step.facts = {**earlier.facts, **step.facts, "problem": explain(error)}
        step.log.error("The logs cannot be read: %s", step.facts["problem"])
        return
    step.keys[PORTFOLIO] = key
    step.facts |= {"stamps": stamps, KEPT: [part for own in parts.values() for part in own]}


def build(step: Step, logs: AssetState) -> None:
    config = load_config(step.home)
    require_current(config, logs)
    if not config.logs:
        return
    step.settings = config.settings
    step.facts = {"settings": _settings(config), KEPT: step.previous.facts.get(KEPT, [])}
    # As with the campaigns, the last good comparison stays if the logs fail.
    step.facts["control_group"] = step.previous.facts.get("control_group", {})
    try:
        if problem := logs.facts.get("problem"):
            step.facts["logged"] = {"problem": problem}
        else:
            _build_all(step, config, logs.keys[PORTFOLIO])
    except RefreshError:
        raise
    except Exception as error:
        step.keys, step.facts["logged"] = {}, {"problem": explain(error)}


def require_current(config: Config, state: AssetState) -> None:
    if state.facts.get("settings") != _settings(config):
        raise RefreshError("campaigns.yaml has changed since the logs were read. Refresh everything.")


def _settings(config: Config) -> str | None:
    return (
        digest(config.model_dump(include={"logs", "defaults", "campaigns", "retired"}))
        if config.logs
        else None
    )


def _submit(step: Step, call: Call) -> Callable[[], Any]:
    """Work for all campaigns goes to the cluster, if there is one. Waiting for it raises its error."""
    if not step.settings.dask_address:
        return partial(call, step.cache.files)
    wait = step.workers.submit(call)
    return lambda: succeeded(wait())


def _build_all(step: Step, config: Config, index_key: str) -> None:
    from rnnm_dagster.logs.reading import definitions

    assert config.logs is not None
    files, earlier, names = step.cache.files, step.previous, step.cache.files.names()
    index = files.get(index_key)
    wanted = definitions(config, index)
    keys = {name: one.model_dump(include=_BUILT_FROM) for name, one in wanted.items()}
    whole = step.key_for(index_key, keys)
    step.facts |= {"logged": {"campaigns": index.campaigns}, "whole": whole}
    unchanged = earlier.facts.get("whole") == whole and earlier.keys.keys() == wanted.keys()
    if unchanged and names.issuperset(earlier.facts[KEPT]):
        step.keys = dict(earlier.keys)
        return
    step.warehouse.tell(Progress(step.asset.name))
    from rnnm_dagster.pipeline.log_tasks import StoredLogs, unload

    try:
        _build_changed(step, StoredLogs(whole, config.logs, index_key, wanted), keys)
    finally:
        unload(files.folder)
    if step.settings.dask_address:
        step.workers.everywhere(partial(unload, files.folder))


def _build_changed(step: Step, logs: "StoredLogs", keys: dict[str, Any]) -> None:
    from rnnm_dagster.pipeline import log_tasks

    names, here = step.cache.files.names(), not step.settings.dask_address
    reaches = _submit(step, partial(log_tasks.reaches, logs))
    control_group = _submit(step, partial(log_tasks.control_group, logs))
    stored = step.cache.store.rows("SELECT cache_key, data_hash, follow_up_hash FROM cache.log_campaigns")
    hashes = {key: list(filter(None, own)) for key, *own in stored}
    jobs, settings = [], logs.logs.model_dump()
    for name, reach in reaches().items():
        key = step.keys[name] = step.key_for(name, keys[name], settings, reach)
        if key not in hashes or not names.issuperset(hashes[key]):
            jobs.append(Job(name, partial(log_tasks.build, step.key_for(), logs, name), here))
    for job, (row, rows) in step.run(jobs):
        if rows and row["data_hash"] not in step.cache.entries:
            step.put(row["data_hash"], rows, job.campaign)
        step.put(
            step.keys[job.campaign], pd.DataFrame([row]).reindex(columns=LOG_CAMPAIGNS.names), job.campaign
        )
        hashes[step.keys[job.campaign]] = [row[column] for column in log_tasks.STORED if column in row]
    step.facts[KEPT] = [one for key in step.keys.values() for one in hashes[key]]
    step.facts["control_group"] = control_group()
