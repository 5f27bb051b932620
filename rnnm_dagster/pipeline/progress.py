"""What a refresh says about itself while it runs, and what it leaves for whoever started it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from rnnm_dagster.messages import by_reason


@dataclass(frozen=True)
class Progress:
    """`done` of `total` units of the asset `stage` are finished, and `campaign` is in hand.

    A unit is a campaign, or some of its projections in `projection_att`. `seconds` is the time predicted for
    that campaign's matching, where it is large enough to be worth a trial. While another refresh has the
    warehouse, `stage` is "waiting".
    """

    stage: str
    campaign: str | None = None
    done: int = 0
    total: int = 1
    seconds: float | None = None


Listener = Callable[[Progress], None]


@dataclass
class RefreshResult:
    """How a refresh went.

    published: results.duckdb now shows this refresh, which it does even when some campaigns failed.
    error: why the run stopped. failed: the campaigns that failed, with the reasons.
    problems: what else needs attention, such as lift tests that cannot be read.
    recomputed: for each asset that had work to do, the campaigns whose results were made anew.
    """

    published: bool = False
    error: str | None = None
    failed: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    recomputed: dict[str, list[str]] = field(default_factory=dict)

    def failures(self, wording: str = "{}: {}") -> list[str]:
        """Each reason once, after the campaigns that it failed."""
        return by_reason(self.failed, wording)

    @property
    def success(self) -> bool:
        return self.published and not (self.error or self.failed or self.problems)
