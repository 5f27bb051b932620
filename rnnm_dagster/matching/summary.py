"""Each outcome's estimate, with every diagnostic."""

import numpy as np
from numpy.typing import NDArray

from . import balance, confounding, leakage, precision
from .levels import RARE_BELOW
from .methods.method import Study, find_method
from .pooling import Pooled
from .result import Estimate
from .sample import Sample
from .threads import thread_map

_INSPECTED_ROWS = 50_000
_NAMED_STRATA = 3


def _inspected(sample: Sample, weights: NDArray) -> NDArray[np.intp]:
    """The slots in which covariates are examined: no dropped customer, and an even sample of very many."""
    slots = np.r_[: sample.n_control, sample.n_control + np.flatnonzero(weights[sample.n_control :])]
    return slots[:: -(-len(slots) // _INSPECTED_ROWS)]


def _strata_without_controls(sample: Sample) -> tuple[str, ...]:
    """The largest, by name. The label of a tiny one could identify a customer."""
    if sample.strata is None:
        return ()
    strata = sample.strata[: sample.size]
    sizes = np.bincount(strata)
    sizes[strata[: sample.n_control]] = 0
    named = []
    for stratum in np.argsort(-sizes, kind="stable")[:_NAMED_STRATA]:
        if sizes[stratum] >= RARE_BELOW:
            labels = sample.exact.iloc[sample.rows[0, np.argmax(strata == stratum)]]
            where = " and ".join(f'{column} is "{label}"' for column, label in labels.items())
            named.append(f"{sizes[stratum]:,} whose {where}")
    return tuple(named)


def describe(study: Study, pooled: list[Pooled]) -> dict[str, Estimate]:
    sample, options = study.sample, study.options
    n_control, overlap = sample.n_control, balance.overlap_table(study)
    adjusted = find_method(options).learned or options.bias_adjust

    def of_outcome(outcome: int) -> Estimate:
        name, result = sample.outcomes[outcome], pooled[outcome]
        values, weights, spread = sample.values[outcome, : sample.size], result.weights, result.uncertainty
        table, slots = balance.balance_table(study, weights), _inspected(sample, weights)
        unseen = balance.unseen_imbalance(study, outcome, weights, spread.se)
        checks = [
            balance.check_balance(table, weights, n_control, adjusted, unseen),
            balance.check_overlap(study, weights),
            precision.check_effective_sample(sample, weights),
            precision.check_events(values, weights),
            *([precision.check_stability(result.effects, spread.se)] if len(result.effects) > 1 else []),
            *([confounding.check_placebo(study, weights)] if sample.placebos else []),
            leakage.check_post_treatment(sample, outcome, weights, slots),
            confounding.check_hidden_confounding(sample, outcome, slots, result.att, spread.se),
        ]
        gap = sample.exposure_gap(outcome, weights)
        if find_method(options).learned:
            checks.append(confounding.check_missed_pattern(study.scores.missed[outcome], spread.se * gap))
        if sample.exposure is not None:
            checks.append(precision.check_exposure(gap))
        # Under a caliper, projections drop different customers. This is the number that they keep on average.
        kept = round(weights[n_control:].sum())
        return Estimate(
            outcome=name,
            method=options.method,
            att=result.att,
            se=spread.se,
            ci_low=result.att - spread.margin,
            ci_high=result.att + spread.margin,
            naive_att=float(values[n_control:].mean() - values[:n_control].mean()),
            treated_mean=float(np.average(values[n_control:], weights=weights[n_control:])),
            n_treated=kept,
            n_control=n_control,
            n_dropped=sample.n_treated - kept,
            projection_atts=result.effects,
            weights=sample.in_customer_order(outcome, weights),
            contributions=sample.in_customer_order(outcome, spread.contributions),
            balance=table,
            overlap=overlap,
            checks={check.name: check for check in checks},
            without_controls=_strata_without_controls(sample),
        )

    estimates = thread_map(of_outcome, range(len(pooled)), sample.size * sample.design.width)
    return dict(zip(sample.outcomes, estimates, strict=True))
