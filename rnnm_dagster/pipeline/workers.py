"""Where scoring and matching run."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

from rnnm_dagster.pipeline.plans import Plan

if TYPE_CHECKING:
    from rnnm_dagster.matching.sample import Sample
    from rnnm_dagster.matching.scores import Scores
    from rnnm_dagster.matching.stages import Match


class Workers(Protocol):
    """Both calls may start the work at once. Its results, and its errors, come from the iterator."""

    @property
    def count(self) -> int:
        """How many campaigns can be worked on at a time."""

    def score(self, plan: Plan, sample: "Sample") -> Iterator["Scores"]: ...

    def match(
        self, plan: Plan, sample: "Sample", scores: "Scores", projections: Sequence[int]
    ) -> Iterator["Match"]: ...

    def close(self) -> None: ...


class Local:
    """This process, on all its cores."""

    count = 1

    def score(self, plan: Plan, sample: "Sample") -> Iterator["Scores"]:
        from rnnm_dagster.matching import stages

        yield stages.fit_scores(sample, plan.options)

    def match(
        self, plan: Plan, sample: "Sample", scores: "Scores", projections: Sequence[int]
    ) -> Iterator["Match"]:
        from rnnm_dagster.matching import stages

        return stages.match(sample, scores, plan.options, projections)

    def close(self) -> None:
        """There is nothing to let go of."""
