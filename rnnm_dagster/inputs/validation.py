"""Every problem in a home, and how each column was understood. Nothing is estimated or written."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import pandas as pd

from rnnm_dagster.config.schema import read_config
from rnnm_dagster.errors import InputError
from rnnm_dagster.home import Home
from rnnm_dagster.inputs.admission import LastGood, admit, admit_lift_tests
from rnnm_dagster.inputs.assembly.customers import Assembly, describe
from rnnm_dagster.inputs.assembly.summary import Summary
from rnnm_dagster.inputs.assembly.unused import unused_gaps
from rnnm_dagster.inputs.campaign import Campaign
from rnnm_dagster.inputs.discovery import find_campaigns
from rnnm_dagster.inputs.parsing.table import SourceTable
from rnnm_dagster.inputs.reading import read_campaign
from rnnm_dagster.messages import InputProblems, Problems, if_shown


@dataclass(frozen=True)
class CampaignReport:
    """`columns` has those that could be read. The counts are 0 when the arms could not be.

    unused: the standardised gap of each column that plays no part, yet differs sharply between the arms.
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


@dataclass(frozen=True)
class Validation:
    """`problems` has them all, the campaigns' included."""

    problems: tuple[str, ...]
    campaigns: tuple[CampaignReport, ...] = ()
    lift_tests: int = 0

    @property
    def ok(self) -> bool:
        return not self.problems


def validate_home(
    home: Home, progress: Callable[[int, int], None] | None = None, last: LastGood | None = None
) -> Validation:
    """Check campaigns.yaml, every campaign's rows and the lift tests. `progress` gets (done, total)."""
    problems, last = Problems(), last or LastGood()
    with problems.gather():
        config, document = read_config(home)
        problems.add(*document.problems.messages)
        campaigns = find_campaigns(home, config, last.origins)
        reports: dict[str, CampaignReport] = {}
        admission = admit(campaigns, last, partial(_read, reports, last, progress))
        for name, problem in admission.problems.items():
            reports[name] = replace(reports[name], problems=(problem,))
        problems.add(*(problem for report in reports.values() for problem in report.problems))
        tests, error = admit_lift_tests(home, config, campaigns, admission.in_force, last.lift_tests)
        # The tests of an entry that was set aside would each be reported as an unknown campaign.
        complete = len(config.campaigns) == len(document.content.get("campaigns") or ())
        if error and (complete or not document.problems.messages):
            problems.add(*_messages(error, "The lift tests"))
        return Validation(tuple(problems.messages), tuple(reports.values()), 0 if error else len(tests))
    return Validation(tuple(problems.messages))


def _read(
    reports: dict[str, CampaignReport],
    last: LastGood,
    progress: Callable[[int, int], None] | None,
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
        if progress:
            progress(done, len(campaigns))
        name = campaign.name
        reports[name] = CampaignReport(name, campaign.source)
        try:
            yield (
                name,
                read_campaign(campaign, last.summaries.get(name), look=partial(look, campaign)).summary,
            )
        except Exception as error:
            reports[name] = replace(reports[name], problems=_messages(error, campaign.source))


def _messages(error: Exception, label: str) -> tuple[str, ...]:
    if isinstance(error, InputProblems):
        return error.messages
    if isinstance(error, InputError):
        return (str(error),)
    cause = if_shown(f": {error}")
    return (f"{label}: unexpected {type(error).__name__}{cause}. Please report this as a bug.",)
