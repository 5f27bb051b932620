"""The risk set: customers who, at the moment of a send, were known and had not been sent the campaign.

Nothing at or after a moment decides whether a customer may be a control at it. Those who may are sampled a
day at a time, by their past alone.
"""

import zlib

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnnm_dagster.logs.cohort import Cohort, Moments
from rnnm_dagster.logs.columns import DAY
from rnnm_dagster.logs.timeline import Timeline
from rnnm_dagster.matching.threads import kernel, thread_map

# A blast keeps every possible control, up to this many customers times days of sending.
_KEEP_ALL = 100_000
# For each send and kind of event: controls alike in recency and last amount, and in recency and frequency.
_PER_SEND = (3, 2)
# A campaign with fewer sends gets as many controls as one with this many.
_FEW_SENDS = 1500
# Each day, about this many customers are looked at for each send, and at least the second number in all.
_CANDIDATES = (100, 20_000)
_HOUR, _REGULAR_HOURS = 3600, 3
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
    everyone = everyone or (not cohort.triggered and known.sum() <= _KEEP_ALL)
    # What one day cannot fill, such as controls for a very large order, the days after it do.
    quotas = np.zeros((len(records.events), len(_PER_SEND), _STRATA), np.int64)
    per_send = np.multiply(_PER_SEND, -(-_FEW_SENDS // len(sent.who)))
    name, anchor = zlib.crc32(records.names[cohort.number].encode()), _anchor(cohort)
    bounds = np.r_[firsts, len(sent.who)]

    def candidates(number: int) -> tuple[Moments, list[tuple[NDArray, NDArray]]]:
        """One day's, and for each kind of event the strata of that day's sends and of these."""
        today = sent[np.arange(bounds[number], bounds[number + 1])]
        salt = pd.util.hash_array(np.array([name << 20 | days[number]]))
        share = 1.0 if everyone else max(_CANDIDATES[0] * len(today.who), _CANDIDATES[1]) / known[number]
        who = _stretch(records.hashes, salt, share)
        partner = (records.hashes[who] ^ salt) % np.uint64(len(today.who))
        found = Moments(who, today.when[partner])
        if anchor is not None:
            found = cohort.usable(_after_own_event(anchor, found, _lags(anchor, today)[partner]))
        found = found[(records.known[found.who] <= found.when) & is_free(busy, found)]
        kinds = () if everyone else records.events.values()
        return found, [(_strata(events, today), _strata(events, found)) for events in kinds]

    chosen = []
    for found, kinds in thread_map(candidates, range(len(days))):
        wanted = np.full(len(found.who), everyone)
        for strata, unfilled in zip(kinds, quotas, strict=False):
            for own, offered, each, left in zip(*strata, per_send, unfilled, strict=True):
                left += each * np.bincount(own, minlength=_STRATA)
                wanted |= _first_of_each(offered, left)
        chosen.append(found[wanted])
    return Moments(np.concatenate([one.who for one in chosen]), np.concatenate([one.when for one in chosen]))


def _lags(events: Timeline, moments: Moments) -> NDArray[np.int64]:
    """Seconds since each customer's last event, or zero if they had none."""
    latest = events.latest(moments.who, moments.when)
    return np.where(latest < 0, 0, moments.when - events.at[latest])


def _anchor(cohort: Cohort) -> Timeline | None:
    """The kind of event that the sends follow after a set delay, unless they keep to the clock."""
    if not (cohort.triggered and cohort.records.index.timed):
        return None

    def regularity(seconds: NDArray) -> int:
        return int(np.sort(np.unique(seconds // _HOUR, return_counts=True)[1])[-_REGULAR_HOURS:].sum())

    sent, best = cohort.measured, None
    most = max(regularity(sent.when % DAY), len(sent.who) // 2)
    for events in cohort.records.events.values():
        lags = _lags(events, sent)
        if (regular := regularity(lags[lags > 0])) > most:
            best, most = events, regular
    return best


def _after_own_event(events: Timeline, found: Moments, lags: NDArray[np.int64]) -> Moments:
    """Each candidate's moments of that day which come as long after an event of their own as a send did.

    People shop at the same hour each week, so a window that starts half a day later holds other visits.
    """
    since = found.when - found.when % DAY - lags
    rows, places = events.within(found.who, since, since + DAY * (lags > 0))
    who = np.r_[found.who[rows], found.who[lags == 0]]
    return Moments(who, np.r_[events.at[places] + lags[rows], found.when[lags == 0]])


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
        quotas[stratum] -= taken[row]
    return taken
