"""Whether the controls that were used resemble the treated: balance and overlap."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, ndtri

from ..checks import Check
from .adjustment import residuals
from .levels import RARE_BELOW, shared_bias
from .methods.method import Study
from .tuning import MAX_LINES
from .variance import effective_size, signed_shares

_BALANCED = 0.1
ADJUSTABLE = 0.25
BEYOND_CONTROLS, _BEYOND_IF_FEW = 0.1, 0.25
_CLEAR_Z = 3.5
_OVERLAP_BANDS = 20
PROPENSITY = "(chance of being targeted)"


def balance_table(study: Study, weights: NDArray) -> pd.DataFrame:
    """The treated's mean less the controls', in standard deviations: each feature, then the propensity.

    Many small imbalances that lean the same way add up, and show only in the propensity.
    Matching on the one fitted in sample overshoots the out-of-fold one, so this takes their mean.
    The deviation is everyone's or the matched treated's, whichever is larger: on the scale of a feature that
    hardly anyone has, a handful of treated customers would make a wide gap.
    """
    design, n_control = study.sample.study, study.sample.n_control
    propensity = (study.scores.propensity.astype(float) + study.scores.targeting) / 2
    propensity = (propensity - propensity.mean()) / propensity.std() if np.ptp(propensity) else 0 * propensity
    kept, own = weights[n_control:] / weights[n_control:].sum(), propensity[n_control:]
    variances = np.r_[design.take(slice(n_control, None)).variances(kept), kept @ (own - kept @ own) ** 2]

    def gaps(used: NDArray) -> NDArray:
        shares = signed_shares(used, n_control)
        return np.r_[design.totals(shares), shares @ propensity] / np.sqrt(np.maximum(variances, 1))

    features = [*study.sample.features, PROPENSITY]
    return pd.DataFrame({"feature": features, "before": gaps(np.ones(len(design))), "after": gaps(weights)})


def unseen_imbalance(study: Study, outcome: int, weights: NDArray, se: float) -> str | None:
    """A verdict on confounding by the covariates that no single feature's gap would show, if there is any."""
    if study.scores.diffuse[outcome]:
        return (
            "Many small gaps, in more covariates than can be modelled one by one, drive both the targeting "
            f"and the outcome, and leave a bias. Merge the covariates into {MAX_LINES:,} features or fewer."
        )
    sample = study.sample
    if not sample.small_levels:
        return None
    shares, left = signed_shares(weights, sample.n_control), residuals(study, outcome, weights)
    arms = (slice(sample.n_control), slice(sample.n_control, None))
    centred = np.concatenate([left[arm] - np.average(left[arm], weights=weights[arm]) for arm in arms])
    for name, levels in sample.small_levels.items():
        bias, noise = shared_bias(levels[sample.rows[outcome, : sample.size]], shares, centred)
        if abs(bias) > max(_CLEAR_Z * noise, se):
            return (
                f'Levels of "{name}" that are too small to match on drive both the targeting and the '
                f"outcome, and leave a bias of about {bias:+.2g}. Merge them into larger groups."
            )
    return None


def check_balance(
    table: pd.DataFrame, weights: NDArray, n_control: int, adjusted: bool, unseen: str | None
) -> Check:
    """Imbalance counts when it is above 0.1 and more than chance would give among this many features."""
    noise = np.sqrt(1 / effective_size(weights[:n_control]) + 1 / effective_size(weights[n_control:]))
    chance = -ndtri(0.005 / len(table)) * noise
    sizes = table["after"].abs().to_numpy()
    worst, name = float(sizes.max()), table["feature"].iloc[sizes.argmax()]
    largest = f"{worst:.2f} standard deviations (before matching, {table['before'].abs().max():.2f})"
    if unseen:
        return Check("balance", False, worst, unseen, True)
    if worst <= max(_BALANCED, chance):
        small = (
            "resemble the treated" if worst <= _BALANCED else "differ from the treated no more than by chance"
        )
        return Check("balance", True, worst, f"The controls {small}: the largest gap is {largest}.", True)
    what = "their chance of being targeted" if name == PROPENSITY else f'"{name}"'
    verdict = f"The controls still differ from the treated in {what}, by {largest}. "
    if adjusted and worst <= ADJUSTABLE:
        return Check("balance", False, worst, verdict + "The outcome model adjusts for a gap of this size.")
    if adjusted:
        return Check("balance", False, worst, verdict + "The estimate rests on the outcome model.", True)
    return Check("balance", False, worst, verdict + "The estimate still holds the effect of targeting.", True)


def overlap_table(study: Study) -> pd.DataFrame:
    chance, n_control = expit(study.scores.propensity.astype(float)), study.sample.n_control
    edges = np.linspace(0, min(1, np.ceil(chance.max() * 10) / 10), _OVERLAP_BANDS + 1)
    band = np.minimum((chance / edges[1]).astype(int), _OVERLAP_BANDS - 1)
    control, treated = (np.bincount(arm, minlength=_OVERLAP_BANDS) for arm in np.split(band, [n_control]))
    return pd.DataFrame(
        {"bin_low": edges[:-1], "bin_high": edges[1:], "treated": treated, "control": control}
    )


def check_overlap(study: Study, weights: NDArray) -> Check:
    """The share of the treated who were far likelier to be targeted than all controls but a stray few."""
    n_control, propensity = study.sample.n_control, study.scores.propensity
    strays = 2 if n_control < 20_000 else 5
    highest = np.partition(propensity[:n_control], -strays)[-strays]
    # Without the margin (on the log odds), a campaign with few controls would fail by chance alone.
    beyond = float(np.average(propensity[n_control:] > highest + 0.5, weights=weights[n_control:]))
    # The propensity of a handful of customers depends on which folds they fall in.
    few = round(beyond * weights[n_control:].sum()) < RARE_BELOW
    if beyond <= (_BEYOND_IF_FEW if few else BEYOND_CONTROLS):
        verdict = f"{1 - beyond:.0%} of the treated have controls who were about as likely to be targeted."
        return Check("overlap", True, beyond, verdict, True)
    verdict = (
        f"{beyond:.0%} of the treated are of a kind that was nearly always targeted, so their effect is "
        "extrapolated from unlike customers. Only a holdout can measure it."
    )
    return Check("overlap", False, beyond, verdict, True)
