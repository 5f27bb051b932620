"""Each outcome's estimate, with every diagnostic."""

import numpy as np

from . import balance, precision, threats
from .methods.method import Study, find_method
from .pooling import Pooled
from .result import Estimate


def describe(study: Study, pooled: list[Pooled]) -> dict[str, Estimate]:
    sample, options = study.sample, study.options
    n_control, everyone = sample.n_control, np.ones(sample.size)
    adjusted = find_method(options).learned or options.bias_adjust
    before, overlap = balance.differences(study, everyone), balance.overlap_table(study)
    with_treatment = before[:-1] * np.sqrt(n_control * sample.n_treated) / sample.size
    treated_only = threats.treated_only_feature(sample)
    placebos = {
        name: (result.att, result.uncertainty.se)
        for name, result in zip(sample.names, pooled, strict=True)
        if name not in sample.outcomes
    }

    estimates = {}
    for outcome, (name, result) in enumerate(zip(sample.outcomes, pooled, strict=False)):
        values, weights, spread = sample.values[outcome, : sample.size], result.weights, result.uncertainty
        table = balance.balance_table(study, before, weights)
        with_outcome = threats.correlations(sample, values)
        unseen = balance.unseen_imbalance(study, outcome, weights, spread.se)
        checks = [
            balance.check_balance(table, weights, n_control, adjusted, unseen),
            balance.check_overlap(study, weights),
            precision.check_effective_sample(sample, weights),
            precision.check_events(values, weights),
            *([precision.check_stability(result.effects, spread.se)] if len(result.effects) > 1 else []),
            *([threats.check_placebo(placebos)] if placebos else []),
            threats.check_post_treatment(sample, with_outcome, treated_only),
            threats.check_hidden_confounding(sample, result.att, spread.se, with_outcome, with_treatment),
        ]
        # Under a caliper, projections drop different customers. This is the number that they keep on average.
        kept = round(weights[n_control:].sum())
        estimates[name] = Estimate(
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
        )
    return estimates
