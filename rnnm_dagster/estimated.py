"""Several results of `estimate`, as one portfolio."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from rnnm_dagster.calibration.audiences import audience_of, known_overlap, overlap
from rnnm_dagster.calibration.holdout import COLUMNS
from rnnm_dagster.calibration.shared_errors import correlations, error_sketches
from rnnm_dagster.checks import objection
from rnnm_dagster.customers import Customers
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.assembly.summary import summarise, summary_rows
from rnnm_dagster.matching.result import Estimate, Estimates, Origin
from rnnm_dagster.messages import quote
from rnnm_dagster.pipeline.holdouts import combine
from rnnm_dagster.pipeline.portfolio import MONEY_KEYS
from rnnm_dagster.pipeline.shared_errors import estimates_in_use
from rnnm_dagster.summaries import empty_table, model_rows
from rnnm_dagster.terms import KEY

_MATCHED = ("outcome", "att", "se", "naive_att", "treated_mean", "n_treated", "n_control", "n_dropped")
_AS_PUBLISHED = {"att": "holdout_att", "se": "holdout_se", "covariance": "holdout_cov"}


@dataclass(frozen=True)
class Estimated:
    """rows: for the bias model. correlations, overlap: what the ids show. economics: for `.money()`."""

    rows: pd.DataFrame
    correlations: pd.DataFrame
    overlap: float | None
    economics: pd.DataFrame


def gather(given: Estimate | Sequence[Any] | Mapping[Any, Any]) -> Estimated:
    """From a list of results, or a mapping of them by campaign."""
    named = list(_named(given))
    if not named:
        raise InputError("campaigns is empty. Give it the results of estimate().")
    matched = pd.DataFrame(
        {"campaign": name, "withheld": objection(one.checks.values())}
        | {column: getattr(one, column) for column in _MATCHED}
        for name, one, _ in named
    )
    for name, outcome in matched.loc[matched.duplicated(KEY), KEY].to_numpy():
        raise InputError(f"Campaign {quote(name)} has two estimates of {quote(outcome)}. Name them apart.")
    origins = {name: origin for name, _, origin in named}
    campaigns = pd.DataFrame(
        {**origin.keys, "campaign": name, "attributes": json.dumps(origin.keys["attributes"])}
        for name, origin in origins.items()
    )
    audiences: Any = [
        (name, audience) for name, origin in origins.items() if (audience := audience_of(origin.customers))
    ]
    own = pd.DataFrame(
        [_experiment(name, one) for name, one, _ in named if one.experiment], columns=["campaign", *COLUMNS]
    )
    sizes = matched[[*KEY, "n_treated", "n_dropped"]]
    holdouts, _ = combine(
        own, pd.DataFrame(), empty_table("lift_tests"), campaigns, sizes, audiences
    ).values()
    holdouts = holdouts.drop(columns=["n_treated", "n_dropped"]).astype({"matched_fault": object})
    counts = pd.concat(_counts(name, one.outcome, origin) for name, one, origin in named)
    tables = {
        "median_att": matched,
        "holdout_lift": holdouts,
        "raw_campaigns": counts,
        "campaigns": campaigns,
    }
    used = set(estimates_in_use(matched, holdouts))
    exposed = [(name, audience.exposed) for name, audience in audiences]
    return Estimated(
        rows=model_rows(tables),
        correlations=correlations(sketch for sketch in _sketches(named) if sketch[:3] in used),
        overlap=known_overlap(overlap(exposed, sum(len(ids) for _, ids in exposed)), len(origins)),
        economics=campaigns[MONEY_KEYS],
    )


def _named(given: Any) -> Iterator[tuple[str, Estimate, Origin]]:
    """A key names a campaign before its own `name` does. With neither, it is known by its place."""
    given = [given] if isinstance(given, Estimate | Estimates) else given
    keyed = isinstance(given, Mapping)
    for key, found in given.items() if keyed else enumerate(given, 1):
        several = found.values() if isinstance(found, Mapping) else found
        for one in several if isinstance(found, Mapping | list | tuple) else [found]:
            if not isinstance(one, Estimate) or one.origin is None:
                raise InputError(
                    f"campaigns, item {quote(key)}: {type(one).__name__} is not a result of estimate(). "
                    "Give summaries of your own as a data frame."
                )
            yield str(key) if keyed else one.campaign or f"campaign {key}", one, one.origin


def _experiment(name: str, one: Estimate) -> dict[str, Any]:
    row = {_AS_PUBLISHED.get(key, key): value for key, value in vars(one.experiment).items()}
    return row | {"campaign": name, "outcome": one.outcome, "holdout_fault": row["fault"]}


def _counts(name: str, outcome: str, origin: Origin) -> pd.DataFrame:
    summary = summarise(_only(outcome, origin), data_hash="", reading_hash="", names=())
    return summary_rows(summary, 0, None).assign(campaign=name)


def _only(outcome: str, origin: Origin) -> Customers:
    return replace(origin.customers, outcomes=origin.customers.outcomes[[outcome]])


def _sketches(named: Sequence[tuple[str, Estimate, Origin]]) -> Iterator[Any]:
    for name, one, origin in named:
        if "id" in origin.customers.labels:
            found = error_sketches(
                _only(one.outcome, origin), {one.outcome: one.contributions}, origin.baselines
            )
            yield from ((name, *key, sketch) for key, sketch in found.items())
