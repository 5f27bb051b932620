"""One campaign's effect, from a data frame."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from .customers import Customers
from .inputs.loading import customers_from_frame
from .matching import stages
from .matching.comparison import Match
from .matching.options import Options
from .matching.result import Estimate
from .matching.sample import prepare
from .messages import showing_values

Progress = Callable[[int, int], None]


def estimate_customers(
    customers: Customers,
    options: Options,
    progress: Progress | None = None,
    forecast: Callable[[float], None] | None = None,
) -> dict[str, Estimate]:
    """Every outcome's estimate.

    `progress(done, total)` is called before the first projection and after each. `forecast(seconds)` is told
    beforehand how long the matching of a large campaign will take.
    """
    sample = prepare(customers)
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
    if sample.segments.empty:
        return estimates
    segments = stages.segment_lift(sample, scores, options)
    return {
        name: replace(result, segments=segments[segments["outcome"] == name].reset_index(drop=True))
        for name, result in estimates.items()
    }


@showing_values()
def estimate(
    frame: pd.DataFrame,
    *,
    treatment: str,
    outcome: str,
    covariates: Sequence[str],
    treated: Any = None,
    control: Any = None,
    id: str | None = None,
    cluster: str | None = None,
    exact: Sequence[str] = (),
    segments: Sequence[str] = (),
    placebo: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Estimate:
    """The average effect of a campaign on the customers who got it, from one row per customer.

    `treated` and `control` are the treatment column's labels, unless it is 0/1, yes/no or true/false.
    `options` are `method`, `projections`, `seed`, `neighbours`, `bias_adjust`, `caliper`, `k` and
    `projection`.

    A failed check is reported in `.checks` and `.withheld`; the numbers are returned all the same.
    """
    settings = Options.checked(options)
    customers = customers_from_frame(
        frame,
        treatment=treatment,
        outcomes=[outcome],
        covariates=covariates,
        treated=treated,
        control=control,
        id=id,
        cluster=cluster,
        exact=exact,
        segments=segments,
        placebo=placebo,
    )
    (result,) = estimate_customers(customers, settings, progress).values()
    return result
