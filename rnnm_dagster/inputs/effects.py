"""A lift test beside its campaign's rows: whether it is possible, and what a relative one comes to."""

import math

from rnnm_dagster.inputs.assembly.summary import Summary

_ERRORS = 3.0
# The test's group is not quite the campaign's, and may have done this many times as much.
_SLACK = 1.25
# With more negative values than this, an outcome is a balance, not an amount with a few refunds.
_REFUNDS = 0.05
# No campaign moves the mean by this many standard deviations between customers.
_FARTHEST = 10.0


def from_relative(lift: float, se: float, campaign: Summary, outcome: str) -> tuple[float, float]:
    """The effect per exposed customer, and its standard error by the delta method.

    The exposed's mean is (1 + lift) times what they would have done.
    """
    known = campaign.outcomes[outcome]
    share = lift / (1 + lift)
    from_test = known.treated_mean * se / (1 + lift) ** 2
    from_mean = share * known.outcome_sd / math.sqrt(campaign.n_treated)
    return known.treated_mean * share, math.hypot(from_test, from_mean)


def impossibility(effect: float, se: float, rate: float, campaign: Summary, outcome: str) -> str | None:
    """Why this effect on the exposed cannot be, or None. `rate` is the share exposed, or NaN.

    An estimate may pass a bound by chance. But a total or a relative lift comes with a standard error that is
    too large by the same factor, so the allowance ends a little above what the test's whole group did: a
    difference of two groups' means cannot exceed that, however noisy it is.
    """
    known, rate = campaign.outcomes[outcome], 1.0 if math.isnan(rate) else rate
    means, far = (known.treated_mean, known.control_mean), _FARTHEST * known.outcome_sd
    lowest = known.control_losses if known.negative_share <= _REFUNDS else min(means) - far
    highest = 1.0 if known.binary and known.outcome_sd else max(means) + far
    # With no event at all, a mean of up to 3/n is still likely.
    own_error = _ERRORS * max(known.outcome_sd / math.sqrt(campaign.n_treated), 1 / campaign.n_treated)
    exposed, unexposed = (mean - lowest if effect > 0 else highest - mean for mean in means)
    whole_group = (_SLACK * (rate * exposed + (1 - rate) * unexposed) + own_error) / rate
    by_chance = max(0.0, min(_ERRORS * se, whole_group - exposed))
    if abs(effect) <= exposed + math.hypot(by_chance, own_error):
        return None
    if effect > 0:
        return f"more than the exposed did in all: their mean is {known.treated_mean:.3g}"
    would = known.treated_mean - effect
    return (
        f"so the exposed, whose mean is {known.treated_mean:.3g}, would otherwise have averaged {would:.3g}"
    )
