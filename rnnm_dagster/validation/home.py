"""Every problem in a home, and how each column was understood. Nothing is estimated or written."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from rnnm_dagster.config.schema import Config, read_config
from rnnm_dagster.errors import InputError
from rnnm_dagster.home import Home
from rnnm_dagster.inputs.admission import LastGood, admit, admit_lift_tests
from rnnm_dagster.inputs.assembly.customers import Assembly, describe
from rnnm_dagster.inputs.assembly.summary import Summary
from rnnm_dagster.inputs.assembly.unused import unused_gaps
from rnnm_dagster.inputs.campaign import Campaign
from rnnm_dagster.inputs.discovery import Logged, find_campaigns
from rnnm_dagster.inputs.parsing.table import SourceTable
from rnnm_dagster.inputs.reading import read_campaign
from rnnm_dagster.inputs.sources.kinds import InLogs
from rnnm_dagster.messages import InputProblems, Problems, if_shown

if TYPE_CHECKING:
    from rnnm_dagster.logs.records import Records

# Gets the step, and how many of how many are done.
Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class CampaignReport:
    """`columns` has those that could be read. The counts are 0 when the arms could not be.

    unused: the standardised gap of each column that plays no part, yet differs sharply between the arms.
    sends: for a campaign in the logs, its dates, counts and maturity, as in `log_campaigns`.
    """

    name: str
    source: str
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    columns: pd.DataFrame = field(default_factory=lambda: describe([]))
    n_treated: int = 0
    n_control: int = 0
    n_holdout: int = 0
    left_out: int = 0
    randomised: bool = False
    unused: Mapping[str, float] = field(default_factory=dict)
    sends: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Validation:
    """`problems` has them all, the campaigns' included, each once. `logs` has a row for each log."""

    problems: tuple[str, ...]
    campaigns: tuple[CampaignReport, ...] = ()
    lift_tests: int = 0
    logs: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def ok(self) -> bool:
        return not self.problems


def validate_home(
    home: Home, progress: Progress = lambda *_: None, last: LastGood | None = None
) -> Validation:
    """Check campaigns.yaml, the logs, every campaign's rows and the lift tests."""
    problems, last = Problems(), last or LastGood()
    with problems.gather():
        config, document = read_config(home)
        problems.add(*document.problems.messages)
        records, logs, logged = _read_logs(home, config, last, progress, problems)
        if document.content.get("logs") is not None and not config.logs:
            # The section was set aside for its own faults, so the entries that amend it find nothing.
            logged = Logged(problem=problems.messages[0])
        campaigns = find_campaigns(home, config, last.origins, logged)
        reports: dict[str, CampaignReport] = {}
        admission = admit(campaigns, last, partial(_read, reports, last, progress, records))
        for name, problem in admission.problems.items():
            reports[name] = replace(reports[name], problems=(problem,))
        found = (problem for report in reports.values() for problem in report.problems)
        problems.add(*(problem for problem in dict.fromkeys(found) if problem != logged.problem))
        tests, error = admit_lift_tests(home, config, campaigns, admission.in_force, last.lift_tests)
        # The tests of an entry that was set aside would each be reported as an unknown campaign.
        complete = len(config.campaigns) == len(document.content.get("campaigns") or ())
        if error and not logged.problem and (complete or not document.problems.messages):
            problems.add(*_messages(error, "The lift tests"))
        return Validation(tuple(problems.messages), tuple(reports.values()), 0 if error else len(tests), logs)
    return Validation(tuple(problems.messages))


def _read_logs(
    home: Home, config: Config, last: LastGood, progress: Progress, problems: Problems
) -> tuple["Records | None", pd.DataFrame, Logged]:
    if not config.logs:
        return None, pd.DataFrame(), Logged()
    # Compiled code, which a home of tables need not load.
    from rnnm_dagster.validation.logs import describe_logs, open_logs

    try:
        records = open_logs(home, config, last.log_rows, lambda _, *done: progress("Reading the logs", *done))
    except Exception as error:
        messages = _messages(error, "The logs")
        problems.add(*messages)
        return None, pd.DataFrame(), Logged(problem=" ".join(messages))
    return records, describe_logs(records), Logged(records.index.campaigns)


def _read(
    reports: dict[str, CampaignReport],
    last: LastGood,
    progress: Progress,
    records: "Records | None",
    campaigns: Sequence[Campaign],
) -> Iterator[tuple[str, Summary]]:
    """Fills in `reports`."""

    def look(campaign: Campaign, table: SourceTable, assembly: Assembly) -> None:
        report = replace(reports[campaign.name], notes=assembly.notes, columns=describe(assembly.read))
        if arms := assembly.arms:
            treated = arms.treated if arms.holdout is None else arms.treated[~arms.holdout]
            report = replace(
                report,
                n_treated=int(treated.sum()),
                n_control=int((~treated).sum()),
                n_holdout=len(arms.treated) - len(treated),
                left_out=assembly.source_rows - len(arms.treated),
                randomised=arms.randomised,
                unused=unused_gaps(table, campaign.definition, arms),
            )
        reports[campaign.name] = report

    for done, campaign in enumerate(campaigns):
        progress("Reading campaigns", done, len(campaigns))
        name = campaign.name
        reports[name] = CampaignReport(name, campaign.source)
        try:
            if records and isinstance(campaign.rows, InLogs):
                from rnnm_dagster.validation.logs import inspect_campaign

                fields, summary = inspect_campaign(records, campaign)
                reports[name] = replace(reports[name], **fields)
            else:
                summary = read_campaign(
                    campaign, last.summaries.get(name), look=partial(look, campaign)
                ).summary
            if summary:
                yield name, summary
        except Exception as error:
            reports[name] = replace(reports[name], problems=_messages(error, campaign.source))


def _messages(error: Exception, label: str) -> tuple[str, ...]:
    if isinstance(error, InputProblems):
        return error.messages
    if isinstance(error, InputError):
        return (str(error),)
    cause = if_shown(f": {error}")
    return (f"{label}: unexpected {type(error).__name__}{cause}. Please report this as a bug.",)
