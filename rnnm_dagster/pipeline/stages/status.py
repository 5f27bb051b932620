"""Settling each campaign: all of its new rows stand, or all of them go back to the last good ones."""

from rnnm_dagster.errors import InputError
from rnnm_dagster.pipeline.batch import Batch
from rnnm_dagster.pipeline.portfolio import summaries
from rnnm_dagster.pipeline.session import Session, now
from rnnm_dagster.pipeline.versions import numbers_version
from rnnm_dagster.warehouse.format import LAST_GOOD
from rnnm_dagster.warehouse.tables.catalogue import CAMPAIGN_TABLES

_UNSETTLED = f"""
SELECT campaign, reason IS NOT NULL FROM listed_campaigns WHERE campaign IN (
    SELECT campaign FROM (FROM main.campaign_stages EXCEPT FROM {LAST_GOOD}.campaign_stages)
)"""
_STATUS = f"""
SELECT campaign, if(l.reason IS NULL, 'ok', 'failed') AS status, l.reason, l.stage,
    l.reason IS NOT NULL AND campaign IN (SELECT campaign FROM {LAST_GOOD}.campaigns) AS stale,
    if(l.reason IS NULL, ?, s.last_good_at) AS last_good_at
FROM listed_campaigns l LEFT JOIN campaign_status s USING (campaign)"""


def settle(session: Session) -> None:
    store = session.store
    session.plans(after="holdout_lift")
    _fail_unusable(session, [name for name, failed in store.rows(_UNSETTLED) if not failed])
    unsettled = store.rows(_UNSETTLED)
    with store.transaction():
        store.copy(CAMPAIGN_TABLES, [name for name, failed in unsettled if not failed], "main", LAST_GOOD)
        store.copy(CAMPAIGN_TABLES, [name for name, failed in unsettled if failed], LAST_GOOD, "main")
        store.rows(f"CREATE OR REPLACE TEMPORARY TABLE new_status AS {_STATUS}", now())
        store.rows("DELETE FROM campaign_status; INSERT INTO campaign_status BY NAME FROM new_status")
        session.note("settled", numbers_version())
    session.shared.clear()
    if unsettled:
        session.discard_unused_files()


def _fail_unusable(session: Session, names: list[str]) -> None:
    """The bias model takes all campaigns at once, so one whose figures it would refuse must not reach it."""
    if not names:
        return
    from rnnm_dagster.calibration.campaigns import read_campaigns

    rows = summaries(session.store)
    rows = rows[rows["campaign"].isin(names)]
    try:
        read_campaigns(rows)
    except InputError:
        batch = Batch(session, "campaign_status")
        for name, own in rows.groupby("campaign"):
            with batch.isolating(str(name)):
                read_campaigns(own)
