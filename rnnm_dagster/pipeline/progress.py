"""What a refresh says about itself while it runs."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """`done` of `total` units of the asset `stage` are finished, and `campaign` is in hand.

    A unit is a campaign, or a projection in `projection_att`. `seconds` is the time predicted for that
    campaign's matching, where it is large enough to be worth a trial. While another refresh has the
    warehouse, `stage` is "waiting".
    """

    stage: str
    campaign: str | None = None
    done: int = 0
    total: int = 1
    seconds: float | None = None


Listener = Callable[[Progress], None]
