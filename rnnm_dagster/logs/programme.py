"""The global control group against everybody else, period by period, and the sends that set them apart."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnnm_dagster.config.logs import LogOutcome
from rnnm_dagster.logs.columns import DAY
from rnnm_dagster.logs.control_group import FEWEST_MEMBERS, Population, population
from rnnm_dagster.logs.index import as_time
from rnnm_dagster.logs.records import GLOBAL, Records
from rnnm_dagster.logs.timeline import Numbers

_WEEK, _PERIODS = 7, 64
_FEWEST_IN_STRATUM = 10
# Members who get over this share of the others' sends were not withheld in any useful sense.
_LEAKED = 0.8


class _Episodes(NamedTuple):
    """In order of time."""

    row: Numbers
    campaign: Numbers
    at: Numbers


def compare_control_group(records: Records) -> dict[str, Any]:
    """As JSON values: the `problem` that keeps the group from being used, or else `outcomes`. Each has:

    periods: since, until, att (per customer), mean (of the others), customers (others) and members.
    covariance: of att. binary: it is an `any` outcome. windows: each campaign's, in days.
    gaps: by period and campaign, how much of its effect att holds if that builds up evenly (`gap`) or comes
        at once (`early`), and how much of the first and second window `after` and `later` its own.
    """
    group = records.holdouts[records.holdouts["campaign"] == GLOBAL]
    if group.empty:
        return {}
    people = population(records, group)
    if people.problem:
        return {"problem": people.problem}
    episodes, alike = _episodes(records, people.who), defaultdict[tuple, dict](dict)
    outcomes: dict[str, Any] = {}
    for name, outcome in records.logs.outcomes.items():
        alike[tuple(_periods(records, outcome, people.start))][name] = outcome
    sent = np.zeros(2)
    for periods, wanted in alike.items():
        found, own = _compare(records, people, episodes, periods, wanted)
        outcomes, sent = outcomes | found, sent + own
    if not outcomes:
        return {"problem": f"The events do not yet cover a whole period with {FEWEST_MEMBERS} members in it."}
    if sent[0] >= _LEAKED * sent[1]:
        return {"problem": "Its members were sent about as much as other customers. Check the list."}
    return {"outcomes": outcomes}


def _periods(records: Records, outcome: LogOutcome, start: int) -> list[tuple[int, int]]:
    """Equal parts of calendar quarters, so that a new day's events leave the earlier periods alone."""
    span = records.index.coverage[outcome.events]
    start = max(start, span.start)
    # Whether anybody bought is comparable with a campaign's lift only over about as many days.
    days = records.logs.window_days if outcome.any else max(_WEEK, (span.end - start) / DAY / _PERIODS)
    periods = []
    for quarter in pd.period_range(as_time(start), as_time(span.end), freq="Q"):
        first, stop = (int(one.start_time.timestamp()) // DAY for one in (quarter, quarter + 1))
        edges = np.linspace(first, stop, max(round((stop - first) / days), 1) + 1).round().astype(int) * DAY
        for since, until in pairwise(edges.tolist()):
            least, since = 0.75 * (until - since) if outcome.any else DAY, max(since, start)
            broken = any(since < last and gap < until for gap, last in span.gaps)
            if until - since >= least and until <= span.end and not broken:
                periods.append((since, until))
    return periods[-2 * _PERIODS :]


def _episodes(records: Records, who: Numbers) -> _Episodes:
    sends = records.sends
    row, place = sends.within(who, np.zeros(len(who), np.int64), np.full(len(who), int(sends.at.max()) + 1))
    order = np.flatnonzero(records.opens[place])
    order = order[np.argsort(sends.at[place[order]], kind="stable")]
    return _Episodes(
        row[order], sends.value[place[order]].astype(int), sends.at[place[order]].astype(np.int64)
    )


def _compare(
    records: Records,
    people: Population,
    episodes: _Episodes,
    periods: tuple[tuple[int, int], ...],
    outcomes: dict[str, LogOutcome],
) -> tuple[dict[str, Any], NDArray]:
    """Also the episodes per member and per other customer."""
    names, sent = np.array([*records.names, ""], object), np.zeros(2)
    rows: dict[str, list] = defaultdict(list)
    residuals: dict[str, list] = defaultdict(list)
    weights, gaps = [], list[pd.DataFrame]()
    for since, until, contrast in _contrasts(people, periods):
        for name, outcome in outcomes.items():
            when, edges = np.full(len(contrast.rows), since), np.array([0, until - since])
            counts, sums = records.events[outcome.events].totals(people.who[contrast.rows], when, edges)
            values = (sums if outcome.sum else counts > 0 if outcome.any else counts)[0].astype(float)
            others = contrast.rows[~contrast.member]
            rows[name].append(
                {
                    "since": since,
                    "until": until,
                    "att": contrast.weights @ values,
                    "mean": values[~contrast.member].mean(),
                    "customers": round(people.stands_for[others].sum()),
                    "members": round(people.stands_for[contrast.rows[contrast.member]].sum()),
                }
            )
            residuals[name].append(contrast.spread(contrast.residuals(values) / np.sqrt(len(values))))
        weights.append(contrast.spread(contrast.weights))
        own = _gaps(records.windows, episodes, weights[-1], since, until)
        gaps.append(own.assign(period=len(gaps), campaign=names)[own.any(axis=1)])
        inside = episodes.row[slice(*episodes.at.searchsorted([since, until]))]
        received = np.bincount(inside, minlength=len(people.who))[contrast.rows]
        sent += received[contrast.member].mean(), received[~contrast.member].mean()
    if not weights:
        return {}, sent
    table, shared = pd.concat(gaps), _products(weights)
    windows = {name: int(days) for name, days in zip(names, records.windows // DAY, strict=True)}
    found = {
        name: {
            "binary": bool(outcome.any),
            "periods": pd.DataFrame(rows[name]).to_dict("list"),
            # Both arms' residuals serve for each. A small group's own would be least where it bought least.
            "covariance": (shared * _products(residuals[name])).tolist(),
            "gaps": table.to_dict("list"),
            "windows": windows,
        }
        for name, outcome in outcomes.items()
    }
    return found, sent


class _Contrast:
    """The others' mean less the members', within strata and adjusted for history, as a weight on each row."""

    def __init__(self, people: Population, rows: Numbers, member: NDArray[np.bool_]) -> None:
        self.rows, self.member, self._size = rows, member, len(people.who)
        self._cells = 2 * people.strata[rows] + member
        self._counts = np.bincount(self._cells)[self._cells]
        share = np.bincount(people.strata[rows], ~member)[people.strata[rows]] / (~member).sum()
        plain, history = np.where(member, -share, share) / self._counts, people.history[rows]
        self._centred = np.column_stack([self._within(column) for column in history.T])
        products = self._centred.T @ self._centred
        sizes = np.sqrt(np.outer(*[np.where(np.diag(products) > 1e-9, np.diag(products), np.inf)] * 2))
        self._inverse = np.linalg.pinv(products / sizes, 1e-8, hermitian=True) / sizes
        self.weights = plain - self._centred @ (self._inverse @ (plain @ history))

    def residuals(self, values: NDArray) -> NDArray:
        return self._within(values) - self._centred @ (self._inverse @ (values @ self._centred))

    def spread(self, values: NDArray) -> NDArray[np.float32]:
        """Over the whole population, with zero for those who are left out."""
        whole = np.zeros(self._size, np.float32)
        whole[self.rows] = values
        return whole

    def _within(self, values: NDArray) -> NDArray:
        return values - np.bincount(self._cells, values)[self._cells] / self._counts


def _contrasts(
    people: Population, periods: tuple[tuple[int, int], ...]
) -> Iterator[tuple[int, int, _Contrast]]:
    contrast = None
    for since, until in periods:
        member, other = people.arms(since, until)
        fewer = np.minimum(np.bincount(people.strata, member), np.bincount(people.strata, other))
        rows = np.flatnonzero((member | other) & (fewer[people.strata] >= _FEWEST_IN_STRATUM))
        if min(member[rows].sum(), other[rows].sum()) < FEWEST_MEMBERS:
            continue
        if not (
            contrast and np.array_equal(rows, contrast.rows) and np.array_equal(member[rows], contrast.member)
        ):
            contrast = _Contrast(people, rows, member[rows])
        yield since, until, contrast


def _gaps(windows: Numbers, episodes: _Episodes, weights: NDArray, since: int, until: int) -> pd.DataFrame:
    """A row for each campaign. Members' sends count against it, which allows for leaks."""
    near = slice(*episodes.at.searchsorted([since - 3 * windows.max(), until]))
    row, campaign, at = (column[near] for column in episodes)
    window, weight, shares = windows[campaign], weights[row], {"early": at >= since}
    for step, name in enumerate(("gap", "after", "later")):
        inside = np.minimum(at + (step + 1) * window, until) - np.maximum(at + step * window, since)
        shares[name] = np.maximum(inside, 0) / window
    return pd.DataFrame(
        {name: np.bincount(campaign, weight * own, len(windows)) for name, own in shares.items()}
    )


def _products(rows: list[NDArray]) -> NDArray[np.float64]:
    total = np.zeros((len(rows),) * 2)
    for first in range(0, len(rows[0]), 20_000):
        part = np.array([row[first : first + 20_000] for row in rows], float)
        total += part @ part.T
    return total
