"""What was read."""

import pandas as pd

from rnnm_dagster.config.schema import load_config
from rnnm_dagster.inputs.admission import admit_lift_tests
from rnnm_dagster.pipeline import ingestion, tasks
from rnnm_dagster.pipeline.asset import asset
from rnnm_dagster.pipeline.step import Step
from rnnm_dagster.warehouse.faults import explain


@asset()
def raw_campaigns(step: Step) -> None:
    ingestion.ingest(step)


@asset(deps=[raw_campaigns])
def campaign_columns(step: Step) -> None:
    step.take_from(raw_campaigns)


@asset(deps=[raw_campaigns])
def campaigns(step: Step) -> None:
    listed = ingestion.listed(step.state(raw_campaigns).facts)
    for name, inputs in step.campaigns(raw_campaigns).items():
        row = listed[name].row()
        key = step.keys[name] = step.key_for(inputs, row)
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
