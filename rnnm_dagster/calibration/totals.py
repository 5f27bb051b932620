"""Money summed over campaigns, within each draw, so that the errors which they share do not average out."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnnm_dagster.calibration.figures import median_and_interval, ratio
from rnnm_dagster.calibration.frames import Floats, stack
from rnnm_dagster.messages import counted

TOTALS = ["measure", "total", "total_low", "total_high", "p_positive", "n_campaigns", "n_left_out", "note"]
GROUP_TOTALS = ["dimension", "level", *TOTALS]
# Each is one sum, or one sum over another.
_MEASURES = {
    "incremental_conversions": ["conversions"],
    "incremental_revenue": ["revenue"],
    "cost": ["cost_of_revenue"],
    "profit": ["profit"],
    "iroas": ["revenue", "cost"],
    "cost_per_conversion": ["cost", "conversions"],
    "break_even_margin": ["cost", "revenue"],
}
_PER_SEND = "A yes/no outcome from the logs counts a buyer once for each send, so it is no count of people."


@dataclass(frozen=True)
class Ledger:
    """draws: (draws, campaigns): conversions, revenue, profit, cost and cost_of_revenue; NaN if left out.

    terms: a row per campaign, with the flags unlike_conversion, unlike_revenue, pulled_forward, stale,
        from_logs and per_send.
    overlap: as in `value_campaigns`. correlated: the draws share the errors of shared customers.
    """

    draws: dict[str, Floats]
    terms: pd.DataFrame
    overlap: float | None
    correlated: bool

    def totals(self) -> pd.DataFrame:
        size = len(self.terms)
        rows = pd.DataFrame(self._rows(np.arange(size), np.ones(size)), columns=TOTALS)
        return stack([rows[rows["n_campaigns"] > 0]], TOTALS)

    def totals_by(self, groups: pd.DataFrame) -> pd.DataFrame:
        """groups: from `groups_of`. One with no campaign that counts has its rows, and no figures."""
        groups = groups.assign(place=pd.Index(self.terms["campaign"]).get_indexer(groups["campaign"]))
        found = [
            [*key, *row]
            for key, own in groups[groups["place"] >= 0].groupby(["dimension", "level"], sort=False)
            for row in self._rows(own["place"].to_numpy(), own["share"].to_numpy(float))
        ]
        rows = pd.DataFrame(found, columns=GROUP_TOTALS)
        return stack(
            [rows[rows.groupby("measure")["n_campaigns"].transform("any").astype(bool)]], GROUP_TOTALS
        )

    def _rows(self, members: NDArray[np.intp], shares: Floats) -> list[list]:
        rows = []
        for measure, names in _MEASURES.items():
            known = ~np.isnan(sum(self.draws[name][0, members] for name in names))
            kept, figures = members[known], [np.nan] * 4
            if len(kept):
                sums = [self.draws[name][:, kept] @ shares[known] for name in names]
                total = ratio(*sums) if len(sums) > 1 else sums[0]
                chance = (total > 0).mean() if len(sums) == 1 and measure != "cost" else np.nan
                figures = [*median_and_interval(total[:, None])[0], chance]
            note = self._note("conversion" if "conversions" in names else "revenue", kept, members[~known])
            rows.append([measure, *figures, len(kept), len(members) - len(kept), note])
        return rows

    def _note(self, role: str, kept: NDArray[np.intp], left_out: NDArray[np.intp]) -> str | None:
        def among(flag: str, campaigns: NDArray[np.intp]) -> int:
            return int(self.terms[flag].to_numpy()[campaigns].sum())

        reasons = {
            "stale": "whose result is stale",
            f"unlike_{role}": "unlike any that was tested",
            "pulled_forward": "whose lift fell back later",
        }
        notes = [
            f"Left out: {counted(number, 'campaign')} {why}."
            for flag, why in reasons.items()
            if (number := among(flag, left_out))
        ]
        # A lift from the logs is already net of the other sends.
        if len(kept) > max(1, among("from_logs", kept)) and self.overlap != 0:
            notes.append(self._overlap_note())
        if role == "conversion" and among("per_send", kept):
            notes.append(_PER_SEND)
        return " ".join(notes) or None

    def _overlap_note(self) -> str:
        narrow = "" if self.correlated else ", and its interval may be too narrow"
        caveat = f"the total may count a purchase more than once{narrow}."
        if self.overlap is None:
            return f"Whether audiences overlap is unknown. If they do, {caveat}"
        share = f"{self.overlap:.0%}" if self.overlap >= 0.01 else "under 1%"
        return f"Audiences overlap: {share} of exposed customers are in several campaigns, so {caveat}"
