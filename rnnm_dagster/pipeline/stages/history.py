"""Keeping each refresh's lifts, and saying which moved and why."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import pandas as pd

from rnnm_dagster.pipeline.portfolio import Overview, overview
from rnnm_dagster.pipeline.session import Session, now
from rnnm_dagster.pipeline.versions import digest, numbers_version
from rnnm_dagster.warehouse.publish import linked_refresh
from rnnm_dagster.warehouse.tables.operation import LIFT_CHANGES, LIFT_HISTORY, REFRESHES

Row = dict[str, Any]
Key = tuple[str, str]

_FIGURES = ("lift", "lift_low", "lift_high")
_CAUSES = ("data_hash", "settings_hash", "holdouts", "holdouts_hash", "code_version")
_LIFTS = """
SELECT l, c.data_hash, [c.reading_hash, c.options, c.holdout_share::VARCHAR, c.control_is_offer::VARCHAR],
    c.attributes, r.randomised, t::VARCHAR
FROM corrected_lift l JOIN campaigns c USING (campaign) JOIN raw_campaigns r USING (campaign, outcome)
LEFT JOIN (SELECT campaign, outcome, holdout_att, holdout_se FROM holdout_lift WHERE design = 'lift_test') t
    USING (campaign, outcome)"""
# A holdout is known by its data, not its estimate, which new settings or code would move too.
_HOLDOUTS = """
SELECT campaign, outcome, c.data_hash, if(h.design = 'lift_test', [h.holdout_att, h.holdout_se], NULL)
FROM discrepancy JOIN campaigns c USING (campaign) JOIN holdout_lift h USING (campaign, outcome)
WHERE trains"""


def record(session: Session) -> None:
    """Enter the coming refresh in the history. If it is never published, the next one takes its number."""
    store, view, settings = session.store, overview(session), session.settings
    view.require("discrepancy", "corrected_lift")
    # A kill may fall between the swap of the link and the note of it.
    last = max(session.fact("published") or 0, linked_refresh(session.home) or 0)
    stamp = {"refresh_id": last + 1, "refreshed_at": now()}
    before = _by_key(row for (row,) in store.rows("SELECT h FROM lift_history h WHERE refresh_id = ?", last))
    lifts = _by_key(row | stamp for row in _lifts(view, before))
    ((campaigns, failed),) = store.rows("SELECT count(*), count(reason) FROM campaign_status")
    refresh = stamp | {
        "run_id": session.run_id,
        "code_version": numbers_version(),
        "settings": settings.model_dump_json(exclude={"dask_address"}),
        "simulated": settings.simulated,
        "currency": settings.currency,
        "campaigns": campaigns,
        "failed": failed,
        "problem": session.fact("lift_tests_problem"),
    }
    changes = [change | stamp for change in _changes(before, lifts)]
    outdated = "refresh_id > ? OR refreshed_at < ?", last, now() - timedelta(days=settings.history_days)
    with store.transaction():
        for table, rows in (
            (REFRESHES, [refresh]),
            (LIFT_HISTORY, list(lifts.values())),
            (LIFT_CHANGES, changes),
        ):
            store.replace(
                table, pd.DataFrame(rows), outdated[0] + " AND refresh_id <> ?", *outdated[1:], last
            )
        session.note("recorded", [last + 1, view.hashes["corrected_lift"]])


def _by_key(rows: Any) -> dict[Key, Row]:
    return {(row["campaign"], row["outcome"]): row for row in rows}


def _lifts(view: Overview, before: dict[Key, Row]) -> Iterator[Row]:
    store, code = view.session.store, numbers_version()
    holdouts = {row[:2]: int(digest(row), 16) for row in store.rows(_HOLDOUTS)}
    counts, together = Counter(outcome for _, outcome in holdouts), defaultdict[str, int](int)
    for (_, outcome), value in holdouts.items():
        together[outcome] ^= value
    for lift, data_hash, own, attributes, randomised, test in store.rows(_LIFTS):
        key = lift["campaign"], lift["outcome"]
        others = 0 if randomised else together[key[1]] ^ holdouts.get(key, 0)
        causes = {
            "data_hash": data_hash,
            "settings_hash": digest(own, None if randomised else [attributes, view.model_settings]),
            "holdouts": 0 if randomised else counts[key[1]],
            "holdouts_hash": digest(others, test),
            "code_version": code,
        }
        if lift["stale"] and key in before and not _moved(before[key], lift):
            causes = {name: before[key][name] for name in _CAUSES}
        yield lift | causes


def _moved(old: Row, new: Row) -> bool:
    if old["evidence"] != new["evidence"]:
        return True
    return not all(math.isclose(old[name] or 0, new[name] or 0, rel_tol=1e-9) for name in _FIGURES)


def _changes(before: dict[Key, Row], after: dict[Key, Row]) -> Iterator[Row]:
    for key in before.keys() | after.keys():
        old, new = before.get(key, {}), after.get(key, {})
        if old and new and not _moved(old, new):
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
            "reason": _why(old, new) if old and new else "added" if new else "removed",
        }


def _why(old: Row, new: Row) -> str:
    gained = new["holdouts"] > old["holdouts"]
    causes = {
        "new data": old["data_hash"] != new["data_hash"],
        "a new holdout": gained,
        "holdouts changed": not gained and old["holdouts_hash"] != new["holdouts_hash"],
        "settings": old["settings_hash"] != new["settings_hash"],
        "code": old["code_version"] != new["code_version"],
    }
    return ", ".join(cause for cause, applies in causes.items() if applies) or "other campaigns"
