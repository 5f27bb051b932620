"""One campaign's effect, from a data frame."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from pydantic import ValidationError

from .customers import Customers
from .errors import InputError
from .inputs.loading import customers_from_frame
from .matching import stages
from .matching.comparison import Match
from .matching.options import Options
from .matching.result import Estimate
from .matching.sample import prepare

Progress = Callable[[int, int], None]


def _options(given: dict[str, Any]) -> Options:
    try:
        return Options(**given)
    except ValidationError as error:
        first = error.errors()[0]
        known = f"not an option. The options are {', '.join(Options.model_fields)}"
        cause = known if first["type"] == "extra_forbidden" else first["msg"].removeprefix("Value error, ")
        raise InputError(f"{first['loc'][0]}={first['input']!r}: {cause}.") from None


def estimate_customers(
    customers: Customers, options: Options, progress: Progress | None = None
) -> dict[str, Estimate]:
    """Every outcome's estimate. `progress(done, total)` is called before the first projection and after each."""
    sample = prepare(customers)
    scores = stages.fit_scores(sample, options)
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

    `treated` and `control` are the treatment column's labels, unless it is 0/1, yes/no or true/false. `options`
    are `method`, `projections`, `seed`, `neighbours`, `bias_adjust`, `caliper`, `k` and `projection`.

    A failed check is reported in `.checks` and `.withheld`; the numbers are returned all the same.
    """
    settings = _options(options)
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
