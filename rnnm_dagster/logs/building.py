"""One campaign's customers, from the logs: a row for each send, control and withheld send."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rnnm_dagster import limits
from rnnm_dagster.config.definition import Definition
from rnnm_dagster.customers import Customers, FollowUp
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.parsing.bands import cut_into_bands
from rnnm_dagster.inputs.parsing.cells import from_series
from rnnm_dagster.inputs.parsing.labels import read_groups
from rnnm_dagster.logs import covariates
from rnnm_dagster.logs.cohort import Cohort, Moments, cohort_of
from rnnm_dagster.logs.columns import DAY
from rnnm_dagster.logs.controls import draw_controls, is_free
from rnnm_dagster.logs.follow_up import exposure, follow_up, other_sends
from rnnm_dagster.logs.holdouts import busy_spans, own_holdout
from rnnm_dagster.logs.index import as_day, as_time
from rnnm_dagster.logs.records import Records
from rnnm_dagster.logs.timeline import Timeline
from rnnm_dagster.messages import counted, fold, listing, quote

_FEWEST = 10
_EVEN_SAMPLE = 50_000
_CLEAR_Z = 4
# Arms whose exposure to other campaigns differs by less than this share of an episode are let pass.
_MATERIAL = 0.05


@dataclass(frozen=True)
class Built:
    """`row` is that of `log_campaigns`. With a `reason` in it, there are no customers to compare."""

    row: dict[str, Any]
    customers: Customers | None = None
    follow_up: FollowUp | None = None


def build_campaign(records: Records, name: str, definition: Definition) -> Built:
    cohort = cohort_of(records, records.names.index(name), definition.same_day)
    row = _describe(cohort)
    if row["reason"]:
        return Built(row)
    holdout = own_holdout(cohort)
    held = cohort.usable(holdout.members)
    # A holdout of all customers is compared with all the others, so none can be sampled away.
    controls = draw_controls(cohort, busy := busy_spans(cohort, holdout), everyone=not holdout.of_audience)
    row["usual"] = _usual(cohort, busy, definition)
    if not holdout.of_audience:
        controls = controls[np.unique(controls.who, return_index=True)[1]]
        controls = controls[~np.isin(controls.who, cohort.episodes.who)]
    # A member who was sent it all the same is compared as a member.
    sent = cohort.measured[~np.isin(_pairs(cohort.measured), _pairs(held))]
    if len(controls.who) < _FEWEST:
        controls = controls[np.empty(0, int)]
    if min(len(sent.who), max(len(controls.who), len(held.who))) < _FEWEST:
        return Built(row | {"reason": "It went to all known customers, so nobody is left to compare with."})
    groups = (controls, sent, held)
    rows = Moments(*(np.concatenate([getattr(one, part) for one in groups]) for part in ("who", "when")))
    order = np.lexsort([rows.when, rows.who])
    rows, arm = rows[order], np.repeat(np.arange(3), [len(one.who) for one in groups])[order]
    limits.check_size(f"The campaign {quote(name)}, with its controls", len(arm))
    customers = _customers(cohort, rows, arm == 1, definition)
    others = other_sends(cohort, rows)
    if len(held.who) >= _FEWEST:
        customers = _with_holdout(customers, arm == 2, holdout.of_audience)
        row["holdout_shared"] = _unequally_exposed(
            others, arm == 2, arm == 1 if holdout.of_audience else arm < 2
        )
    elif len(held.who):
        customers = replace(customers, holdout=arm == 2, ghost=arm == 2, holdout_of_audience=True)
    row["notes"] = " ".join(filter(None, [row["notes"], holdout.note])) or None
    if reason := _inseparable(customers):
        return Built(row | {"reason": reason})
    return Built(row, customers, follow_up(cohort, rows, definition.outcomes, others))


def describe_columns(customers: Customers) -> pd.DataFrame:
    """The rows of `campaign_columns`."""
    frames = {"covariate": customers.covariates, "outcome": customers.outcomes}
    return pd.DataFrame(
        {
            "column": name,
            "role": role,
            "kind": {"O": "category", "M": "date"}.get(column.dtype.kind, "number"),
            "understood": "built from the logs"
            if role == "outcome" or name in customers.known_before
            else "in customers",
            "missing": int(column.isna().sum()),
        }
        for role, frame in frames.items()
        for name, column in frame.items()
    )


def _usual(cohort: Cohort, busy: Timeline, definition: Definition) -> str:
    """As JSON, each outcome's mean in an even sample of the customers who could have been controls."""
    records, when = cohort.records, np.sort(cohort.measured.when)
    who = np.flatnonzero(records.known <= when[-1])[:_EVEN_SAMPLE]
    rows = Moments(who, when[records.hashes[who] % np.uint64(len(when))])
    rows, window = (
        rows[(records.known[who] <= rows.when) & is_free(busy, rows)],
        np.array([cohort.window // DAY]),
    )
    wanted = {name: records.logs.outcomes[name] for name in definition.outcomes if len(rows.who)}
    return json.dumps(
        {name: covariates.measure(records, one, rows, window).mean() for name, one in wanted.items()}
    )


def _pairs(moments: Moments) -> np.ndarray:
    return moments.who << 32 | moments.when


def _describe(cohort: Cohort) -> dict[str, Any]:
    records, when, measured = cohort.records, cohort.episodes.when, len(cohort.measured.who)
    waiting = np.sort(when[when + cohort.window > records.end])
    due = (
        int(waiting[min(max(_FEWEST - measured, 1), len(waiting)) - 1] + cohort.window)
        if cohort.pending
        else None
    )
    notes = [f"{counted(count, 'send')} cannot be measured: {why}." for why, count in cohort.left_out.items()]
    reason, lost = (
        None,
        sum(count for why, count in cohort.left_out.items() if why.startswith("nothing was known")),
    )
    if lost > measured + cohort.pending or measured + cohort.pending < _FEWEST:
        reason = " ".join(notes) or f"It has under {_FEWEST} sends that can be measured."
    elif measured < _FEWEST and due:
        reason = f"Its window is still open. Its lift is due when the logs reach {as_day(due)}."
        if late := records.lagging():
            reason += f" {quote(late)} is behind the others: it stops on {as_day(records.end)}."
    if repeats := cohort.sends - len(when):
        notes.append(f"{counted(repeats, 'send')} repeat one whose window was open, and count as part of it.")
    return {
        "triggered": cohort.triggered,
        "window_days": cohort.window // DAY,
        "first_sent_at": as_time(when.min() - cohort.delay),
        "last_sent_at": as_time(when.max() - cohort.delay),
        "n_sends": len(when),
        "n_measured": measured,
        "quarters": _by_quarter(cohort.measured.when - cohort.delay),
        "n_pending": cohort.pending,
        "maturity": "final" if not cohort.pending else "provisional" if measured >= _FEWEST else "maturing",
        "due_at": as_time(due) if due and measured < _FEWEST else None,
        "final_at": as_time(when.max() + cohort.window),
        "holdout_shared": False,
        "reason": reason,
        "notes": " ".join(notes) or None,
    }


def _by_quarter(seconds: np.ndarray) -> str:
    days, counts = np.unique(seconds // DAY, return_counts=True)
    quarters = pd.to_datetime(days, unit="D").to_period("Q").astype(str)
    return pd.Series(counts).groupby(quarters).sum().to_json()


def _customers(cohort: Cohort, rows: Moments, treated: np.ndarray, definition: Definition) -> Customers:
    records, window = cohort.records, np.array([cohort.window // DAY])
    history, profiles = covariates.look_backs(cohort, rows), covariates.profiles(records, rows)
    known = pd.concat(
        [history, profiles.drop(columns=history.columns.intersection(profiles.columns))], axis=1
    )
    people = records.index.customers.iloc[rows.who].reset_index(drop=True)
    labels = pd.DataFrame({"id": people["label"].astype("string").fillna(people["id"].astype("string"))})
    labels["moment"] = rows.when.astype("datetime64[s]")
    if (rows.who[1:] == rows.who[:-1]).any():
        labels["cluster"] = people["id"]
    return Customers(
        covariates=known,
        outcomes=pd.DataFrame(
            {
                name: covariates.measure(records, records.logs.outcomes[name], rows, window)[0]
                for name in definition.outcomes
            }
        ),
        treated=treated,
        labels=labels,
        exact=_groups(known, definition.exact, "exact"),
        segments=_groups(known, definition.segments, "segments", treated),
        exposure=exposure(cohort, rows, window)[0],
        known_before=tuple(history.columns),
    )


def _groups(
    known: pd.DataFrame, names: tuple[str, ...], key: str, exposed: np.ndarray | None = None
) -> pd.DataFrame:
    """Given who was `exposed`, numbers and dates are cut into bands."""
    groups, columns = {}, {fold(name): name for name in known}
    for name in names:
        if fold(name) not in columns:
            raise InputError(
                f"`{key}` names {quote(name)}, which is no covariate. They are {listing(list(known), 60)}."
            )
        cells = from_series(known[columns[fold(name)]])
        bands = None if exposed is None else cut_into_bands(cells, exposed)
        groups[name] = read_groups(cells) if bands is None else bands
    return pd.DataFrame(groups)


def _with_holdout(customers: Customers, held: np.ndarray, of_audience: bool) -> Customers:
    if not (~customers.treated & ~held).any():
        return replace(customers, randomised=True, control_arm=held)
    return replace(
        customers, holdout=held, ghost=held if of_audience else None, holdout_of_audience=of_audience
    )


def _unequally_exposed(others: pd.DataFrame, held: np.ndarray, offered: np.ndarray) -> bool:
    """Whether, inside its windows, the holdout was kept from other campaigns too, or given them instead."""
    total = np.bincount(others["row"], others["share"], len(held))
    gap = abs(total[offered].mean() - total[held].mean())
    error = total[held | offered].std() * np.sqrt(1 / held.sum() + 1 / offered.sum())
    return bool(gap > max(_MATERIAL, _CLEAR_Z * error))


def _inseparable(customers: Customers) -> str | None:
    compared = np.ones(len(customers), bool) if customers.holdout is None else ~customers.holdout
    sent, unsent = (np.flatnonzero(compared & (customers.treated == arm)) for arm in (True, False))
    for name, column in customers.covariates.items():
        values = column.cat.codes.to_numpy() if column.dtype == "category" else column.to_numpy()
        first, second = values[sent[0]], values[unsent[0]]
        if first != second and (values[sent] == first).all() and (values[unsent] == second).all():
            return f'It went to exactly the customers that "{name}" marks, so nobody is left to compare with.'
    return None
