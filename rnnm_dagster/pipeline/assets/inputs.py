"""What was read."""

import pandas as pd

from rnnm_dagster.config.schema import load_config
from rnnm_dagster.inputs.admission import admit_lift_tests
from rnnm_dagster.pipeline import ingestion, log_ingestion, tasks
from rnnm_dagster.pipeline.asset import asset
from rnnm_dagster.pipeline.step import Step
from rnnm_dagster.warehouse.faults import explain


@asset(version=2, optional=True)
def logs(step: Step) -> None:
    log_ingestion.read(step)


@asset(deps=[logs], version=3, optional=True)
def log_campaigns(step: Step) -> None:
    log_ingestion.build(step, step.state(logs))


@asset(deps=[log_campaigns])
def raw_campaigns(step: Step) -> None:
    ingestion.ingest(step, step.state(log_campaigns), step.read(log_campaigns))


@asset(deps=[raw_campaigns])
def campaign_columns(step: Step) -> None:
    step.take_from(raw_campaigns)


@asset(deps=[raw_campaigns, log_campaigns])
def campaigns(step: Step) -> None:
    read = step.state(raw_campaigns)
    shared = dict(step.read(log_campaigns)[["campaign", "holdout_shared"]].to_numpy())
    for name, one in ingestion.listed(read.facts).items():
        if name in read.failures:
            continue
        row = one.row()
        if name in shared and not row["holdout_scope"]:
            row["holdout_scope"] = "global" if shared[name] else "campaign"
        key = step.keys[name] = step.key_for(name, read.keys.get(name), row)
        if key not in step.cache.entries:
            step.put(key, pd.DataFrame([row]), name)


@asset(deps=[raw_campaigns])
def lift_tests(step: Step) -> None:
    listed = list(ingestion.listed(step.state(raw_campaigns).facts).values())
    summaries = {one.name: one.summary for one in listed if one.summary}
    earlier = step.cache.store.read(step.asset.table)
    tests, error = admit_lift_tests(step.home, load_config(step.home), listed, summaries, earlier)
    step.derive(pd.DataFrame, tests)
    step.facts["problem"] = error and explain(error)


@asset(deps=[raw_campaigns])
def audiences(step: Step) -> None:
    # Assets of the whole portfolio read these files, and could not have a damaged one made again.
    step.cache.files.discard_damaged(step.previous.keys.values())
    step.each_campaign(tasks.hash_audience, raw_campaigns)
