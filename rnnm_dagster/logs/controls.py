"""The risk set: customers who, at the moment of a send, were known and had not been sent the campaign.

Nothing at or after a moment decides whether a customer may be a control at it.
"""

import zlib

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnnm_dagster.logs.cohort import Cohort, Moments
from rnnm_dagster.logs.columns import DAY
from rnnm_dagster.logs.timeline import Timeline
from rnnm_dagster.matching.threads import kernel

# Up to this many customers times days of sending, every possible control is kept.
_KEEP_ALL = 100_000
# For each send and kind of event: controls alike in recency and last amount, and in recency and frequency.
_PER_SEND = (3, 2)
# Each day, about this many customers are looked at for each send, and at least the second number in all.
_CANDIDATES = (100, 50_000)
_EXACT_DAYS = 32
_STRATA = 4096


def is_free(busy: Timeline, moments: Moments) -> NDArray[np.bool_]:
    """`busy` has the spans in which a customer is no control: from `at` up to `value`."""
    rows, places = busy.within(moments.who, np.zeros_like(moments.when), moments.when + 1)
    return np.bincount(rows, busy.value[places] > moments.when[rows], len(moments.who)) == 0


def draw_controls(cohort: Cohort, busy: Timeline, everyone: bool = False) -> Moments:
    """Each day's candidates are spread over that day's moments, and sampled by what was known at them.

    Few customers qualify for a trigger on any day, so an even sample would hold almost none who do.
    """
    records, sent = cohort.records, cohort.measured
    sent = sent[np.lexsort([sent.who, sent.when])]
    days, firsts = np.unique(sent.when // DAY, return_index=True)
    known = np.searchsorted(np.sort(records.known), sent.when[firsts], side="right")
    everyone = everyone or known.sum() <= _KEEP_ALL
    name, chosen = zlib.crc32(records.names[cohort.number].encode()), []
    for day, size, rows in zip(days, known, np.split(np.arange(len(sent.who)), firsts[1:]), strict=True):
        today, salt = sent[rows], pd.util.hash_array(np.array([name << 20 | day]))
        share = 1.0 if everyone else max(_CANDIDATES[0] * len(rows), _CANDIDATES[1]) / size
        who = _stretch(records.hashes, salt, share)
        found = Moments(who, today.when[(records.hashes[who] ^ salt) % np.uint64(len(rows))])
        found = found[(records.known[who] <= found.when) & is_free(busy, found)]
        if not everyone:
            wanted = np.zeros(len(found.who), bool)
            for events in records.events.values():
                for own, offered, each in zip(
                    _strata(events, today), _strata(events, found), _PER_SEND, strict=True
                ):
                    wanted |= _first_of_each(offered, each * np.bincount(own, minlength=_STRATA))
            found = found[wanted]
        chosen.append(found)
    return Moments(np.concatenate([one.who for one in chosen]), np.concatenate([one.when for one in chosen]))


def _stretch(hashes: NDArray[np.uint64], start: NDArray[np.uint64], share: float) -> NDArray[np.int64]:
    """That share of the customers, in a random order: those whose hash follows `start`, going round."""
    first = int(hashes.searchsorted(start)[0])
    count = len(hashes)
    if share < 1:
        count = (int(hashes.searchsorted(start + np.uint64(share * 2**64))[0]) - first) % len(hashes)
    return (first + np.arange(count)) % len(hashes)


def _strata(events: Timeline, moments: Moments) -> NDArray[np.int64]:
    return _number_strata(*events, moments.who, moments.when, events.latest(moments.who, moments.when))


@kernel
def _number_strata(
    starts: NDArray, at: NDArray, value: NDArray, who: NDArray, when: NDArray, latest: NDArray
) -> NDArray:
    """(2, rows). Zero is for those with no event yet."""
    strata = np.zeros((2, len(who)), np.int64)
    for row, place in enumerate(latest):
        if place >= 0:
            days = (when[row] - at[place]) // DAY
            octaves = np.log2(1 + days)
            recency = days if days < _EXACT_DAYS else _EXACT_DAYS + int(4 * octaves)
            strata[0, row] = 1 + 32 * recency + min(int(np.log2(1 + value[place])), 31)
            strata[1, row] = 1 + 64 * int(octaves) + int(2 * np.log2(1 + place - starts[who[row]]))
    return strata


@kernel
def _first_of_each(strata: NDArray, quotas: NDArray) -> NDArray:
    taken = np.zeros(len(strata), np.bool_)
    for row, stratum in enumerate(strata):
        taken[row] = quotas[stratum] > 0
        quotas[stratum] -= 1
    return taken
