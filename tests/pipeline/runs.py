"""Running the job as Dagster would, and reading why it failed."""

import dagster as dg

from rnnm_dagster.pipeline.factory import build_definitions


def run(site, *assets, instance=None, **keys):
    job = build_definitions(site.root).resolve_job_def("refresh")
    selection = [dg.AssetKey(name) for name in assets] or None
    return job.execute_in_process(instance=instance, asset_selection=selection, raise_on_error=False, **keys)


def failure(result):
    return result.get_step_failure_events()[0].step_failure_data.user_failure_data.description
