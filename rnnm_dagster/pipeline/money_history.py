"""Keeping each refresh's profits and verdicts, and saying which moved and why."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from rnnm_dagster.pipeline import history
from rnnm_dagster.pipeline.history import Row, Rows

TERMS = {"cost": "cost", "margin": "margin", "value_per_conversion": "value per conversion"}
_COMPARED = ("verdict", "profit", "cost", "margin")


def entries(
    money: pd.DataFrame, campaigns: pd.DataFrame, defaults: Mapping[str, Any], code_version: str
) -> Iterator[Row]:
    """Each campaign's money, with the terms that it was worked out from."""
    given = {row["campaign"]: row for row in history.records(campaigns)}
    for row in history.records(money):
        own = given[row["campaign"]]
        yield row | {
            "outcome": own["revenue"] or own["conversion"],
            "stated_cost": own["cost"],
            "margin": own["margin"],
            "value_per_conversion": None if own["revenue"] else own["value_per_conversion"],
            "defaults": " ".join(term for term in TERMS if own[term] == defaults.get(term)),
            "code_version": code_version,
        }


def changes(before: Rows, after: Rows, lifts: tuple[Rows, Rows]) -> Iterator[Row]:
    """`lifts` are the same two refreshes of `lift_history`. With no earlier money, nothing is compared."""
    for key in before.keys() | after.keys() if before else ():
        old, new = before.get(key, {}), after.get(key, {})
        if _moved(old, new):
            yield {
                "campaign": key[0],
                **{name: new.get(name) for name in _COMPARED},
                **{f"previous_{name}": old.get(name) for name in _COMPARED},
                "reason": _why(old, new, lifts) if old and new else "added" if new else "removed",
            }


def _differs(old: Row, new: Row, name: str) -> bool:
    first, second = old.get(name), new.get(name)
    if isinstance(first, float) and isinstance(second, float):
        return not math.isclose(first, second, rel_tol=1e-9)
    return first != second


def _moved(old: Row, new: Row) -> bool:
    if not (old and new):
        return (old or new)["profit"] is not None
    figures = ("verdict", "no_verdict", "profit", "cost", "value_per_conversion")
    return any(_differs(old, new, name) for name in figures)


def _why(old: Row, new: Row, lifts: tuple[Rows, Rows]) -> str:
    if new["no_verdict"] == "stale":
        return "its refresh failed"
    causes = ["it refreshed again"] * (old["no_verdict"] == "stale")
    for term, name in TERMS.items():
        if _differs(old, new, "stated_cost" if term == "cost" else term):
            shared = all(term in row["defaults"].split() for row in (old, new))
            causes.append(f"{'the default' if shared else 'its'} {name}")
    earlier, later = (rows.get((new["campaign"], new["outcome"])) for rows in lifts)
    if old["outcome"] != new["outcome"]:
        causes.append("settings")
    elif earlier and later and history.moved(earlier, later):
        causes.append(history.why(earlier, later))
    if causes:
        return ", ".join(causes)
    if old["code_version"] != new["code_version"]:
        return "code"
    # A verdict also waits for windows to close, and depends on which other campaigns were tested.
    return history.why(earlier, later) if earlier and later else "new data"
