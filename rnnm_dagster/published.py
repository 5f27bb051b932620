"""A home from Python: refreshing it, and reading what it has published."""

from collections.abc import Iterator, Mapping
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from rnnm_dagster.errors import RnnmError
from rnnm_dagster.home import Home
from rnnm_dagster.messages import by_reason, did_you_mean
from rnnm_dagster.pipeline.progress import Listener, RefreshResult
from rnnm_dagster.refreshing import complaints, run_refresh_aside
from rnnm_dagster.report.export import export, make_room
from rnnm_dagster.summaries import full_lifts
from rnnm_dagster.warehouse.results import read_results

_SHOWN = ["campaign", "outcome", "lift", "lift_low", "lift_high", "evidence", "verdict"]
_STYLE: dict[str, Any] = {"index": False, "na_rep": "", "max_rows": 40, "float_format": "{:.4g}".format}


class RefreshFailed(RnnmError):
    """A refresh in which anything failed. If `outcome.published`, `results` has the other campaigns."""

    def __init__(self, outcome: RefreshResult) -> None:
        super().__init__(outcome)
        self.outcome = outcome

    def __str__(self) -> str:
        rest = ["Everything else is published: read it with results()."] * self.outcome.published
        return "\n".join([*complaints(self.outcome), *rest])


class Results(Mapping[str, pd.DataFrame]):
    """Every published table as a pandas frame, by its name in the data dictionary, and `lifts`.

    recomputed: after `refresh`, the campaigns whose results were made anew, by asset.
    """

    def __init__(self, home: Home, recomputed: Mapping[str, list[str]] | None = None) -> None:
        tables = read_results(home)
        self._home, self._tables = home, {"lifts": full_lifts(tables), **tables}
        self.recomputed = dict(recomputed or {})

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._tables:
            raise KeyError(f"No table is named {name}.{did_you_mean(str(name), self)}")
        return self._tables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    @property
    def lifts(self) -> pd.DataFrame:
        """A row per campaign and outcome, as in `rnnm export lifts.csv`."""
        return self["lifts"]

    @property
    def money(self) -> pd.DataFrame:
        """Each campaign's return, profit and verdict."""
        return self["campaign_money"]

    @property
    def status(self) -> pd.DataFrame:
        """Which campaigns failed or are stale, and why."""
        return self["campaign_status"]

    @property
    def plan(self) -> pd.DataFrame:
        """The best next holdouts."""
        return self["holdout_plan"]

    def export(self, path: str | Path, *, force: bool = False) -> list[Path]:
        """Write NAME.xlsx with every table, NAME.csv with the lifts, or a folder of CSV files."""
        return export(self, make_room(Path(path).expanduser(), force, "force=True"))

    def report(self, path: str | Path, *, force: bool = False) -> Path:
        """Write the report, one HTML file that needs no network."""
        from rnnm_dagster.report.page import render_report

        path = make_room(Path(path).expanduser(), force, "force=True")
        path.write_text(render_report(self), encoding="utf-8")
        return path

    def weights(self, campaign: str) -> pd.DataFrame:
        """A campaign's match weights by customer id, as `rnnm audit` saves them."""
        from rnnm_dagster.pipeline import audit

        return audit.weights(self._home, campaign)

    def pairs(self, campaign: str, outcome: str | None = None, projection: int = 0) -> pd.DataFrame:
        """Who was matched to whom, as `rnnm audit --pairs` saves it."""
        from rnnm_dagster.pipeline import audit

        return audit.pairs(self._home, campaign, outcome, projection)

    def __repr__(self) -> str:
        return "\n".join([self._heading(), self._table().to_string(**_STYLE), *self._notes()])

    def _repr_html_(self) -> str:
        notes = "".join(f"<li>{escape(note)}</li>" for note in self._notes())
        return f"<p><b>{self._heading()}</b></p>{self._table().to_html(**_STYLE)}<ul>{notes}</ul>"

    def _heading(self) -> str:
        last = self["refreshes"].sort_values("refresh_id").iloc[-1]
        heading = f"Lift per exposed customer, with 95% intervals ({last['refreshed_at']:%Y-%m-%d %H:%M} UTC)"
        return f"SIMULATED DATA. {heading}" if last["simulated"] else heading

    def _table(self) -> pd.DataFrame:
        stale = self.lifts["stale"].map({True: " (stale)", False: ""})
        return self.lifts[_SHOWN].assign(campaign=self.lifts["campaign"].astype(object) + stale)

    def _notes(self) -> list[str]:
        failed = self.status.query("status == 'failed'")
        notes = by_reason(dict(failed[["campaign", "reason"]].to_numpy()), "{} failed: {}")
        for column in ("reason", "unlike_tested"):
            rows = self.lifts[["campaign", "outcome", column]].dropna().to_numpy()
            notes += by_reason({f"{name} ({outcome})": why for name, outcome, why in rows}, "{}: {}")
        return notes


def results(home: str | Path | None = None) -> Results:
    """What the home's last refresh published. The home is `RNNM_HOME` or ./data unless given."""
    return Results(Home.find(home))


def refresh(home: str | Path | None = None, *, progress: Listener | None = None) -> Results:
    """Recompute whatever has changed in a home, publish, and return the results, as `rnnm refresh` does.

    progress: called, on the refresh's own thread, with each step's `stage`, `campaign`, `done` and `total`.

    Raises `InputError` if campaigns.yaml cannot be used, and `RefreshFailed` if anything fails after that.
    """
    found = Home.find(home)
    outcome = run_refresh_aside(found, progress)
    if not outcome.success:
        raise RefreshFailed(outcome)
    return Results(found, outcome.recomputed)
