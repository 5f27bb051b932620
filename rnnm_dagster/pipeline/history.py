"""Keeping each refresh's lifts, and saying which moved and why."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

import pandas as pd

from rnnm_dagster.config.settings import Settings
from rnnm_dagster.pipeline.step import Step
from rnnm_dagster.warehouse.cache import digest, now
from rnnm_dagster.warehouse.publish import linked_refresh
from rnnm_dagster.warehouse.results import read_results
from rnnm_dagster.warehouse.schema import Table

Row = dict[str, Any]
Key = tuple[str, ...]
Rows = Mapping[Key, Row]

_FIGURES = ("lift", "lift_low", "lift_high")
_CAUSES = ("data_hash", "settings_hash", "holdouts", "holdouts_hash", "code_version")
_OWN_SETTINGS = ("reading_hash", "options", "holdout_share", "holdout_scope", "control_is_offer")


def begin_refresh(step: Step, code_version: str, statuses: pd.DataFrame, problems: Row) -> None:
    """Enter the coming refresh. If it is never published, the next one takes its number."""
    known = step.cache.state("results").facts.get("refresh_id", 0)
    last = max(known, linked_refresh(step.home) or 0)
    refresh = {"refresh_id": last + 1, "refreshed_at": now().isoformat(), "code_version": code_version}
    row = {
        "run_id": step.run_id,
        "code_version": code_version,
        "settings": step.settings.model_dump_json(exclude={"dask_address"}),
        "simulated": step.settings.simulated,
        "currency": step.settings.currency,
        "campaigns": len(statuses),
        "failed": statuses["reason"].count(),
        **problems,
    }
    append(step, refresh | {"last": last, "known": known}, [row])


def recorded(step: Step, table: Table, refresh_id: int) -> dict[Key, Row]:
    rows = step.cache.store.read(table, "refresh_id = ?", refresh_id)
    if rows.empty and refresh_id == linked_refresh(step.home):
        rows = read_results(step.home)[table.name].query("refresh_id == @refresh_id")
    return _by_key(rows, table.key[1:])


def append(step: Step, refresh: Mapping[str, Any], rows: Iterable[Row]) -> None:
    """Add a refresh's rows to the asset's table, and let go of those older than `history_days`."""
    store, table, last = step.cache.store, step.asset.table, refresh["last"]
    stamp = {
        "refresh_id": refresh["refresh_id"],
        "refreshed_at": datetime.fromisoformat(refresh["refreshed_at"]),
    }
    oldest = now() - timedelta(days=step.settings.history_days)
    with store.transaction():
        if last > refresh["known"] and step.home.results.exists():
            # The warehouse was restored from a backup, or made anew, and the published file knows more.
            later = read_results(step.home)[table.name]
            store.replace(
                table, later[later["refresh_id"] > refresh["known"]], "refresh_id > ?", refresh["known"]
            )
        outdated = "refresh_id > $1 OR (refreshed_at < $2 AND refresh_id <> $1)"
        store.replace(table, pd.DataFrame([row | stamp for row in rows]), outdated, last, oldest)
    step.facts = dict(refresh)


def lifts(
    tables: Mapping[str, pd.DataFrame],
    before: Rows,
    settings: Settings,
    code_version: str,
) -> Iterator[Row]:
    """Each lift, with hashes of what could have moved it."""
    counts, holdouts, discrepancies = (
        tables[name] for name in ("raw_campaigns", "holdout_lift", "discrepancy")
    )
    terms = {row["campaign"]: row for row in records(tables["campaigns"])}
    randomised = set(counts.loc[counts["randomised"], "campaign"])
    tests = {
        key: [row["holdout_att"], row["holdout_se"]]
        for key, row in _by_key(holdouts[holdouts["design"] == "lift_test"]).items()
    }
    # A holdout is known by its data, not its estimate, which new settings or code would move too.
    training = {
        key: int(digest([*key, terms[key[0]]["data_hash"], tests.get(key)]), 16)
        for key in _by_key(discrepancies[discrepancies["trains"]])
    }
    number, together = Counter(outcome for _, outcome in training), defaultdict[str, int](int)
    for (_, outcome), value in training.items():
        together[outcome] ^= value
    for outcome, quarters in tables["programme_lift"].groupby("outcome"):
        number[str(outcome)] += 1
        together[str(outcome)] ^= int(digest(quarters[["quarter", "lift", "total"]]), 16)
    model = settings.model_dump(include={"scale", "priors", "seed"})
    for key, lift in _by_key(tables["corrected_lift"]).items():
        own, modelled = terms[key[0]], key[0] not in randomised
        causes = {
            "data_hash": own["data_hash"],
            "settings_hash": digest(
                [own[name] for name in _OWN_SETTINGS],
                modelled and [own["attributes"], model, *filter(None, [own["date"]])],
            ),
            "holdouts": number[key[1]] if modelled else 0,
            "holdouts_hash": digest(
                together[key[1]] ^ training.get(key, 0) if modelled else 0, tests.get(key)
            ),
            "code_version": code_version,
        }
        if lift["stale"] and key in before and not moved(before[key], lift):
            causes = {name: before[key][name] for name in _CAUSES}
        yield lift | causes


def changes(before: Rows, after: Rows) -> Iterator[Row]:
    for key in before.keys() | after.keys():
        old, new = before.get(key, {}), after.get(key, {})
        if old and new and not moved(old, new):
            continue
        pair = old.get("lift"), new.get("lift")
        yield {
            "campaign": key[0],
            "outcome": key[1],
            "previous_lift": pair[0],
            "lift": pair[1],
            "change": None if None in pair else new["lift"] - old["lift"],
            "previous_evidence": old.get("evidence"),
            "evidence": new.get("evidence"),
            "reason": why(old, new) if old and new else "added" if new else "removed",
        }


def records(rows: pd.DataFrame) -> list[Any]:
    return rows.astype(object).where(rows.notna(), None).to_dict("records")


def _by_key(rows: pd.DataFrame, key: Key = ("campaign", "outcome")) -> dict[Key, Row]:
    return {tuple(row[name] for name in key): row for row in records(rows)}


def moved(old: Row, new: Row) -> bool:
    if old["evidence"] != new["evidence"]:
        return True
    return not all(math.isclose(old[name] or 0, new[name] or 0, rel_tol=1e-9) for name in _FIGURES)


def why(old: Row, new: Row) -> str:
    gained = new["holdouts"] > old["holdouts"]
    # Another version may hash the same settings and holdouts otherwise.
    same_code = old["code_version"] == new["code_version"]
    causes = {
        "new data": old["data_hash"] != new["data_hash"],
        "a new holdout": gained,
        "holdouts changed": same_code and not gained and old["holdouts_hash"] != new["holdouts_hash"],
        "settings": same_code and old["settings_hash"] != new["settings_hash"],
        "code": not same_code,
    }
    return ", ".join(cause for cause, applies in causes.items() if applies) or "other campaigns"
