"""From each campaign's customers to its matched effect: the steps of `estimate()`."""

from functools import partial

from rnnm_dagster.messages import listing
from rnnm_dagster.pipeline import segments, tasks
from rnnm_dagster.pipeline.asset import asset
from rnnm_dagster.pipeline.assets.inputs import campaigns, log_campaigns, raw_campaigns
from rnnm_dagster.pipeline.partitions import PARTITIONS, missing_projections, partition_of
from rnnm_dagster.pipeline.step import Job, Step
from rnnm_dagster.warehouse.faults import RefreshError

# As many as `guided` searches at once, and little to lose with a worker.
_PROJECTIONS_PER_JOB = 16
# Each job needs its campaign loaded, so one is split only if it is this large, or a cluster would idle.
_LARGE_BYTES = 64 << 20
_CAMPAIGNS_TO_FILL_A_CLUSTER = 16


@asset(deps=[raw_campaigns])
def encoded_covariates(step: Step) -> None:
    step.each_campaign(tasks.encode, raw_campaigns)


@asset(deps=[encoded_covariates, campaigns], version=3)
def matching_scores(step: Step) -> None:
    options = dict(step.read(campaigns)[["campaign", "options"]].to_numpy())
    step.each_campaign(tasks.score, encoded_covariates, settings=options)


@asset(deps=[encoded_covariates, matching_scores], partitions=PARTITIONS, version=2)
def projection_att(step: Step) -> None:
    inputs = step.campaigns(encoded_covariates, matching_scores)
    step.keys = {name: step.key_for(*keys) for name, keys in inputs.items()}
    jobs, gaps = [], missing_projections(step.cache, step.keys, step.read(matching_scores))
    too_few = step.settings.dask_address and len(gaps) < _CAMPAIGNS_TO_FILL_A_CLUSTER
    for name, missing in gaps.items():
        wanted = [number for number in missing if partition_of(number) in step.partitions]
        encoded, scored = inputs[name]
        size = step.size_of(name)
        per_job = _PROJECTIONS_PER_JOB if too_few or (size or 0) > _LARGE_BYTES else len(missing)
        for first in range(0, len(wanted), per_job):
            call = partial(tasks.project, step.keys[name], encoded, scored, wanted[first : first + per_job])
            forecast = None if first else partial(tasks.forecast, encoded, scored)
            jobs.append(Job(name, call, forecast=forecast, size=size))
    for job, projections in step.run(jobs):
        for number, rows in projections.items():
            step.put(f"{step.keys[job.campaign]}.{number}", rows, job.campaign)


@asset(deps=[encoded_covariates, matching_scores, projection_att])
def median_att(step: Step) -> None:
    # A run of one partition reaches this asset too, and a median of some projections looks like any other.
    if gaps := missing_projections(step.cache, step.state(projection_att).keys, step.read(matching_scores)):
        partitions = sorted({partition_of(number) for numbers in gaps.values() for number in numbers})
        raise RefreshError(
            f"The median needs every projection, but those of {listing(list(gaps))} are missing or stale in "
            f"{listing(partitions)}. Materialise all partitions of projection_att."
        )
    step.each_campaign(tasks.summarise, encoded_covariates, matching_scores, projection_att)


@asset(deps=[median_att])
def matching_checks(step: Step) -> None:
    step.take_from(median_att)


@asset(deps=[median_att])
def balance(step: Step) -> None:
    step.take_from(median_att)


@asset(deps=[median_att])
def overlap(step: Step) -> None:
    step.take_from(median_att)


@asset(deps=[raw_campaigns, encoded_covariates, matching_scores, median_att])
def segment_estimates(step: Step) -> None:
    step.each_campaign(segments.measure, *step.asset.deps, stores=False)


@asset(deps=[encoded_covariates, matching_scores, median_att, log_campaigns], version=2)
def lift_curve(step: Step) -> None:
    followed = dict(step.read(log_campaigns)[["campaign", "follow_up_hash"]].dropna().to_numpy())
    step.each_campaign(
        tasks.follow, encoded_covariates, matching_scores, median_att, settings=followed, stores=False
    )


@asset(deps=[lift_curve])
def later_sends(step: Step) -> None:
    step.take_from(lift_curve)
