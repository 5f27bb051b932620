"""A campaign's own holdout in the logs, and whom it was drawn from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rnnm_dagster.logs.cohort import Cohort, Moments
from rnnm_dagster.logs.columns import DAY, NEVER
from rnnm_dagster.logs.records import GLOBAL
from rnnm_dagster.logs.timeline import Numbers, Timeline, open_episodes

_CLEAR_Z = 4
_COMPARED = 20_000


@dataclass(frozen=True)
class Holdout:
    """members: at the moments when they would have been sent the campaign.

    of_audience: all would have been. Otherwise they were drawn from all customers, before the targeting.
    """

    members: Moments
    of_audience: bool = True
    note: str | None = None


def own_holdout(cohort: Cohort) -> Holdout:
    records, sent = cohort.records, cohort.episodes
    rows = records.holdouts[records.holdouts["campaign"] == cohort.number]
    dated = rows[rows["at"] != NEVER]
    if len(dated):
        times = Timeline.of(
            len(records.known), dated["who"].to_numpy(), dated["at"].to_numpy(), np.zeros(len(dated))
        )
        opens = open_episodes(*times, np.array([cohort.window]))
        return Holdout(Moments(times.owners(), cohort.moment_of(times.at.astype(np.int64)))[opens])
    if cohort.triggered or not len(rows):
        note = "Its holdout does not say when each send would have gone (`at`), so it serves as controls."
        return Holdout(sent[np.empty(0, int)], note=note if len(rows) else None)
    who = rows["who"].to_numpy()
    members = Moments(who, np.sort(sent.when)[records.hashes[who] % np.uint64(len(sent.who))])
    members = members[(rows["from"].to_numpy() <= members.when) & (members.when < rows["until"].to_numpy())]
    members = members[np.unique(members.who, return_index=True)[1]]
    assert records.logs.holdouts is not None
    declared = records.logs.holdouts.drawn_from
    return Holdout(members, declared == "audience" if declared else _like_the_audience(cohort, members))


def busy_spans(cohort: Cohort, holdout: Holdout) -> Timeline:
    """When each customer is no control: in an episode, sent or withheld, or in the global control group."""
    records = cohort.records
    group = records.holdouts[records.holdouts["campaign"] == GLOBAL]
    episodes = (cohort.episodes, holdout.members)
    who = np.concatenate([group["who"], *(one.who for one in episodes)])
    since = np.concatenate([group["from"], *(one.when for one in episodes)])
    until = np.concatenate([group["until"], *(one.when + cohort.window for one in episodes)])
    if not holdout.of_audience:
        # Members would otherwise be controls on a blast's earlier days.
        since[len(since) - len(holdout.members.who) :] = 0
    return Timeline.of(len(records.known), who, since, until)


def _like_the_audience(cohort: Cohort, members: Moments) -> bool:
    """True unless the members clearly differ from those who were sent it, and are more like everybody."""
    members, sent = cohort.usable(members), cohort.measured
    if min(len(members.who), len(sent.who)) < 2:
        return True
    moment = int(np.median(sent.when))
    everybody = np.flatnonzero(cohort.records.known <= moment)[:_COMPARED]
    held, audience, rest = (
        _traits(cohort, who[:_COMPARED], moment) for who in (members.who, sent.who, everybody)
    )

    def distance(other: pd.DataFrame) -> float:
        error = np.sqrt(held.var() / len(held) + other.var() / len(other))
        return float(((held.mean() - other.mean()).abs() / error.where(error > 0)).fillna(0).max())

    return distance(audience) < max(_CLEAR_Z, distance(rest))


def _traits(cohort: Cohort, who: Numbers, moment: int) -> pd.DataFrame:
    when, edges = np.full(len(who), moment), np.array([-NEVER, -112 * DAY, -28 * DAY, -7 * DAY, 0])
    totals = [each for events in cohort.records.events.values() for each in events.totals(who, when, edges)]
    own = cohort.records.profiles.reindex(who).select_dtypes(exclude="datetime").reset_index(drop=True)
    own = own.astype(dict.fromkeys(own.select_dtypes(exclude="category"), float))
    return pd.get_dummies(pd.DataFrame(np.arcsinh(np.vstack(totals).T)).join(own), dtype=float)
