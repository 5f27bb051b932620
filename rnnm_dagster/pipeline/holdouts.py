"""One experiment for each campaign and outcome: from its own customers, or else from a lift test."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import pandas as pd

from rnnm_dagster.checks import Check, checks_frame
from rnnm_dagster.terms import KEY
from rnnm_dagster.warehouse.artifact_store import ArtifactStore
from rnnm_dagster.warehouse.cache import Rows
from rnnm_dagster.warehouse.faults import DamagedFileError
from rnnm_dagster.warehouse.tables.calibration import HOLDOUT_CHECKS, HOLDOUT_LIFT

if TYPE_CHECKING:
    from rnnm_dagster.calibration.audiences import Audience

_OTHER_OFFER = (
    "The control got another offer and the lift test's holdout got none, so they measure different things."
)
_OVERRULED = "Its lift test is not used, because its own customers give a sound experiment."


class StoredAudiences:
    """The audiences of the campaigns that have ids, read one at a time. It is hashed by its keys."""

    def __init__(self, files: ArtifactStore, pointers: pd.DataFrame, sizes: pd.DataFrame) -> None:
        rows = pointers[pointers["stage"] == "audiences"].merge(sizes, on="campaign")
        rows = rows[rows["input_hash"].isin(files.names())]
        self._files, self._keys = files, dict(rows[["campaign", "input_hash"]].to_numpy())
        self._exposures = int(rows["exposed"].sum())

    def __repr__(self) -> str:
        return repr(self._keys)

    def __iter__(self) -> Iterator[tuple[str, "Audience"]]:
        for campaign, key in self._keys.items():
            # Only a failed campaign's can be damaged here, and it cannot be rebuilt until the campaign is.
            with suppress(DamagedFileError):
                yield campaign, self._files.get(key)

    def overlap(self) -> pd.DataFrame:
        from rnnm_dagster.calibration.audiences import overlap

        return overlap(((name, audience.exposed) for name, audience in self), self._exposures)


def designs(counts: pd.DataFrame, campaigns: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """By campaign, all that its experiment depends on beside its customers."""
    tested = set(counts.loc[counts["randomised"] | (counts["n_holdout"] > 0), "campaign"])
    return {
        name: {
            "experiment": name in tested,
            "holdout_share": None if pd.isna(share) else share,
            "control_is_offer": offer,
        }
        for name, share, offer in campaigns[["campaign", "holdout_share", "control_is_offer"]].to_numpy()
    }


def combine(
    own: pd.DataFrame,
    checks: pd.DataFrame,
    tests: pd.DataFrame,
    campaigns: pd.DataFrame,
    matched: pd.DataFrame,
    audiences: StoredAudiences,
) -> Rows:
    """A lift test may well be the summary of the campaign's own holdout, so the two are never pooled."""
    from rnnm_dagster.calibration.holdout import holdout_mismatch

    offers = set(campaigns.loc[campaigns["control_is_offer"], "campaign"])
    scopes = _scope_checks(campaigns[campaigns["campaign"].isin(own["campaign"])], offers, audiences)
    shared = own["campaign"].map({name: check.verdict for name, check in scopes.items() if not check.passed})
    own = own.assign(holdout_fault=own["holdout_fault"].astype(object).fillna(shared))
    rows = {(row["campaign"], row["outcome"]): row for row in own.to_dict("records")}
    added = list(scopes.items())
    for test in tests.merge(matched[KEY], on=KEY).to_dict("records"):
        name, earlier = test["campaign"], rows.get(key := (test["campaign"], test["outcome"]), {})
        if earlier and pd.isna(earlier["holdout_fault"]):
            added.append((name, Check("lift_test_used", False, float("nan"), _OVERRULED)))
            continue
        rows[key] = test | {
            "design": "lift_test",
            "holdout_cov": 0.0,
            "holdout_fault": _OTHER_OFFER if name in offers else None,
            "matched_fault": earlier.get("matched_fault"),
        }
    lift = pd.DataFrame(rows.values(), columns=HOLDOUT_LIFT.names).merge(matched, on=KEY)
    exposed = lift["n_exposed"].astype(float).fillna(lift["n_treated"] + lift["n_dropped"]).astype(int)
    lift["holdout_mismatch"] = list(map(holdout_mismatch, lift["n_treated"], exposed))
    more = checks_frame(check for _, check in added).assign(campaign=[name for name, _ in added])
    together = [*checks.to_dict("records"), *more.drop_duplicates(["campaign", "name"]).to_dict("records")]
    return {HOLDOUT_LIFT: lift, HOLDOUT_CHECKS: pd.DataFrame(together)}


def _scope_checks(tested: pd.DataFrame, offers: set[str], audiences: StoredAudiences) -> dict[str, Check]:
    """What `holdout_scope` says or, where it is not set, what the ids show."""
    from rnnm_dagster.calibration.audiences import DECLARED_GLOBAL, shared_holdouts

    unset = set(tested.loc[tested["holdout_scope"].isna(), "campaign"]) - offers
    samples = {name: one.arms for name, one in (audiences if unset else ()) if name in unset and one.arms}
    declared = dict.fromkeys(tested.loc[tested["holdout_scope"] == "global", "campaign"], DECLARED_GLOBAL)
    return declared | shared_holdouts(samples, ((name, one.exposed) for name, one in audiences))
