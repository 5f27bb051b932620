"""Where scoring and matching run."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

from rnnm_dagster.pipeline.plans import Plan
from rnnm_dagster.warehouse.vault import Vault

if TYPE_CHECKING:
    from rnnm_dagster.matching.comparison import Match
    from rnnm_dagster.matching.sample import Sample
    from rnnm_dagster.matching.scores import Scores


class Workers(Protocol):
    """Both calls may start the work at once. Its results, and its errors, come from the iterator."""

    count: int  # how many campaigns can be worked on at a time

    def score(self, plan: Plan) -> Iterator["Scores"]: ...

    def match(self, plan: Plan, projections: Sequence[int]) -> Iterator["Match"]: ...

    def close(self) -> None: ...


class Local:
    """This process, on all its cores."""

    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self.count = 1

    def score(self, plan: Plan) -> Iterator["Scores"]:
        from rnnm_dagster.matching import stages

        yield stages.fit_scores(self._vault.get(plan.hashes["encoded_covariates"]), plan.options)

    def match(self, plan: Plan, projections: Sequence[int]) -> Iterator["Match"]:
        from rnnm_dagster.matching import stages

        return stages.match(*fitted(self._vault, plan), plan.options, projections)

    def close(self) -> None:
        """There is nothing to let go of."""


def fitted(vault: Vault, plan: Plan) -> tuple["Sample", "Scores"]:
    return vault.get(plan.hashes["encoded_covariates"]), vault.get(plan.hashes["matching_scores"])
