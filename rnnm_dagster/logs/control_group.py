"""Who is in the global control group, whom it can be compared with, and whether it looks random."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnnm_dagster.logs.columns import DAY, NEVER
from rnnm_dagster.logs.index import as_day
from rnnm_dagster.logs.records import Records
from rnnm_dagster.logs.timeline import Numbers

FEWEST_MEMBERS = 100
_LARGEST_ARM = 150_000
_HISTORY = np.array([-NEVER, -112 * DAY, -28 * DAY, -7 * DAY, 0])
# Events have to run this long before they show who is a customer.
_SETTLING = 28 * DAY
_CLEAR_Z, _SUSPECT_Z = 4, 2.5
_STRATUM = 91 * DAY


@dataclass(frozen=True)
class Population:
    """A sample of the customers. `spells` has the row, from and until of each time in the group.

    stands_for: how many customers each row represents. entered: their sign-up or first event.
    strata: 0 for those who were there at the draw, and then by when they entered.
    history: (rows, features), from before the draw. start: from when the arms can be compared.
    problem: why they cannot be at all.
    """

    who: Numbers
    stands_for: NDArray[np.float64]
    entered: Numbers
    strata: Numbers
    history: NDArray[np.float64]
    spells: pd.DataFrame
    start: int
    problem: str | None

    def arms(self, since: int, until: int) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Of those who had entered: the members throughout, and those who were never one in that time."""
        spells, present = self.spells, self.entered <= since
        inside = (spells["until"].clip(upper=until) - spells["from"].clip(lower=since)).clip(lower=0)
        seconds = np.bincount(spells["row"], inside, len(self.who))
        return present & (seconds >= until - since), present & (seconds == 0)


def population(records: Records, group: pd.DataFrame) -> Population:
    """`group` has the group's rows of `Records.holdouts`."""
    first_send = int(records.sends.at.min())
    draw = int(group["from"].min()) or first_send
    founded = max(draw, min(span.start for span in records.index.coverage.values()) + _SETTLING)
    entered, member = _entered(records), np.zeros(len(records.known), bool)
    member[group["who"]] = True
    early, eligible = entered <= founded, entered < records.end
    # A group that took in no newcomers has only dormant customers to set against them.
    if _difference(member[eligible, None] * 1.0, early[eligible]) > _SUSPECT_Z:
        eligible &= early
    stands_for = np.zeros(len(member))
    for arm in (np.flatnonzero(eligible & member), np.flatnonzero(eligible & ~member)):
        stands_for[arm[:_LARGEST_ARM]] = max(len(arm) / _LARGEST_ARM, 1)
    who = np.flatnonzero(stands_for)
    spells = group[stands_for[group["who"]] > 0]
    history, member, early = _history(records, who, draw), member[who], early[who]
    problem = None
    if min(member.sum(), (~member).sum()) < FEWEST_MEMBERS:
        problem = (
            f"It has {member.sum():,} members with a sign-up or an event, against {(~member).sum():,} other "
            f"customers, and needs {FEWEST_MEMBERS} of each."
        )
    elif (z := _difference(np.arcsinh(history[early]), member[early])) > _CLEAR_Z:
        problem = (
            f"Its members already differed from other customers before {as_day(draw)}, by {z:.0f} standard "
            "errors, so it does not look drawn at random from all of them. If it was drawn before that day, "
            "give the date in `from`."
        )
    return Population(
        who,
        stands_for[who],
        entered[who],
        np.where(early, 0, 1 + (entered[who] - founded) // _STRATUM),
        history,
        spells[["from", "until"]].assign(row=who.searchsorted(spells["who"])),
        max(founded, first_send),
        problem,
    )


def _entered(records: Records) -> Numbers:
    """Never by a send, which only one arm can get."""
    entered = np.where(records.signed_up > 0, records.signed_up, NEVER)
    for events in records.events.values():
        seen = np.flatnonzero(np.diff(events.starts))
        entered[seen] = np.minimum(entered[seen], events.at[events.starts[seen]].astype(np.int64) + 1)
    return entered


def _history(records: Records, who: Numbers, draw: int) -> NDArray[np.float64]:
    columns = []
    for name, events in records.events.items():
        counts, sums = events.totals(who, np.full(len(who), draw), _HISTORY)
        columns += [*counts, counts.any(axis=0), *(sums if records.logs.events[name].amount else ())]
    history = np.column_stack(columns).astype(float)
    # One wholesale buyer must not set a slope.
    return history.clip(*np.quantile(history, [0.001, 0.999], axis=0)) if len(who) else history


def _difference(values: NDArray, side: NDArray[np.bool_]) -> float:
    """The largest gap between two sides in any column's mean, in standard errors."""
    if side.all() or not side.any():
        return 0.0
    error = values.std(axis=0) * np.sqrt(1 / side.sum() + 1 / (~side).sum())
    gap = np.abs(values[side].mean(axis=0) - values[~side].mean(axis=0))
    varies = np.ptp(values, axis=0) > 0
    return float((gap[varies] / error[varies]).max(initial=0))
