"""What `rnnm validate` shows of the logs."""

from collections import defaultdict
from collections.abc import Sequence

import pandas as pd

from rnnm_dagster.cli.terminal import say, show_table
from rnnm_dagster.messages import listing
from rnnm_dagster.validation.home import CampaignReport


def show_logs(logs: pd.DataFrame) -> None:
    if logs.empty:
        return
    rows = [
        (
            row.log,
            *(f"{count:,}" for count in (row.rows, row.without_id, row.customers, row.unjoined)),
            _day(row.starts_at),
            # A log ends just after its last moment, which is often at the next midnight.
            _day(pd.Timestamp(row.ends_at) - pd.Timedelta(seconds=1)),
        )
        for row in logs.itertuples()
    ]
    show_table("Logs", ["log", ">rows", ">no id", ">customers", ">unjoined", ">from", ">to"], rows)
    if logs["unjoined"].any():
        say("Unjoined ids are in no other log: buyers who were sent nothing, say, or ids of another kind.")
    for log, gaps in logs[["log", "gaps"]].dropna().to_numpy():
        say(f"{log}: next to no rows from {gaps}.", "yellow")
    for log, notes in logs[["log", "notes"]].dropna().to_numpy():
        say(f"{log}: {notes}")
    say()


def show_sends(campaigns: Sequence[CampaignReport]) -> None:
    rows, reasons = [], defaultdict(list)
    for campaign in campaigns:
        if sends := campaign.sends:
            counts = (f"{sends[key]:,}" for key in ("n_sends", "n_measured", "n_pending"))
            kind = "trigger" if sends["triggered"] else "blast"
            rows.append((campaign.name, kind, _day(sends["first_sent_at"]), *counts, sends["maturity"]))
            if sends["reason"]:
                reasons[sends["reason"]].append(campaign.name)
    if rows:
        show_table("Sends", ["campaign", "kind", ">first", ">sends", ">measured", ">open", ""], rows)
    for reason, names in reasons.items():
        say(f"No lift for {listing(names, 3)}: {reason}", "yellow")
    if reasons:
        say()


def _day(time: pd.Timestamp) -> str:
    return "" if pd.isna(time) else f"{time:%Y-%m-%d}"
