"""One campaign's effect, from a data frame or from a file."""

import datetime
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Never

import pandas as pd

from .calibration.experiment import experiment_of
from .compiling import announcing_compilation
from .config.definition import DateOrder, Definition, Kind, Mark
from .customers import Customers
from .errors import InputError
from .experiments import baselines, with_experiments
from .inputs.campaign import Campaign
from .inputs.loading import Frame, campaign_for_frame, load_customers
from .matching import stages
from .matching.comparison import Match
from .matching.options import Options
from .matching.result import Estimate, Estimates, Origin
from .matching.sample import prepare
from .messages import did_you_mean, showing_values

Progress = Callable[[int, int], None]

# The keys of a campaign that `estimate` does not take, and why.
NOT_FOR_FRAMES = {
    **dict.fromkeys(("file", "files", "sql", "url_env", "timeout_seconds"), "the frame holds the rows"),
    **dict.fromkeys(("encoding", "sheet"), "it is for reading a file, and the frame has been read"),
    **dict.fromkeys(("window_days", "same_day"), "it is for campaigns that `refresh` builds from logs"),
    "campaign_column": "a frame is one campaign. Group by that column, and estimate each group",
    "accept": "it is for data lost since an earlier refresh",
}


def estimate_customers(
    customers: Customers,
    options: Options,
    progress: Progress | None = None,
    forecast: Callable[[float], None] | None = None,
    definition: Definition | None = None,
) -> dict[str, Estimate]:
    """Every outcome's estimate, and the campaign's experiment if it has one.

    `progress(done, total)` is called before the first projection and after each. `forecast(seconds)` is told
    beforehand how long the matching of a large campaign will take.
    """
    definition, sample = definition or Definition(), prepare(customers)
    scores = stages.fit_scores(sample, options)
    if forecast and sample.size >= stages.WORTH_PREDICTING:
        forecast(stages.predict_seconds(sample, scores, options))
    total = stages.projection_count(options)
    report = progress or (lambda done, total: None)

    def matches() -> Iterator[Match]:
        report(0, total)
        for match in stages.match(sample, scores, options, range(total)):
            report(match.projection + 1, total)
            yield match

    estimates = stages.summarise(sample, scores, options, matches())
    if not sample.segments.empty:
        segments = stages.segment_lift(sample, scores, options)
        estimates = {
            name: replace(result, segments=segments[segments["outcome"] == name].reset_index(drop=True))
            for name, result in estimates.items()
        }
    predicted = baselines(sample, scores, options) if experiment_of(customers) else {}
    if predicted:
        estimates = with_experiments(estimates, customers, sample, predicted, definition)
    origin = Origin(definition.model_dump(), replace(customers, covariates=pd.DataFrame()), predicted)
    return {name: replace(result, origin=origin) for name, result in estimates.items()}


def estimate_campaign(
    campaign: Campaign,
    say: Callable[[str], object],
    progress: Progress | None = None,
    forecast: Callable[[float], None] | None = None,
    on_read: Callable[[tuple[str, ...]], None] = lambda notes: None,
) -> Estimates:
    """What `estimate` and `rnnm estimate` both do. `say` is told if kernels have to be compiled."""
    loaded = load_customers(campaign)
    on_read(loaded.notes)
    with announcing_compilation(say):
        found = estimate_customers(
            loaded.customers, campaign.options, progress, forecast, campaign.definition
        )
    about: dict[str, Any] = {"campaign": campaign.name or None, "notes": loaded.notes}
    return Estimates({name: replace(result, **about) for name, result in found.items()})


@showing_values()
def estimate(
    frame: Frame,
    *,
    treatment: str,
    outcome: str | Sequence[str] | None = None,
    outcomes: Sequence[str] | None = None,
    covariates: Sequence[str] = (),
    exclude: Sequence[str] = (),
    treated: object = None,
    control: object = None,
    id: str | None = None,
    cluster: str | None = None,
    exact: Sequence[str] = (),
    segments: Sequence[str] = (),
    placebo: str | None = None,
    types: Mapping[str, Kind] | None = None,
    decimal: Mark | None = None,
    date_order: DateOrder | None = None,
    randomised: bool = False,
    control_is_offer: bool = False,
    holdout: str | None = None,
    holdout_label: object = None,
    holdout_share: float | None = None,
    holdout_scope: Literal["campaign", "global"] | None = None,
    ghost: str | None = None,
    method: str = "guided",
    projections: int = 50,
    seed: int = 0,
    neighbours: int | None = None,
    bias_adjust: bool = False,
    caliper: float | None = None,
    k: int | None = None,
    projection: Literal["gaussian", "sparse"] = "gaussian",
    name: str | None = None,
    attributes: Mapping[str, float | str] | None = None,
    date: str | datetime.date | None = None,
    cost: float | None = None,
    conversion: str | None = None,
    revenue: str | None = None,
    margin: float | None = None,
    value_per_conversion: float | None = None,
    progress: Progress | None = None,
    **unknown: Never,
) -> Estimate | Estimates:
    """The average effect of a campaign on the customers who got it, from one row per customer.

    The keywords are the keys of a campaign in campaigns.yaml, and give the figures that a refresh would.
    A failed check is reported in `.checks` and `.withheld`; the numbers are returned all the same.

    frame: pandas, Polars, pyarrow, a DuckDB relation, or any other table that exports itself to Arrow.
    treatment: who was exposed. treated, control: its labels, unless it is 0/1, yes/no or true/false.
    outcome: one column, which gives an `Estimate`. outcomes: a list, which gives `Estimates` by outcome.
    covariates: what was known before, as names or patterns. exclude: what a pattern must not take.
    id: checked for duplicates. cluster: the household or store. exact: where a match must agree.
    segments: columns to break the effect down by. placebo: an outcome measured before the campaign.
    types, decimal, date_order: how to read a column that could be read in two ways.
    randomised: chance alone decided the treatment. control_is_offer: the controls got another offer.
    holdout: who was withheld at random. They are not matched, and measure the effect in `.experiment`.
        holdout_label: its value for them. holdout_share: the share meant to be withheld.
        holdout_scope: `global` if they were withheld from other campaigns too.
        ghost: those of them who would have been exposed.
    method, projections, seed, neighbours, bias_adjust, caliper, k, projection: the estimator.
    name, attributes, date: kept for `correct_bias`.
    cost, conversion, revenue, margin, value_per_conversion: kept for the `.money()` of its result.
    progress: called with the projections done and their total.
    """
    given = dict(locals())
    for key in unknown:
        why = f": {NOT_FOR_FRAMES[key]}." if key in NOT_FOR_FRAMES else f".{did_you_mean(key, given)}"
        raise InputError(f"{key}={unknown[key]!r}: not an option of estimate(){why}")
    if outcome is not None and outcomes is not None:
        raise InputError("Give outcome or outcomes, not both.")
    keys = {key: given[key] for key in Definition.model_fields if key in given}
    campaign = campaign_for_frame(
        frame,
        keys | {"outcomes": outcome if outcomes is None else outcomes},
        Options.checked({key: given[key] for key in Options.model_fields}),
        name,
    )
    found = estimate_campaign(campaign, lambda text: print(text, file=sys.stderr, flush=True), progress)
    if outcomes is not None or pd.api.types.is_list_like(outcome):
        return found
    (result,) = found.values()
    return result
