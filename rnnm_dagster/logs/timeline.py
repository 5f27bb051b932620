"""Each customer's events in order of time, and the sums over them that covariates and outcomes are.

One pass over a customer's own events serves every span at once, which a range join cannot do.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rnnm_dagster.matching.threads import kernel, pieces, thread_map

Numbers = NDArray[np.int64]
_ROWS_PER_PIECE = 65_536


class Timeline(NamedTuple):
    """Customer c's events are those from starts[c] up to starts[c + 1]."""

    starts: Numbers
    at: NDArray[np.uint32]
    value: NDArray[np.float64]

    @classmethod
    def of(cls, customers: int, who: NDArray, at: NDArray, value: NDArray) -> "Timeline":
        order = np.argsort(who.astype(np.int64) << 32 | at, kind="stable")
        starts = np.r_[0, np.bincount(who, minlength=customers).cumsum()]
        return cls(starts, at[order].astype(np.uint32), value[order].astype(float))

    def owners(self) -> Numbers:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def locate(self, who: Numbers, when: Numbers) -> Numbers:
        """The place of each customer's first event at or after `when`."""
        return _locate(self.starts, self.at, who, when)

    def totals(self, who: Numbers, when: Numbers, edges: Numbers) -> tuple[NDArray, NDArray]:
        """(spans, rows): the events in each span from when + edges[i] to when + edges[i + 1], and their sum.

        A refund counts in the sum alone.
        """
        counts, sums = np.zeros((len(edges) - 1, len(who)), np.int32), np.zeros((len(edges) - 1, len(who)))

        def add(piece: slice) -> None:
            _add_totals(*self, who, when, edges, piece.start, piece.stop, counts, sums)

        list(thread_map(add, pieces(0, len(who), _ROWS_PER_PIECE)))
        return counts, sums

    def latest(self, who: Numbers, when: Numbers) -> Numbers:
        """The place of each customer's last event before `when` that is no refund, or -1."""
        return _latest(*self, who, when)

    def within(self, who: Numbers, since: Numbers, until: Numbers) -> tuple[Numbers, Numbers]:
        """The row and the place of every event from `since` up to `until`."""
        first = self.locate(who, since)
        counts = np.maximum(self.locate(who, until) - first, 0)
        return np.repeat(np.arange(len(who)), counts), runs(first, counts)


def runs(firsts: Numbers, counts: Numbers) -> Numbers:
    """firsts[0], firsts[0] + 1 and so on for counts[0] numbers, then the same from firsts[1]."""
    return np.repeat(firsts - (counts.cumsum() - counts), counts) + np.arange(counts.sum())


@kernel
def _locate(starts: NDArray, at: NDArray, who: NDArray, when: NDArray) -> NDArray:
    places = np.empty(len(who), np.int64)
    for row in range(len(who)):
        low, high = starts[who[row]], starts[who[row] + 1]
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if at[middle] < when[row] else (low, middle)
        places[row] = low
    return places


@kernel
def _latest(starts: NDArray, at: NDArray, value: NDArray, who: NDArray, when: NDArray) -> NDArray:
    places = _locate(starts, at, who, when) - 1
    for row in range(len(who)):
        while places[row] >= starts[who[row]] and value[places[row]] < 0:
            places[row] -= 1
        if places[row] < starts[who[row]]:
            places[row] = -1
    return places


@kernel
def _add_totals(
    starts: NDArray,
    at: NDArray,
    value: NDArray,
    who: NDArray,
    when: NDArray,
    edges: NDArray,
    first: int,
    stop: int,
    counts: NDArray,
    sums: NDArray,
) -> None:
    for row in range(first, stop):
        span = 0
        for place in range(starts[who[row]], starts[who[row] + 1]):
            offset = at[place] - when[row]
            if offset >= edges[-1]:
                break
            if offset >= edges[0]:
                while offset >= edges[span + 1]:
                    span += 1
                counts[span, row] += value[place] >= 0
                sums[span, row] += value[place]


@kernel
def sort_events(starts: NDArray, at: NDArray, value: NDArray, rest: NDArray) -> None:
    """Each customer's, by time, value and rest. Shell's sort, which is quick on what is nearly in order."""
    for customer in range(len(starts) - 1):
        first, stop = starts[customer], starts[customer + 1]
        gap = 1
        while 27 * gap < stop - first:
            gap = 3 * gap + 1
        while gap:
            for place in range(first + gap, stop):
                held, free = (at[place], value[place], rest[place]), place
                while free - gap >= first and held < (at[free - gap], value[free - gap], rest[free - gap]):
                    at[free], value[free], rest[free] = at[free - gap], value[free - gap], rest[free - gap]
                    free -= gap
                at[free], value[free], rest[free] = held
            gap //= 3


@kernel
def count_repeats(starts: NDArray, at: NDArray, value: NDArray, rest: NDArray) -> tuple[int, int, int]:
    """Of the rows that share the customer and time of the one before: those that are the same throughout,
    those that differ in their value alone, and those that differ in another column.
    """
    same = by_value = otherwise = 0
    for customer in range(len(starts) - 1):
        for place in range(starts[customer] + 1, starts[customer + 1]):
            if at[place] == at[place - 1]:
                if rest[place] != rest[place - 1]:
                    otherwise += 1
                elif value[place] != value[place - 1]:
                    by_value += 1
                else:
                    same += 1
    return same, by_value, otherwise


@kernel
def merge_events(starts: NDArray, at: NDArray, value: NDArray, rest: NDArray, drop: bool, merge: bool) -> int:
    """In place: `drop` rows that repeat the one before, and `merge` those at one time. Counts the rest."""
    kept = 0
    for customer in range(len(starts) - 1):
        first, stop = starts[customer], starts[customer + 1]
        starts[customer], before = kept, (at[0], np.nan, rest[0])
        for place in range(first, stop):
            row = (at[place], value[place], rest[place])
            if not (drop and row == before):
                if merge and place > first and row[0] == before[0]:
                    value[kept - 1] += row[1]
                else:
                    at[kept], value[kept] = row[0], row[1]
                    kept += 1
            before = row
    starts[-1] = kept
    return kept


@kernel
def open_episodes(starts: NDArray, at: NDArray, value: NDArray, windows: NDArray) -> NDArray:
    """Which sends are outside the window of an earlier one of their campaign, whose number is the value."""
    opens, owner, closes = (
        np.zeros(len(at), np.bool_),
        np.full(len(windows), -1),
        np.zeros(len(windows), np.int64),
    )
    for customer in range(len(starts) - 1):
        for place in range(starts[customer], starts[customer + 1]):
            campaign = int(value[place])
            if owner[campaign] != customer or at[place] >= closes[campaign]:
                opens[place], owner[campaign], closes[campaign] = (
                    True,
                    customer,
                    at[place] + windows[campaign],
                )
    return opens
