"""Numbers that are not quantities: a code for "never" or "unknown", or the number of a store."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from .levels import RARE_BELOW

_MOST_CODES = 8  # at each end
# The curves of the additive model can give this many values each an effect of its own.
FEW_VALUES = 10
# How far from the other values a code lies, in multiples of their range. It has to lie farther if it is rare
# or they are few, since tails and price lists have gaps too, and farthest if codes would outnumber them.
_GAP, WIDE_GAP, _VAST_GAP = 1, 10, 100
_SPIKES = 2
_MOST_RARE = 0.1
_CLEAR_Z = 3.5


def ordinary_range(distinct: NDArray, counts: NDArray) -> slice:
    """The sorted `distinct` values less the few at either end that a wide gap sets apart.

    Each value counts once, so it does not matter what share of the customers has a code.
    """
    last, rare, total = len(distinct) - 1, counts < RARE_BELOW, counts.sum()
    ends = range(min(_MOST_CODES + 1, last))
    bodies = [(np.inf, 0, last)]
    # An end needs a gap beside it that is at least as wide as the middle values' range.
    least = float(distinct[max(last - _MOST_CODES, 0)]) - float(distinct[min(_MOST_CODES, last)])
    lows = [end for end in ends if not end or float(distinct[end]) - float(distinct[end - 1]) > _GAP * least]
    highs = [
        last - end
        for end in ends
        if not end or float(distinct[-end]) - float(distinct[-end - 1]) > _GAP * least
    ]
    for low, high in product(lows, highs):
        span = float(distinct[high]) - float(distinct[low])
        outside, inside = [*range(low), *range(high + 1, last + 1)], high - low + 1
        gap = _VAST_GAP if inside < len(outside) else WIDE_GAP if inside <= FEW_VALUES else _GAP
        apart = all(
            abs(float(distinct[code]) - float(distinct[edge])) > span * max(gap, WIDE_GAP * bool(rare[code]))
            for edge, code in ((low, low - 1), (high, high + 1))
            if 0 <= code <= last
        )
        if low < high and apart and counts[outside] @ rare[outside] <= _MOST_RARE * total:
            bodies.append((span, low, high))
    _, low, high = min(bodies)
    return slice(low, high + 1)


def acts_as_category(codes: NDArray, targeted: NDArray) -> bool:
    """Whether the share targeted jumps about from each value to the next, by clearly more than chance.

    `codes` are the values' ranks, from 0. The statistic sums (share - previous) × (share - next), less its
    sampling noise. A trend or a threshold, which is how targeting reads a true count, adds nothing to it.
    The largest jumps are left out, since a count may have a special value or two, such as a full year.
    """
    sizes, hits = np.bincount(codes), np.bincount(codes, targeted)
    sizes, hits = sizes[sizes > 1].astype(float), hits[sizes > 1]
    if len(sizes) <= FEW_VALUES or hits.sum() in (0, sizes.sum()):
        return False
    shares, overall = hits / sizes, hits.sum() / sizes.sum()
    own, size, before, after = shares[1:-1], sizes[1:-1], sizes[:-2], sizes[2:]
    jumps = (own - shares[:-2]) * (own - shares[2:]) - own * (1 - own) / (size - 1)
    alone = 2 / (size * (size - 1)) + 1 / (before * after)
    weights = (alone + 1 / (size * before) + 1 / (size * after)) ** -0.5
    local = np.convolve(hits, [1, 1, 1], "valid") / (before + size + after)
    spread = np.maximum(local * (1 - local), overall * (1 - overall))
    shared = np.convolve(weights * spread, [1, 1]) ** 2 / (sizes[:-1] * sizes[1:])
    noise = np.sqrt((weights * spread) ** 2 @ alone + shared.sum())
    return bool(np.sort(weights * jumps)[:-_SPIKES].sum() > _CLEAR_Z * noise)
