"""What matching cannot mend: hidden confounders, and covariates that the campaign itself changed."""

import numpy as np
from numpy.typing import NDArray

from ..checks import Check
from .sample import Sample

_PLACEBO_Z = 3.0
_TELLING_SHARE = 0.01
_TELLING_COUNT = 15
_COPY_OF_OUTCOME = 0.98


def correlations(sample: Sample, values: NDArray) -> NDArray[np.float64]:
    """Of each feature with values of the compared slots."""
    if not np.ptp(values):
        return np.zeros(sample.design.width)
    return sample.study.totals((values - values.mean()) / values.std(ddof=1)) / (sample.size - 1)


def check_placebo(effects: dict[str, tuple[float, float]]) -> Check:
    """From each placebo's effect and standard error."""
    scores = {name: abs(effect) / se if se else 0.0 for name, (effect, se) in effects.items()}
    name = max(scores, key=scores.__getitem__)
    found = f'"{name}", measured before the campaign, shows an effect of {effects[name][0]:+.3g}'
    if scores[name] <= _PLACEBO_Z:
        return Check("placebo", True, scores[name], f"{found}, which is within chance of zero.", True)
    verdict = (
        f"{found} ({scores[name]:.1f} standard errors), so the treated differ from their matches in a way "
        "that the covariates miss. Add it, or what drove the targeting, to the covariates."
    )
    return Check("placebo", False, scores[name], verdict, True)


def treated_only_feature(sample: Sample) -> tuple[str, float] | None:
    """A feature such as "opened" that never varies among controls, and its share of the treated."""
    design, n_control, n_treated = sample.study, sample.n_control, sample.n_treated
    controls, treated = design.take(slice(n_control)), design.take(slice(n_control, None))
    count = len(design.shares)
    among_controls, among_treated = (
        arm.totals(np.ones(len(arm)))[:count] / len(arm) * design.scales + design.shares
        for arm in (controls, treated)
    )
    shares = np.zeros(design.width)
    shares[:count] = np.abs(among_treated - among_controls) * (np.abs(among_controls - 0.5) > 0.5 - 1e-9)
    for number in np.flatnonzero(np.ptp(controls.numbers, axis=0) == 0):
        shares[count + number] = np.mean(treated.numbers[:, number] != controls.numbers[0, number])
    # That no control has it must be far beyond chance.
    expected = shares * n_treated * n_control / sample.size
    shares[(shares < _TELLING_SHARE) | (expected < _TELLING_COUNT)] = 0
    return (sample.features[shares.argmax()], float(shares.max())) if shares.any() else None


def check_post_treatment(
    sample: Sample, with_outcome: NDArray, treated_only: tuple[str, float] | None
) -> Check:
    advice = "If the campaign could have changed it, it hides the effect: take it out of the covariates."
    if treated_only:
        name, share = treated_only
        verdict = f'"{name}" never varies among controls, but does for {share:.0%} of the treated. {advice}'
        return Check("post_treatment", False, share, verdict, True)
    closest = float(np.abs(with_outcome).max(initial=0))
    if closest > _COPY_OF_OUTCOME and sample.size >= 30:
        name = sample.features[np.abs(with_outcome).argmax()]
        verdict = f'"{name}" is nearly a copy of the outcome (correlation {closest:.3f}). {advice}'
        return Check("post_treatment", False, closest, verdict, True)
    verdict = "No covariate varies among the treated alone, or copies the outcome."
    return Check("post_treatment", True, closest, verdict, True)


def check_hidden_confounding(
    sample: Sample, att: float, se: float, with_outcome: NDArray, with_treatment: NDArray
) -> Check:
    """The robustness value of Cinelli and Hazlett (2020), beside the strongest covariate's."""
    if abs(att) <= 1.96 * se:
        verdict = "The effect is within chance of zero, so it takes no hidden factor to explain it."
        return Check("hidden_confounding", True, 0.0, verdict)
    f_squared = (att / se) ** 2 / sample.size if se else 1e12
    needed = float(2 / (1 + np.sqrt(1 + 4 / f_squared)))
    verdict = (
        f"To erase the effect, a hidden factor would have to explain {needed:.1%} of what is left of both "
        "targeting and the outcome."
    )
    measured = np.abs(with_outcome * with_treatment)
    if not len(measured):
        return Check("hidden_confounding", True, needed, verdict)
    passed = bool(needed > measured.max())
    verdict += (
        f' The strongest covariate, "{sample.features[measured.argmax()]}", explains {measured.max():.1%}'
    )
    return Check(
        "hidden_confounding", passed, needed, verdict + ("." if passed else ", so that is plausible.")
    )
