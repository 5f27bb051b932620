"""results.duckdb and the report."""

from rnnm_dagster.pipeline.portfolio import overview
from rnnm_dagster.pipeline.progress import Progress
from rnnm_dagster.pipeline.session import Session, now, out_of_date
from rnnm_dagster.pipeline.versions import code_version, digest
from rnnm_dagster.warehouse.publish import publish, write_report
from rnnm_dagster.warehouse.results import read_results


def publish_results(session: Session) -> None:
    """Refuses unless every table was computed from the same settled campaigns."""
    view = overview(session)
    view.require(*view.hashes)
    refresh_id, lifts = session.fact("recorded") or (0, None)
    if lifts != view.hashes["corrected_lift"]:
        raise out_of_date("lift_history")
    session.journal.tell(Progress("results"))
    publish(session.store, session.home, refresh_id)
    failures = session.store.rows(
        "SELECT campaign, reason FROM campaign_status WHERE reason IS NOT NULL ORDER BY 1"
    )
    shown = digest(view.hashes, failures, session.fact("lift_tests_problem"), session.fact("settings"))
    with session.store.transaction():
        session.note("published", refresh_id)
        session.note("published contents", shown)
    session.journal.published = True
    session.journal.tell(Progress("results", done=1))


def render_report(session: Session) -> None:
    """From the published file. It is written again when its contents change, and once a day for its date."""
    contents = session.fact("published contents")
    if contents is None:
        raise out_of_date("results")
    wanted = digest(contents, code_version("publication"), now().date())
    if session.fact("report") == wanted and session.home.report.exists():
        return
    from rnnm_dagster.report import page

    session.journal.tell(Progress("report"))
    write_report(session.home, page.render_report(read_results(session.home)))
    session.note("report", wanted)
    session.journal.recomputed["report"] = []
    session.journal.tell(Progress("report", done=1))
