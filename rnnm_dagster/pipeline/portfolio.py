"""Work on all campaigns at once: what goes into it, and when it has to be done again."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from rnnm_dagster.pipeline.batch import Rows
from rnnm_dagster.pipeline.progress import Progress
from rnnm_dagster.pipeline.session import Session, out_of_date
from rnnm_dagster.pipeline.versions import code_version, digest, numbers_version
from rnnm_dagster.warehouse.store import Store

if TYPE_CHECKING:
    from rnnm_dagster.calibration.portfolio import Portfolio

# Where a sound holdout stands alone, the lift describes every exposed customer, matched or not.
_SUMMARIES = """
SELECT campaign, outcome, m.att AS obs_att, m.se AS obs_se, m.naive_att, m.n_control,
    coalesce(h.matched_fault, m.withheld) AS withheld,
    h.holdout_att, h.holdout_se, h.holdout_cov, h.holdout_fault, h.holdout_mismatch,
    r.randomised, r.outcome_sd, c.attributes,
    h.holdout_att IS NOT NULL AND h.holdout_fault IS NULL AS tested,
    if(tested, coalesce(h.n_exposed, r.n_treated), m.n_treated) AS n_treated,
    if(tested, coalesce(h.treated_mean, r.treated_mean), m.treated_mean) AS treated_mean
FROM median_att m JOIN raw_campaigns r USING (campaign, outcome) JOIN campaigns c USING (campaign)
LEFT JOIN holdout_lift h USING (campaign, outcome)
ORDER BY campaign, outcome"""
_SOURCES = """
SELECT campaign, h.input_hash, c.attributes, d.input_hash, r.input_hash, if(s.stale, s.last_good_at, NULL)
FROM campaigns c JOIN campaign_status s USING (campaign)
JOIN (FROM campaign_stages WHERE stage = 'holdout_lift') h USING (campaign)
JOIN (FROM campaign_stages WHERE stage = 'campaigns') d USING (campaign)
JOIN (FROM campaign_stages WHERE stage = 'raw_campaigns') r USING (campaign)
ORDER BY campaign"""


def summaries(store: Store) -> pd.DataFrame:
    """The frame that `correct_bias` takes, with the attributes still as JSON."""
    return store.frame(_SUMMARIES)


def model_settings(session: Session) -> dict[str, Any]:
    settings = session.settings
    return {
        "scale": settings.scale,
        "priors": settings.priors.model_dump(exclude_none=True),
        "seed": settings.seed,
    }


@dataclass
class Overview:
    """The settled campaigns, as the portfolio-wide assets see them."""

    session: Session

    def __post_init__(self) -> None:
        rows = self.session.store.rows(_SOURCES)
        self.model_settings = model_settings(self.session)
        self.raw = {name: raw for name, _, _, _, raw, _ in rows}
        self.stale = {name: since for name, *_, since in rows if since}
        # What each campaign's own lift and money were computed from.
        self.sources = {name: holdout + terms for name, holdout, _, terms, _, _ in rows}
        code = code_version("calibration")
        model = digest([row[:3] for row in rows], self.model_settings, code)
        self.hashes = {
            **dict.fromkeys(("discrepancy", "bias_posterior", "model_checks", "holdout_plan"), model),
            "corrected_lift": digest(model, self.stale),
            "audience_overlap": digest(self.raw, code),
            "campaign_money": digest(model, self.stale, self.sources),
        }

    def require(self, *stages: str) -> None:
        for stage in stages:
            if self.session.fact(stage) != self.hashes[stage]:
                raise out_of_date(stage)

    def derive(self, stage: str, compute: Callable[[], Rows], after: Sequence[str] = ()) -> None:
        """Replace a stage's tables, unless they were computed from the same inputs."""
        session = self.session
        self.require(*after)
        if session.fact(stage) == self.hashes[stage]:
            return
        session.journal.tell(Progress(stage))
        rows = compute()
        with session.store.transaction():
            for table, frame in rows.items():
                session.store.replace(table, frame)
            session.note(stage, self.hashes[stage])
            session.note(f"{stage} sources", self.sources)
        session.journal.recomputed[stage] = list(self.sources)
        session.journal.tell(Progress(stage, done=1))

    def unchanged_stale(self, stage: str) -> list[str]:
        """The failed campaigns whose rows in this stage's tables are their last good result."""
        before = self.session.fact(f"{stage} sources") or {}
        return [name for name in self.stale if before.get(name) == self.sources[name]]

    @cached_property
    def attributes(self) -> tuple[pd.DataFrame, list[str]]:
        """By row of the summaries, and the names of any that cannot be used.

        A stale campaign may lack one that the others have since gained, and must not stop them.
        """
        given = [json.loads(text) for text in self.summaries["attributes"]]
        modelled = [
            values for values, done in zip(given, self.summaries["randomised"], strict=True) if not done
        ]
        names = sorted({name for values in modelled for name in values})
        unusable = [name for name in names if len({type(values.get(name)) for values in modelled}) > 1]
        return pd.DataFrame(given, columns=[name for name in names if name not in unusable]), unusable

    @cached_property
    def summaries(self) -> pd.DataFrame:
        return summaries(self.session.store)

    @cached_property
    def portfolio(self) -> "Portfolio":
        from rnnm_dagster.calibration.portfolio import prepare_portfolio

        # An attribute may be called anything, even "outcome". A final space sets it apart.
        attributes = self.attributes[0].rename(
            columns=lambda name: f"{name} " if name in self.summaries else name
        )
        return prepare_portfolio(
            self.summaries.join(attributes),
            attributes=list(attributes),
            scale=self.model_settings["scale"],
            priors=self.model_settings["priors"],
        )


def overview(session: Session) -> Overview:
    """One for the whole run: nothing that it is made from changes once the campaigns are settled."""
    if session.fact("settled") != numbers_version():
        raise out_of_date("campaign_status")
    if "overview" not in session.shared:
        session.shared["overview"] = Overview(session)
    return session.shared["overview"]
