"""Whether a holdout, or a randomised campaign, really was drawn at random and left alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc, rel_entr

from rnnm_dagster.calibration.arms import Arms, arms_of
from rnnm_dagster.calibration.frames import Floats
from rnnm_dagster.checks import Check
from rnnm_dagster.customers import Customers

Mask = NDArray[np.bool_]

# A failure throws an experiment away, and a portfolio runs these checks on hundreds of them.
FALSE_ALARMS = 1e-4
CUT_SAMPLE = 5000
MAX_LEVELS = 20


def holdout_checks(customers: Customers, *, planned_share: float | None = None) -> list[Check]:
    """The blocking checks that apply to the campaign's experiment; none if it has none.

    sample_ratio (given planned_share, the share meant to be withheld), imbalance, exposed_members (for a
    holdout), and with ghost ads ghost_ratio and ghost_imbalance. A figure is a p-value, or else a count.
    """
    arms = arms_of(customers)
    if arms is None or not arms.eligible.any() or not arms.held.any():
        return []
    split = _Split(arms.eligible, arms.held, arms)
    checks = [] if planned_share is None else [_sample_ratio(split, planned_share)]
    control = "control arm" if customers.randomised else "holdout"
    checks.append(_imbalance("imbalance", customers, split, f"The {control} and the other customers"))
    if not customers.randomised:
        exposed = int((customers.treated & arms.held).sum())
        verdict = f"{exposed:,} of the holdout's members were exposed, so it was not withheld."
        verdict = verdict if exposed else "No member of the holdout was exposed."
        checks.append(Check("exposed_members", not exposed, exposed, verdict, blocking=True))
    if arms.design == "ghost" and arms.offered.any():
        rates = arms.withheld.sum() / arms.held.sum(), arms.offered.sum() / arms.eligible.sum()
        finding = "Ghost ads mark {:.1%} of the holdout, and {:.1%} of the others were exposed".format(*rates)
        checks.append(_judge("ghost_ratio", split.p_value(arms.offered | arms.withheld), finding))
        ghosts = _Split(arms.offered, arms.withheld, arms)
        checks.append(_imbalance("ghost_imbalance", customers, ghosts, "The ghosts and the exposed"))
    return checks


def _judge(name: str, p_value: float, finding: str) -> Check:
    passed = bool(p_value >= FALSE_ALARMS)
    meaning = "which chance explains" if passed else "which chance does not explain"
    return Check(name, passed, float(p_value), f"{finding}, {meaning}.", blocking=True)


def _sample_ratio(split: "_Split", planned: float) -> Check:
    total, held = split.sizes.sum(), split.sizes[1]
    deviance = 2 * rel_entr(split.sizes, total * np.array([1 - planned, planned])).sum()
    if split.whole_clusters:
        deviance /= (split.cluster_sizes**2).sum() / total
    finding = f"{held / total:.2%} of customers were withheld against {planned:.2%} planned"
    return _judge("sample_ratio", chdtrc(1, max(deviance, 0)), finding)


def _imbalance(name: str, customers: Customers, split: "_Split", groups: str) -> Check:
    found = [
        (split.p_value(trait), str(column))
        for frame in (customers.covariates, customers.placebo)
        for column, values in frame.items()
        for trait in _traits(values)
    ]
    if not found:
        return Check(name, True, np.nan, "Balance was not checked, as no covariate varies.")
    p_value, column = min(found)
    return _judge(name, min(1.0, p_value * len(found)), f'{groups} differ most in "{column}"')


def _traits(values: pd.Series) -> Iterator[Mask]:
    """A covariate as yes-or-no traits, whose counts have a known distribution however skewed it is."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes = values.cat.codes.to_numpy()
        levels = np.bincount(codes + 1)
        yield from (codes == level - 1 for level in np.argsort(-levels)[:MAX_LEVELS] if levels[level])
        return
    column = values.to_numpy()
    if column.dtype == bool:
        yield column
        return
    if values.hasnans:
        yield values.isna().to_numpy()
    sample = column[:: max(1, len(column) // CUT_SAMPLE)]
    sample = np.sort(sample[pd.notna(sample)])
    if len(sample):
        cuts = np.unique(sample[(np.array([0.1, 0.5, 0.9]) * len(sample)).astype(int)])
        yield from (column > cut if cut < sample[-1] else column == cut for cut in cuts)


@dataclass(frozen=True)
class _Split:
    """Two groups of customers that should differ by chance alone."""

    first: Mask
    second: Mask
    arms: Arms

    @cached_property
    def both(self) -> Mask:
        return self.first | self.second

    @cached_property
    def sizes(self) -> Floats:
        return np.array([np.count_nonzero(self.first), np.count_nonzero(self.second)], float)

    @cached_property
    def cluster_sizes(self) -> Floats:
        """(2, clusters)"""
        return np.array([self.arms.by_cluster(group * 1.0) for group in (self.first, self.second)])

    @cached_property
    def whole_clusters(self) -> bool:
        return self.arms.cluster is not None and not self.cluster_sizes.all(axis=0).any()

    def p_value(self, trait: Mask) -> float:
        """The likelihood-ratio test of a 2 × 2 table, with a continuity correction for rare traits."""
        counts = np.array([np.count_nonzero(trait & group) for group in (self.first, self.second)], float)
        share = counts.sum() / self.sizes.sum()
        if share in (0, 1):
            return 1.0
        expected = np.outer([share, 1 - share], self.sizes)
        table = np.array([counts, self.sizes - counts])
        table -= np.clip(table - expected, -0.5, 0.5)
        deviance = max(2 * rel_entr(table, expected).sum(), 0)
        # Clustering can only weaken the evidence, so it is worked out only where there is some.
        if self.arms.cluster is not None and deviance > 4:
            deviance /= self._design_effect(trait, share)
        return float(chdtrc(1, deviance))

    def _design_effect(self, trait: Mask, share: float) -> float:
        """How many times the variance of the difference exceeds that for independent customers."""
        held = self.sizes[1] / self.sizes.sum()
        centred = (trait - share) * self.both
        variance = (self.arms.by_cluster(centred * (self.second - held)) ** 2).sum()
        if self.whole_clusters:
            # The sandwich is too small when no withheld cluster happens to have a rare trait.
            variance = max(variance, (self.arms.by_cluster(centred) ** 2).sum() * held * (1 - held))
        return max(1.0, variance / (self.sizes.sum() * held * (1 - held) * share * (1 - share)))
