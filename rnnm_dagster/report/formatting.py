"""Numbers and dates as a reader would write them."""

import math
import re
from collections.abc import Iterable
from datetime import datetime
from statistics import median_low
from typing import NamedTuple

MISSING = "–"
# Where a check's verdict gives a figure in the outcome's own unit.
_RAW_FIGURE = re.compile(
    r"(miss was |, against (?=\S+ with no correction)|bias of (?:about )?|for the ±)"
    r"([+-]?\d+(?:\.\d+)?(?:e[+-]\d+)?)"
)


class Ranged(NamedTuple):
    value: str
    range: str


class Unit(NamedTuple):
    """How one kind of quantity is written. A value is multiplied by `scale` first."""

    prefix: str = ""
    suffix: str = ""
    scale: float = 1
    signed: bool = False
    money: bool = False

    def text(self, value: float, precision: float | None = None) -> str:
        """Rounded to two digits of `precision`, or else to three of its own."""
        if not math.isfinite(value):
            return MISSING
        size = abs(value / 10 if precision is None else precision) * self.scale
        decimals = 1 - math.floor(math.log10(size)) if size else 0
        rounded = round(value * self.scale, decimals)
        digits, multiple = abs(rounded), ""
        if digits >= 1e6 and decimals <= -3:
            power, multiple = (9, "bn") if digits >= 1e9 and decimals <= -6 else (6, "M")
            digits, decimals = digits / 10**power, decimals + power
        elif self.money and decimals == 1:
            digits, decimals = abs(value), 2
        sign = "−" if rounded < 0 else "+" if self.signed and rounded > 0 else ""
        return f"{sign}{self.prefix}{digits:,.{max(decimals, 0)}f}{multiple}{self.suffix}"

    def exact(self, value: float) -> str:
        """A known amount: in whole units, or in hundredths if it is small and has any."""
        return self.text(value, 10 if value >= 100 or value == round(value) else 0.1)

    def restate(self, verdict: str) -> str:
        """A check knows no units, so it writes 0.00395 where the rest of the page has 0.395 pts."""

        def written(match: re.Match[str]) -> str:
            lead, figure = match.groups()
            signed = figure[0] in "+-"
            # A bias is given to two digits, and a miss to three.
            precision = float(figure) if signed or lead.endswith("±") else None
            return lead + self._replace(signed=signed).text(float(figure), precision)

        return _RAW_FIGURE.sub(written, verdict)

    def ranged(self, value: float, low: float, high: float, finest: float = math.inf) -> Ranged:
        """A figure and its interval, with the digits that its width supports or that `finest` asks for."""
        precision = precision_of(low, high)
        if precision is None:
            ends = f"{self.text(low)} {f'to {self.text(high)}' if math.isfinite(high) else 'or more'}"
            return Ranged(self.text(value), ends if math.isfinite(low) else "")
        precision = min(precision, finest)
        plain = self._replace(signed=False, suffix=self.suffix if len(self.suffix) == 1 else "")
        # An end near zero gets more digits, since which side it is on matters.
        texts = (plain.text(end, max(precision / 100, min(precision, 10 * abs(end)))) for end in (low, high))
        return Ranged(self.text(value, precision), " to ".join(texts))


def precision_of(low: float, high: float) -> float | None:
    """Three digits, but fewer for a wide interval and more where its ends would otherwise look the same."""
    width = high - low
    return max(width / 3, min(max(abs(low), abs(high)) / 10, 3 * width)) if width > 0 else None


def common_precision(intervals: Iterable[tuple[float, float]]) -> float:
    """What makes a column's figures line up, without a few very precise ones setting it for all."""
    precisions = [precision for ends in intervals if (precision := precision_of(*ends))] or [math.inf]
    return max(min(precisions), median_low(precisions) / 10)


COUNT = Unit()
MULTIPLE = Unit(suffix="×")
CHANGE = Unit(suffix="%", scale=100, signed=True)
POINTS = Unit(suffix="\u00a0pts", scale=100, signed=True)


def money(currency: str, signed: bool = False) -> Unit:
    """A code such as CHF is set off by a space; a symbol is not."""
    return Unit(currency + "\u00a0" * currency[-1:].isalpha(), signed=signed, money=True)


def percent(share: float) -> str:
    """A chance or a share, never rounded to certainty or to nothing."""
    if not math.isfinite(share):
        return MISSING
    return ">99%" if 0.99 < share <= 1 else "<1%" if 0 <= share < 0.01 else f"{share:,.0%}"


def plural(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def day(when: datetime) -> str:
    return f"{when.day} {when:%b %Y}"


def moment(when: datetime) -> str:
    return f"{day(when)}, {when:%H:%M} UTC"
