"""Lift by segment: the same estimator and scores, matching within each level."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..checks import objection
from ..errors import InputError
from . import balance, precision
from .comparison import compare
from .levels import RARE_BELOW
from .methods.method import Study
from .pooling import pool
from .sample import Sample

COLUMNS = [
    "outcome",
    "segment",
    "level",
    "att",
    "se",
    "ci_low",
    "ci_high",
    "n_treated",
    "n_control",
    "reason",
]
# A smaller level gets no figures: they would be noise, and nearly a customer's own row.
_FEWEST = 20
_MAX_LEVELS = 50
_RARE = "(rare)"


def _figures(part: Study, projections: int) -> dict[str, object]:
    """The level's lift, or the reason why it has none."""
    sample = part.sample
    if min(sample.n_treated, sample.n_control) < _FEWEST:
        return {"reason": f"Fewer than {_FEWEST} treated customers or controls."}
    try:
        (result,) = pool(part, compare(part, range(projections)))
    except InputError as error:
        return {"reason": str(error)}
    reason = objection(
        [
            balance.check_overlap(part, result.weights),
            precision.check_effective_sample(sample, result.weights),
            precision.check_events(sample.values[0], result.weights),
            precision.check_exposure(sample.exposure_gap(0, result.weights)),
        ]
    )
    if reason:
        return {"reason": reason}
    att, spread = result.att, result.uncertainty
    return {"att": att, "se": spread.se, "ci_low": att - spread.margin, "ci_high": att + spread.margin}


def published_levels(sample: Sample) -> Iterator[tuple[str, pd.Categorical]]:
    """Each segment's level for every customer. Tiny levels are pooled: a label could identify one."""
    for segment, column in sample.segments.items():
        labels = column.astype("category")
        counts = labels.iloc[sample.rows[0, : sample.size]].value_counts(sort=False)
        shown = counts[counts >= RARE_BELOW].nlargest(_MAX_LEVELS).index
        kept = [level for level in labels.cat.categories if level in shown and level != _RARE]
        yield str(segment), labels.array.set_categories([*kept, _RARE]).fillna(_RARE)


def _rows(study: Study, projections: int) -> Iterator[dict[str, object]]:
    sample, segments = study.sample, dict(published_levels(study.sample))
    for outcome, name in enumerate(sample.outcomes):
        for segment, labels in segments.items():
            codes = labels.codes[sample.rows[outcome, : sample.size]]
            for code in np.unique(codes):
                level, slots = labels.categories[code], np.flatnonzero(codes == code)
                part = Study(
                    sample.subset(outcome, slots), study.scores.subset(outcome, slots), study.options
                )
                sizes = {"n_treated": part.sample.n_treated, "n_control": part.sample.n_control}
                yield (
                    {"outcome": name, "segment": segment, "level": str(level)}
                    | sizes
                    | _figures(part, projections)
                )


def by_segment(study: Study, projections: int) -> pd.DataFrame:
    table = pd.DataFrame(_rows(study, projections), columns=COLUMNS)
    return table.astype(dict.fromkeys(COLUMNS[3:7], np.float64) | {"reason": object})
