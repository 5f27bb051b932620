"""What customer ids show between campaigns: overlapping audiences, and holdouts that serve several.

Both take time linear in the audiences' total size, and hold one audience at a time.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtri

from rnnm_dagster.calibration.experiment import experiment_of
from rnnm_dagster.calibration.frames import Floats
from rnnm_dagster.calibration.holdout_checks import FALSE_ALARMS
from rnnm_dagster.checks import Check
from rnnm_dagster.customers import Customers

Hashes = NDArray[np.uint64]

SHARED = "holdout_scope"
# Past this many exposures the ids are sampled, so that memory does not grow with the portfolio.
EXACT_UP_TO = 5_000_000
_SAMPLED_PER_ARM = 20_000
# Gaps in exposure to other campaigns that add up to less than this share of its own are let pass.
_MATERIAL = 0.05

DECLARED_GLOBAL = Check(
    SHARED,
    False,
    np.nan,
    "The holdout is withheld from other campaigns too (`holdout_scope: global`), so it holds their effects.",
    blocking=True,
)


@dataclass(frozen=True)
class ArmSample:
    """Some customers of each arm of an experiment, with the weights that compare the arms."""

    ids: Hashes
    weights: Floats
    exposure_gap: float
    clustered: bool


@dataclass(frozen=True)
class Audience:
    exposed: Hashes
    arms: ArmSample | None


def audience_of(customers: Customers) -> Audience | None:
    """None for a campaign with no ids."""
    if "id" not in customers.labels:
        return None
    ids = hash_ids(customers.labels["id"])
    return Audience(np.unique(ids[customers.treated]), sample_arms(customers, ids))


def hash_ids(ids: pd.Series) -> Hashes:
    """Ids are hashed as text, so that 7 in one file is "7" in another."""
    return pd.util.hash_array(ids.astype(str).to_numpy(object), categorize=False)


def sample_arms(customers: Customers, ids: Hashes) -> ArmSample | None:
    """None for a campaign with no experiment. The lowest hashes are a sample that no row order changes."""
    experiment = experiment_of(customers)
    if experiment is None or min(experiment.compared.units()) < 2:
        return None
    groups = experiment.compared
    arms = [np.flatnonzero(arm) for arm in (groups.first, groups.second)]
    arms = [rows[np.argsort(ids[rows])[:_SAMPLED_PER_ARM]] for rows in arms]
    weights = [groups.weights[rows] / abs(groups.weights[rows].sum()) for rows in arms]
    gap = float(groups.weights @ customers.treated)
    return ArmSample(ids[np.concatenate(arms)], np.concatenate(weights), gap, groups.cluster is not None)


def shared_holdouts(
    samples: Mapping[str, ArmSample], audiences: Iterable[tuple[str, Hashes]]
) -> dict[str, Check]:
    """For each experiment, whether its arms were equally exposed to the other campaigns.

    If they were not, its contrast holds those campaigns' effects too. `audiences` are the exposed ids.
    """
    if not samples:
        return {}
    known = pd.Index(np.unique(np.concatenate([sample.ids for sample in samples.values()])))
    found = {name: (rows := known.get_indexer(ids))[rows >= 0] for name, ids in audiences}
    starts = np.cumsum([0, *map(len, found.values())])
    rows = np.concatenate(list(found.values()))
    exposed = sparse.csc_array((np.ones(len(rows), np.int8), rows, starts), (len(known), len(found))).tocsr()
    checks = {}
    for name, sample in samples.items():
        others = [at for at, other in enumerate(found) if other != name]
        among = exposed[known.get_indexer(sample.ids)][:, others]
        checks[name] = _judge(sample, among, [other for other in found if other != name])
    return checks


def _judge(sample: ArmSample, exposed: sparse.csr_array, names: list[str]) -> Check:
    """`exposed` is (the sample's customers, the other campaigns)."""
    weights = sample.weights
    gaps, rates = weights @ exposed, np.maximum(weights, 0) @ exposed
    shares = exposed.sum(axis=0) / len(weights)
    threshold = -ndtri(FALSE_ALARMS / 2 / (len(names) + 1)) * np.linalg.norm(weights)
    # One customer's weight is the continuity correction, without which a tiny campaign would pass for clear.
    clear = np.abs(gaps) - np.abs(weights).max() > threshold * np.sqrt(shares * (1 - shares))
    if sample.clustered:
        # Whole stores differ by chance in what they ran, and the clustered error allows for that.
        clear &= gaps > 0.9 * rates
    elif not clear.any() and abs(gaps.sum()) > threshold * exposed.sum(axis=1).std():
        clear = gaps * gaps.sum() > 0  # Many campaigns, each too small to show alone.
    total = float(np.abs(gaps[clear]).sum())
    if total <= _MATERIAL * max(sample.exposure_gap, 0):
        return Check(SHARED, True, total, "The arms were about equally exposed to the other campaigns.", True)
    largest = [f'"{names[at]}"' for at in np.argsort(-np.abs(gaps) * clear, kind="stable")[: clear.sum()]]
    others = ", ".join(largest[:3]) + (f" and {len(largest) - 3:,} more" if len(largest) > 3 else "")
    verdict = (
        f"The ids show that its arms were also unequally exposed to {others}, as with a global control "
        "group, so their difference holds those effects too. If the campaigns' windows do not overlap, set "
        "`holdout_scope: campaign`."
    )
    return Check(SHARED, False, total, verdict, True)


def overlap(audiences: Iterable[tuple[str, Hashes]], exposures: int) -> pd.DataFrame:
    """The rows of `audience_overlap`. `exposures` is about the audiences' total size.

    Keeping the hashes below a bound samples the same customers in every campaign, so shares stay unbiased.
    """
    bound = np.uint64((2**64 - 1) * EXACT_UP_TO // max(exposures, EXACT_UP_TO))
    kept = [(name, len(hashes), hashes[hashes <= bound]) for name, hashes in audiences]
    if not kept:
        return pd.DataFrame()
    codes, _ = pd.factorize(np.concatenate([hashes for *_, hashes in kept]))
    several = np.bincount(codes) > 1
    parts = np.split(several[codes], np.cumsum([len(hashes) for *_, hashes in kept])[:-1])
    return pd.DataFrame(
        {"campaign": name, "exposed": size, "shared": part.mean() if len(part) else np.nan}
        for (name, size, _), part in zip(kept, parts, strict=True)
    ).assign(portfolio_shared=several.mean() if len(several) else np.nan)


def known_overlap(overlaps: pd.DataFrame, campaigns: int) -> float | None:
    """From the rows of `overlap`, the share of exposed customers who are in several of so many campaigns.

    Finding none says nothing about the campaigns that have no ids, so the share is then unknown.
    """
    if overlaps.empty:
        return None
    shared = overlaps["portfolio_shared"].max()
    return shared if shared > 0 or len(overlaps) == campaigns else None
