"""Setting a campaign's own experiment beside its matched estimates, as a refresh does."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from .calibration.audiences import DECLARED_GLOBAL
from .calibration.frames import Floats
from .calibration.holdout import holdout_lift
from .calibration.holdout_checks import POST_CAMPAIGN, holdout_checks
from .calibration.segment_experiments import measure_levels
from .config.definition import Definition
from .customers import Customers
from .matching import stages
from .matching.options import Options
from .matching.result import Estimate, Experiment
from .matching.sample import Sample
from .matching.scores import Scores
from .matching.segments import published_levels

_LEVEL = ["outcome", "segment", "level"]


def baselines(sample: Sample, scores: Scores, options: Options) -> dict[str, Floats | None]:
    """The out-of-fold predictions that narrow an experiment, fitted here if the method has none."""
    if scores.untreated is None:
        scores = stages.fit_scores(replace(sample, strata=None), Options(method="aipw", seed=options.seed))
    return {outcome: stages.baseline(sample, scores, outcome) for outcome in sample.outcomes}


def with_experiments(
    estimates: Mapping[str, Estimate],
    customers: Customers,
    sample: Sample,
    predicted: Mapping[str, Floats | None],
    definition: Definition,
) -> dict[str, Estimate]:
    """For a campaign that is randomised or has a holdout. `predicted` are its `baselines`."""
    contributions = {outcome: one.contributions for outcome, one in estimates.items()}
    checks = holdout_checks(customers, planned_share=definition.holdout_share)
    if definition.holdout_scope == "global":
        checks.append(DECLARED_GLOBAL)
    lifts = holdout_lift(
        customers,
        checks,
        baselines=predicted,
        contributions=contributions,
        control_is_offer=definition.control_is_offer,
    )
    levels = measure_levels(
        customers, dict(published_levels(sample)), baselines=predicted, contributions=contributions
    )[[*_LEVEL, "holdout_att", "holdout_se", "n_exposed"]]
    own = {check.name: check for check in checks}
    # This one rules out the matched estimate, and the others only the experiment.
    against_matching = {POST_CAMPAIGN: own.pop(POST_CAMPAIGN)} if POST_CAMPAIGN in own else {}
    found = {}
    for row in lifts.itertuples():
        matched = estimates[row.outcome]
        experiment = Experiment(
            design=row.design,
            att=row.holdout_att,
            se=row.holdout_se,
            covariance=row.holdout_cov,
            exposure_rate=row.exposure_rate,
            n_holdout=row.n_holdout,
            n_exposed=row.n_exposed,
            exposed_mean=row.exposed_mean,
            checks=own,
            fault=None if pd.isna(row.holdout_fault) else row.holdout_fault,
        )
        segments = matched.segments.merge(levels, on=_LEVEL) if len(matched.segments) else matched.segments
        found[row.outcome] = replace(
            matched, experiment=experiment, checks=matched.checks | against_matching, segments=segments
        )
    return found
