"""From a campaign's customers to its matched effect, one step of `estimate()` per asset.

The statistics are imported only once there is work to do: they bring Numba with them.
"""

import time
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING

import pandas as pd

from rnnm_dagster.checks import checks_frame
from rnnm_dagster.inputs.wording import listing
from rnnm_dagster.pipeline.batch import SAVE_SECONDS, Batch, Rows
from rnnm_dagster.pipeline.plans import PARTITIONS, Plan, partition_of
from rnnm_dagster.pipeline.progress import Progress
from rnnm_dagster.pipeline.session import Session, now
from rnnm_dagster.pipeline.workers import Local, fitted
from rnnm_dagster.warehouse.faults import RefreshError
from rnnm_dagster.warehouse.tables import matching as tables

if TYPE_CHECKING:
    from rnnm_dagster.matching.comparison import Match
    from rnnm_dagster.matching.scores import Scores


def encode(session: Session) -> None:
    def work(plan: Plan) -> Iterator[Rows]:
        from rnnm_dagster.matching.sample import prepare

        sample = prepare(session.vault.get(plan.hashes["raw_campaigns"]))
        session.vault.put(plan.hashes["encoded_covariates"], sample)
        yield {tables.ENCODED_COVARIATES: sample.encoding}

    batch = Batch(session, "encoded_covariates")
    batch.run(batch.due(session.plans(after="raw_campaigns")), work)


def score(session: Session) -> None:
    def start(plan: Plan) -> Iterator[Rows]:
        return (store(plan, scores) for scores in session.workers.score(plan))

    def store(plan: Plan, scores: "Scores") -> Rows:
        from rnnm_dagster.matching.stages import projection_count

        session.vault.put(plan.hashes["matching_scores"], scores)
        return {tables.MATCHING_SCORES: scores.summary.assign(projections=projection_count(plan.options))}

    batch = Batch(session, "matching_scores")
    if due := batch.due(session.plans(after="encoded_covariates")):
        batch.run(due, start, ahead=session.workers.count - 1)


def project(session: Session, partitions: Collection[str]) -> None:
    """Match in the projections that are missing or stale or, given only some partitions, redo those."""
    plans = session.plans(after="matching_scores")
    if len(partitions) == len(PARTITIONS):
        wanted = _unfinished(session, plans)
    else:
        counts = _projection_counts(session)
        wanted = {p.name: [i for i in range(counts[p.name]) if partition_of(i) in partitions] for p in plans}
    total, done = sum(map(len, wanted.values())), 0

    def start(plan: Plan) -> Iterator[Rows]:
        session.journal.tell(Progress("projection_att", plan.name, done, total))
        seconds = _predict(session, plan, len(wanted[plan.name]))
        return collect(plan, session.workers.match(plan, wanted[plan.name]), seconds)

    def collect(plan: Plan, matches: Iterable["Match"], seconds: float | None) -> Iterator[Rows]:
        nonlocal done
        name, rows, since = plan.hashes["projection_att"], [], time.monotonic()
        session.journal.tell(Progress("projection_att", plan.name, done, total, seconds))
        for match in matches:
            session.vault.put(f"{name}.{match.projection}", match)
            rows += [
                (plan.name, outcome, match.projection, att, name, now()) for outcome, att in match.att.items()
            ]
            done += 1
            session.journal.tell(Progress("projection_att", plan.name, done, total, seconds))
            if match.projection == wanted[plan.name][-1] or time.monotonic() - since > SAVE_SECONDS:
                yield {tables.PROJECTION_ATT: pd.DataFrame(rows, columns=tables.PROJECTION_ATT.names)}
                rows, since = [], time.monotonic()

    if due := [plan for plan in plans if wanted.get(plan.name)]:
        # A campaign may now have fewer projections than it had.
        session.store.rows(
            "DELETE FROM projection_att p USING matching_scores s "
            "WHERE p.campaign = s.campaign AND p.projection >= s.projections"
        )
        batch = Batch(session, "projection_att", replacing=("campaign", "projection"))
        batch.run(due, start, ahead=session.workers.count - 1)


def summarise(session: Session) -> None:
    def work(plan: Plan) -> Iterator[Rows]:
        from rnnm_dagster.matching import stages

        sample, scores = fitted(session.vault, plan)
        names = [f"{plan.hashes['projection_att']}.{i}" for i in range(stages.projection_count(plan.options))]
        estimates = stages.summarise(sample, scores, plan.options, map(session.vault.get, names)).values()
        by_customer = {e.outcome: {"weights": e.weights, "contributions": e.contributions} for e in estimates}
        segments = (
            stages.segment_lift(sample, scores, plan.options) if sample.segments.shape[1] else pd.DataFrame()
        )
        session.vault.put(plan.hashes["median_att"], by_customer)
        yield {
            tables.MEDIAN_ATT: pd.DataFrame(
                {name: getattr(e, name) for name in tables.MEDIAN_ATT.names[1:]} for e in estimates
            ),
            tables.MATCHING_CHECKS: pd.concat(
                checks_frame(e.checks.values()).assign(outcome=e.outcome) for e in estimates
            ),
            tables.BALANCE: pd.concat(e.balance.assign(outcome=e.outcome) for e in estimates),
            tables.OVERLAP: pd.concat(e.overlap.assign(outcome=e.outcome) for e in estimates),
            tables.SEGMENT_LIFT: segments,
        }

    plans = session.plans(after="matching_scores")
    if gaps := _unfinished(session, plans):
        partitions = sorted({partition_of(number) for numbers in gaps.values() for number in numbers})
        raise IncompleteProjectionsError(
            f"The median needs every projection, but those of {listing(list(gaps))} are missing or stale in "
            f"{listing(partitions)}. Materialise all partitions of projection_att."
        )
    batch = Batch(session, "median_att")
    batch.run(batch.due(plans), work)


class IncompleteProjectionsError(RefreshError):
    """A median of some projections, or of those from older data, would look like any other."""


def _projection_counts(session: Session) -> dict[str, int]:
    return dict(session.store.rows("SELECT DISTINCT campaign, projections FROM matching_scores"))


def _unfinished(session: Session, plans: Iterable[Plan]) -> dict[str, list[int]]:
    """The projections that lack a file, or an up-to-date row for every outcome."""
    whole = session.store.rows(
        "SELECT input_hash, list(projection) FROM ("
        "  SELECT input_hash, projection FROM projection_att p"
        "  JOIN (SELECT campaign, count(*) AS outcomes FROM raw_campaigns GROUP BY ALL) USING (campaign)"
        "  GROUP BY input_hash, projection, outcomes HAVING count(att) = outcomes"
        ") GROUP BY ALL"
    )
    stored, counts, files = dict(whole), _projection_counts(session), session.vault.names()
    gaps = {}
    for plan in plans:
        name = plan.hashes["projection_att"]
        there = {number for number in stored.get(name, ()) if f"{name}.{number}" in files}
        if missing := sorted(set(range(counts[plan.name])) - there):
            gaps[plan.name] = missing
    return gaps


def _predict(session: Session, plan: Plan, projections: int) -> float | None:
    """A trial on this machine says nothing about a cluster."""
    from rnnm_dagster.matching import stages

    if not isinstance(session.workers, Local):
        return None
    sample, scores = fitted(session.vault, plan)
    if sample.size < stages.WORTH_PREDICTING:
        return None
    share = projections / stages.projection_count(plan.options)
    seconds = share * stages.predict_seconds(sample, scores, plan.options)
    session.log.info("Matching %s should take about %.0f s.", plan.name, seconds)
    return seconds
