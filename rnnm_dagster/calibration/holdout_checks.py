"""Whether a holdout, or a randomised campaign, really was drawn at random and left alone."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, rel_entr

from rnnm_dagster.calibration.experiment import Experiment, Groups, Mask, experiment_of
from rnnm_dagster.checks import Check
from rnnm_dagster.customers import Customers

# A failure throws an experiment away, and a portfolio runs these checks on hundreds of them.
FALSE_ALARMS = 1e-4
POST_CAMPAIGN = "post_campaign"

_CUT_SAMPLE = 5000
_MAX_LEVELS = 20
_FEW_COVARIATES = 4
# A smaller gap, as a share of the others' exposure, would describe only a small part of the exposed.
_LEAST_GAP = 0.25
# Dividing by a gap that is less clear than this is biased (Stock and Yogo 2005).
_CLEAR_GAP_Z = 4


def holdout_checks(customers: Customers, *, planned_share: float | None = None) -> list[Check]:
    """The blocking checks that apply to the campaign's experiment; none if it has none.

    sample_ratio (given planned_share, the share meant to be withheld), imbalance, exposed_members (for a
    holdout), and with ghost ads ghost_ratio and ghost_imbalance. A figure is a p-value, or else a count.
    post_campaign appears only when it fails, and rules out the matched estimate too.
    """
    experiment = experiment_of(customers)
    if experiment is None or not experiment.assigned.first.any() or not experiment.assigned.second.any():
        return []
    assigned, compared = experiment.assigned, experiment.compared
    checks = [] if planned_share is None else [_sample_ratio(assigned, planned_share)]
    control = "control arm" if experiment.design == "randomised" else "holdout"
    gaps = {"imbalance": _Imbalance.of(customers, assigned)}
    checks.append(gaps["imbalance"].check("imbalance", f"The {control} and the other customers"))
    if experiment.design != "randomised" or customers.control_arm is not None:
        checks.append(_exposed_members(compared, customers.dose > 0.5))
    if experiment.design == "ghost" and compared.first.any():
        rates = compared.second.sum() / assigned.second.sum(), compared.first.sum() / assigned.first.sum()
        finding = "Ghost ads mark {:.1%} of the holdout, and {:.1%} of the others were exposed".format(*rates)
        checks.append(_judge("ghost_ratio", _p_value(assigned, compared.both), finding))
        gaps["ghost"] = _Imbalance.of(customers, compared)
        checks.append(gaps["ghost"].check("ghost_imbalance", "The ghosts and the exposed"))
    return checks + _post_campaign(customers, experiment, list(gaps.values()))


def _judge(name: str, p_value: float, finding: str) -> Check:
    passed = bool(p_value >= FALSE_ALARMS)
    meaning = "which chance explains" if passed else "which chance does not explain"
    return Check(name, passed, float(p_value), f"{finding}, {meaning}.", blocking=True)


def _sample_ratio(groups: Groups, planned: float) -> Check:
    sizes = groups.sizes.sum(axis=1)
    deviance = 2 * rel_entr(sizes, sizes.sum() * np.array([1 - planned, planned])).sum()
    if _whole_clusters(groups):
        deviance /= (groups.by_cluster(groups.both * 1.0) ** 2).sum() / sizes.sum()
    finding = f"{sizes[1] / sizes.sum():.2%} of customers were withheld against {planned:.2%} planned"
    return _judge("sample_ratio", chdtrc(1, max(deviance, 0)), finding)


def _exposed_members(groups: Groups, treated: Mask) -> Check:
    leaked = int((treated & groups.second).sum())
    if not leaked:
        return Check("exposed_members", True, 0, "No member of the holdout was exposed.", blocking=True)
    rate, gap = treated[groups.first].mean(), groups.weights @ treated
    sound = gap >= _LEAST_GAP * rate and _p_value(groups, treated) < chdtrc(1, _CLEAR_GAP_Z**2)
    verdict = f"{leaked:,} of the holdout's members {'was' if leaked == 1 else 'were'} exposed: "
    verdict += f"{rate - gap:.2%}, against {rate:.2%} of the others. "
    verdict += "The lift is divided by that gap." if sound else "That gap is too small to measure a lift by."
    return Check("exposed_members", bool(sound), leaked, verdict, blocking=True)


class _Imbalance(NamedTuple):
    """For each covariate that varies, its smallest p-value times the number of tests."""

    p_values: dict[str, float]

    @classmethod
    def of(cls, customers: Customers, groups: Groups) -> "_Imbalance":
        found = {
            str(column): [_p_value(groups, trait) for trait in _traits(values)]
            for frame in (customers.covariates, customers.placebo)
            for column, values in frame.items()
        }
        tests = sum(map(len, found.values()))
        return cls({column: min(each) * tests for column, each in found.items() if each})

    @property
    def columns(self) -> list[str]:
        """Those that differ by more than chance."""
        return [column for column, p_value in self.p_values.items() if p_value < FALSE_ALARMS]

    def check(self, name: str, groups: str) -> Check:
        if not self.p_values:
            return Check(name, True, np.nan, "Balance was not checked, as no covariate varies.")
        p_value, column = min((p_value, column) for column, p_value in self.p_values.items())
        return _judge(name, min(1.0, p_value), f'{groups} differ most in "{column}"')


def _post_campaign(customers: Customers, experiment: Experiment, gaps: list[_Imbalance]) -> list[Check]:
    """A sound holdout also differs in any covariate that was exported after the campaign had changed it."""
    differing = sorted({column for gap in gaps for column in gap.columns})
    columns = [column for column in differing if column in customers.covariates]
    columns = [column for column in columns if column not in customers.known_before]
    widespread = len(columns) > max(_FEW_COVARIATES, customers.covariates.shape[1] / 2)
    if not columns or widespread or _beyond_any_effect(customers, experiment.assigned, columns):
        return []
    names = ", ".join(f'"{column}"' for column in columns[:10])
    verdict = (
        f"The campaign may have changed {names}, which would hide its effect from matching too. If so, take "
        "that out of the covariates, and the experiment will be used. If the arms were not drawn at random, "
        "remove `holdout` and `randomised`."
    )
    return [Check(POST_CAMPAIGN, False, len(columns), verdict, blocking=True)]


def _beyond_any_effect(customers: Customers, groups: Groups, columns: list[str]) -> bool:
    """A campaign changes only the exposed. So whatever it did, a random holdout has at least the share with
    any trait that the others have among their unexposed alone (Pearl's instrumental inequality).
    """
    unexposed = ~customers.treated
    for column in columns:
        for trait in _traits(customers.covariates[column]):
            for side in (trait & unexposed, ~trait & unexposed):
                if groups.weights @ side > 0 and _p_value(groups, side) < FALSE_ALARMS:
                    return True
    return False


def _traits(values: pd.Series) -> Iterator[Mask]:
    """A covariate as yes-or-no traits, whose counts have a known distribution however skewed it is."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes = values.cat.codes.to_numpy()
        levels = np.bincount(codes + 1)
        yield from (codes == level - 1 for level in np.argsort(-levels)[:_MAX_LEVELS] if levels[level])
        return
    column = values.to_numpy()
    if column.dtype == bool:
        yield column
        return
    if values.hasnans:
        yield values.isna().to_numpy()
    sample = column[:: max(1, len(column) // _CUT_SAMPLE)]
    sample = np.sort(sample[pd.notna(sample)])
    if len(sample):
        cuts = np.unique(sample[(np.array([0.1, 0.5, 0.9]) * len(sample)).astype(int)])
        yield from (column > cut if cut < sample[-1] else column == cut for cut in cuts)


def _whole_clusters(groups: Groups) -> bool:
    if groups.cluster is None:
        return False
    return not (groups.by_cluster(groups.first * 1.0) * groups.by_cluster(groups.second * 1.0)).any()


def _p_value(groups: Groups, trait: Mask) -> float:
    """Mantel and Haenszel's test, with Poisson's tail in place of the normal so that rare traits are safe."""
    totals = groups.sizes.sum(axis=0)
    second = groups.by_stratum(trait & groups.second)
    share, held = (groups.by_stratum(trait & groups.first) + second) / totals, groups.sizes[1] / totals
    variance = np.sum(totals**2 / (totals - 1) * held * (1 - held) * share * (1 - share))
    excess = abs(np.sum(second - share * groups.sizes[1])) - 0.5
    if excess <= 0 or variance <= 0:
        return 1.0
    deviance = 2 * (rel_entr(variance + excess, variance) - excess)
    # Clustering can only weaken the evidence, so it is worked out only where there is some.
    if groups.cluster is not None and deviance > 4:
        centred = (trait - groups.for_each(share)) * groups.both
        clustered = (groups.by_cluster(centred * (groups.second - groups.for_each(held))) ** 2).sum()
        if _whole_clusters(groups):
            # The sandwich is too small when no withheld cluster happens to have a rare trait.
            spread = groups.for_each(np.sqrt(held * (1 - held)))
            clustered = max(clustered, (groups.by_cluster(centred * spread) ** 2).sum())
        deviance /= max(1.0, clustered / variance)
    return float(chdtrc(1, deviance))
