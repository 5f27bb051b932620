"""Signs that a covariate was measured after the campaign began.

Predicting the outcome well is not one: the best confounders do. The signs are patterns that a forecast
would not have, such as a bound that no customer crosses.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ..checks import Check
from .design import Design
from .sample import Sample
from .threads import thread_map

_TELLING_SHARE = 0.01
_TELLING_COUNT = 15
# Treated for each control who has the feature: in rates, and in customers.
_RATE_RATIO, _COUNT_RATIO = 30, 10
_STRAYS = 0.005
_NEAR_COPY, _COPY = 0.98, 0.9995
_CLEAR_Z = 3
# An earlier value of the outcome: how far its spread may differ, and the least share of moves each way.
_SAME_SPREAD, _EACH_WAY = 0.1, 0.05
_FEWEST_BUYERS = 50
_FEWEST_CANCELLED = 5
_ADVICE = (
    "If it was measured after the campaign began, it hides the effect: replace it with its earlier value. "
    "If it was known before, keep it, since the lift would be biased without it, and "
)


def _treated_only(sample: Sample, weights: NDArray) -> NDArray[np.float64]:
    """For a feature such as "opened", which hardly any control has, its share of the matched treated."""
    design, n_control, kept = sample.study, sample.n_control, weights[sample.n_control :]
    controls, treated = design.take(slice(n_control)), design.take(slice(n_control, None))
    count = len(design.shares)
    among_controls, among_treated = (
        arm.totals(each / each.sum())[:count] * design.scales + design.shares
        for arm, each in ((controls, np.ones(n_control)), (treated, kept))
    )
    strays, shares = np.ones(design.width), np.zeros(design.width)
    strays[:count] = np.minimum(among_controls, 1 - among_controls)
    shares[:count] = np.where(among_controls < 0.5, among_treated, 1 - among_treated)
    some = controls.numbers[:: max(1, n_control // 200)]
    usual = np.quantile(some, 0.5, axis=0, method="lower")
    for number in np.flatnonzero(np.mean(some == usual, axis=0) > 0.8):
        strays[count + number] = np.mean(controls.numbers[:, number] != usual[number])
        shares[count + number] = np.average(treated.numbers[:, number] != usual[number], weights=kept)
    having = shares * kept.sum()
    beyond_chance = having * n_control / (n_control + kept.sum()) >= _TELLING_COUNT
    lopsided = (shares >= _RATE_RATIO * strays) & (having >= _COUNT_RATIO * strays * n_control)
    return shares * (beyond_chance & lopsided & (shares >= _TELLING_SHARE))


def _same_zeros(x: NDArray, bought: NDArray) -> bool:
    """One value for those with no outcome, and never that value for the others."""
    idle = x[~bought]
    if min(len(idle), len(x) - len(idle)) < _TELLING_COUNT:
        return False
    usual = np.partition(idle, len(idle) // 2)[len(idle) // 2]
    return bool(np.count_nonzero((x == usual) == bought) <= _STRAYS * min(len(idle), len(x) - len(idle)))


def _includes(x: NDArray, y: NDArray, slack: float) -> bool:
    """Never below the outcome, though often close above it. A fee that is paid again or not at all is too."""
    total, part = x[y > 0], y[y > 0]
    below = int(np.count_nonzero(total < part - slack))
    close = int(np.count_nonzero(total < 1.25 * part)) - below
    if not max(_TELLING_COUNT, 0.03 * len(part), 50 * below) <= close <= 0.8 * len(part):
        return False
    return bool(np.searchsorted(np.sort(x), part - slack).sum() / len(x) >= 2 * _TELLING_COUNT)


def _ends_abruptly(x: NDArray, bought: NDArray) -> bool:
    """Buyers are common up to some value, and there are none above it."""
    buyers = x[bought]
    if len(buyers) < _FEWEST_BUYERS:
        return False
    places = [-max(20, len(buyers) // 20), -1 - int(_STRAYS * len(buyers))]
    near, edge = np.partition(buyers, places)[places]
    beyond = x[x > edge]
    if len(beyond) < _FEWEST_BUYERS:
        return False
    rate = bought[(x >= near) & (x <= edge)].mean()
    # A single value beyond, such as no subscription, only says who was able to buy.
    expected = rate * np.count_nonzero(beyond != np.quantile(beyond, 0.5, method="lower"))
    strays = np.count_nonzero(buyers > edge)
    return bool(rate >= 0.7 * bought[x <= edge].mean() and expected >= _FEWEST_BUYERS * (1 + strays))


def _adds(first: NDArray, second: NDArray, treated: NDArray) -> float:
    """In standard errors, what `first` says about the treatment that `second` does not. All standardised."""
    own, left = (each - second * np.mean(each * second) for each in (first, treated))
    return float(abs(own @ left) / (np.linalg.norm(own * left) or 1))


def _standardised(values: NDArray) -> NDArray:
    """With the tails pulled in, since one very large customer makes any two columns correlate."""
    values = values.clip(*np.quantile(values, [_STRAYS, 1 - _STRAYS]))
    return (values - values.mean()) / (values.std() or 1)


def _follows(x: NDArray, y: NDArray) -> bool:
    plain = np.corrcoef(x, y)[0, 1] if np.ptp(x) else 0.0
    return bool(abs(plain) > _NEAR_COPY and abs(np.mean(_standardised(x) * _standardised(y))) > _NEAR_COPY)


def _drifts(x: NDArray, y: NDArray, slack: float) -> bool:
    """The same quantity, moved both ways. Tax or refunds move it one way, and rounding keeps its order."""
    up, down = np.count_nonzero(y > x + slack), np.count_nonzero(y < x - slack)
    if min(up, down) < max(_TELLING_COUNT, _EACH_WAY * (up + down)) or _same_zeros(x, y != 0):
        return False
    reordered = np.diff(x[np.lexsort((x, y))]).min() < -slack
    return bool(reordered and abs(x.std() / y.std() - 1) < _SAME_SPREAD)


def _misfit(source: NDArray, result: NDArray, treated: NDArray) -> float:
    """In standard errors, how far `result` is from a line in `source` and the treatment, plus noise."""
    ranks = np.searchsorted(np.sort(source), source, side="right") / len(source)
    line = np.column_stack([np.ones(len(source)), source, treated])
    both = np.column_stack([result, np.log(ranks)])
    noise, bend = (both - line @ np.linalg.lstsq(line, both)[0]).T
    return float(abs(noise @ bend) / (np.linalg.norm(noise * bend) or 1))


def _copies(x: NDArray, y: NDArray, treated: NDArray, slack: float) -> bool:
    """A copy knows of the treatment only through the outcome. Last month's revenue knows more, or less.

    A small effect hides that difference. So a column that drifts is a copy only if it is also the one with
    the noise: skewed amounts give a straight line from the source to the result, and a bent one back.
    """
    if _drifts(x, y, slack) and not _misfit(y, x, treated) < _CLEAR_Z < _misfit(x, y, treated):
        return False
    bought = y != 0
    x, y, treated = map(_standardised, (x, y, treated))
    signed = np.mean(x * y)
    cancelled = ~bought & (signed * x >= np.median(signed * x[bought])) & (y < np.median(y[bought]))
    if np.count_nonzero(cancelled) >= _FEWEST_CANCELLED:
        return False
    alike, own = abs(signed), _adds(x, y, treated)
    return bool(alike > 1 - 1e-9 or (own < _CLEAR_Z and (alike > _COPY or own < _adds(y, x, treated))))


def _signs(sample: Sample, design: Design, y: NDArray, treated: NDArray) -> Iterator[tuple[int, str]]:
    """Each feature that bears the mark of the outcome, and what the mark is."""
    bought, count = y != 0, len(design.shares)
    same_zeros = "tells exactly whose outcome is zero"
    fewer = min(bought.sum(), (~bought).sum())
    if fewer >= _TELLING_COUNT:
        signs = np.where(bought, -1.0, 1.0)
        differing = bought.sum() + design.totals(signs)[:count] * design.scales + design.shares * signs.sum()
        for flag in np.flatnonzero(np.minimum(differing, len(y) - differing) <= _STRAYS * fewer + 0.01):
            yield int(flag), same_zeros
    centres, scales = (sample.encoding[column].to_numpy() for column in ("centre", "scale"))

    def sign(feature: int) -> str | None:
        x = design.numbers[:, feature - count].astype(float) * scales[feature] + centres[feature]
        follows, slack = _follows(x, y), 1e-5 * scales[feature]
        if follows and _copies(x, y, treated, slack):
            return "is nearly a copy of the outcome"
        # A subscription's free users stay at zero too.
        if not follows and _same_zeros(x, bought):
            return same_zeros
        if _includes(x, y, slack):
            return "is never below the outcome, like a total that includes it"
        if not (follows or bought.all()) and (_ends_abruptly(x, bought) or _ends_abruptly(-x, bought)):
            return "stops at a sharp limit for those with an outcome, like a recency that was reset"
        return None

    numbers = range(count, design.width)
    for feature, found in zip(numbers, thread_map(sign, numbers, design.numbers.size), strict=True):
        if found:
            yield feature, found


def check_post_treatment(sample: Sample, outcome: int, weights: NDArray, slots: NDArray) -> Check:
    """Looks for the outcome's marks in these `slots`. A placebo is declared to be from before."""
    suspect = (
        ~sample.encoding["covariate"]
        .isin([*sample.placebos, *sample.known_before])
        .to_numpy()[: sample.design.width]
    )
    shares = _treated_only(sample, weights) * suspect
    if shares.any():
        verdict = (
            f'"{sample.features[shares.argmax()]}" hardly ever varies among controls, but does for '
            f"{shares.max():.0%} of the treated. {_ADVICE}match exactly on it, or measure with a holdout."
        )
        return Check("post_treatment", False, float(shares.max()), verdict, True)
    y, treated = sample.values[outcome, slots], (slots >= sample.n_control).astype(float)
    if np.ptp(y) and len(y) >= 2 * _TELLING_COUNT:
        for feature, sign in _signs(sample, sample.design.take(slots), y, treated):
            if suspect[feature]:
                verdict = f'"{sample.features[feature]}" {sign}. {_ADVICE}say so by naming it as the placebo.'
                return Check("post_treatment", False, 1.0, verdict, True)
    verdict = "No covariate varies among the treated alone, or bears the mark of the outcome."
    return Check("post_treatment", True, 0.0, verdict, True)
