"""How many customers a holdout can take before the rest fail the checks that they pass today."""

from collections.abc import Mapping

from .balance import ADJUSTABLE, BEYOND_CONTROLS
from .precision import FEWEST_CUSTOMERS, FEWEST_EVENTS

# The best-targeted customers have few controls like them, so gaps grow faster than sampling noise does:
# on real retail campaigns, by up to this power of the share that remains.
_GROWTH = 1.5
# Which customers are withheld is luck, so a figure keeps this far from its limit.
_GAP_MARGIN, _COUNT_MARGIN = 1.1, 1.5


def largest_holdout(figures: Mapping[str, float], n_treated: int, *, takes_controls: bool) -> float:
    """A share, from 0 to 1. figures: of one outcome's checks, by name."""
    needed = [
        _COUNT_MARGIN * FEWEST_CUSTOMERS / n_treated,
        _COUNT_MARGIN * FEWEST_EVENTS / max(figures["events"], 1),
    ]
    if takes_controls:
        needed.append(_COUNT_MARGIN * FEWEST_CUSTOMERS / figures["effective_sample"])
        for name, limit in (("balance", ADJUSTABLE), ("overlap", BEYOND_CONTROLS)):
            needed.append((_GAP_MARGIN * figures[name] / limit) ** (1 / _GROWTH))
    return max(0.0, 1 - max(needed))
