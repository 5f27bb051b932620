"""Each campaign's pointer to its last complete set of results. To fail is only to leave it where it is."""

from collections.abc import Mapping
from datetime import datetime

import pandas as pd

from rnnm_dagster.pipeline.asset import Asset
from rnnm_dagster.pipeline.step import Step
from rnnm_dagster.warehouse.cache import PORTFOLIO, AssetState, digest, now
from rnnm_dagster.warehouse.schema import Table
from rnnm_dagster.warehouse.tables.operation import CAMPAIGN_STAGES, CAMPAIGN_STATUS


def first_failures(stages: Mapping[str, AssetState]) -> dict[str, list[str]]:
    """By campaign, the first stage in which it failed, and why."""
    return {
        campaign: [stage, reason]
        for stage, state in reversed(list(stages.items()))
        for campaign, reason in state.failures.items()
    }


def move_pointers(
    earlier: pd.DataFrame, stages: Mapping[str, AssetState], finished: Mapping[str, datetime]
) -> pd.DataFrame:
    """The rows of `campaign_stages`. A campaign that no stage lists was removed on purpose."""
    failed = first_failures(stages)
    rows = [
        (campaign, stage, key, finished.get(key) or finished[f"{key}.0"])
        for stage, state in stages.items()
        for campaign, key in state.keys.items()
        if campaign not in failed
    ]
    rows += earlier[earlier["campaign"].isin(failed)].itertuples(index=False, name=None)
    return pd.DataFrame(sorted(rows), columns=CAMPAIGN_STAGES.names)


def statuses(
    pointers: pd.DataFrame, failures: Mapping[str, list[str]], earlier: pd.DataFrame
) -> pd.DataFrame:
    """The rows of `campaign_status`."""
    complete, dates, today = (
        set(pointers["campaign"]),
        dict(earlier[["campaign", "last_good_at"]].to_numpy()),
        now(),
    )
    # A refresh may have been killed between moving a pointer and recording its date.
    finished = pointers.groupby("campaign")["finished_at"].max()
    rows: list[tuple] = [(name, "ok", None, None, False, today) for name in complete - failures.keys()]
    for name, (stage, reason) in failures.items():
        since = pd.Series([dates.get(name), finished[name]]).max() if name in complete else None
        rows.append((name, "failed", reason, stage, name in complete, since))
    return pd.DataFrame(rows, columns=CAMPAIGN_STATUS.names)


def kept_rows(step: Step, campaign_status: Asset, table: Table | None = None) -> pd.DataFrame:
    """The stale campaigns' rows in the asset's last result, which are to stay as they were published.

    A campaign is left out if a killed refresh has moved its pointer since.
    """
    pointers = step.cache.store.rows(
        "SELECT campaign, list(input_hash ORDER BY stage) FROM campaign_stages GROUP BY 1"
    )
    sets = step.facts["sets"] = {campaign: digest(keys) for campaign, keys in pointers}
    before = step.previous.facts.get("sets", sets)
    stale = [
        name
        for name in step.read(campaign_status).query("stale")["campaign"]
        if before.get(name) == sets[name]
    ]
    rows = step.cache.read(table or step.asset.table, step.previous.keys.get(PORTFOLIO))
    return rows[rows["campaign"].isin(stale)].drop(columns=["stale", "last_good_at"], errors="ignore")
