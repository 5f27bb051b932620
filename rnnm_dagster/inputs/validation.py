"""Every problem in a home, and how each column was understood. Nothing is estimated or written."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import pandas as pd

from rnnm_dagster.home import Home
from rnnm_dagster.inputs.assembly import describe
from rnnm_dagster.inputs.attributes import attribute_problems
from rnnm_dagster.inputs.campaign import Campaign
from rnnm_dagster.inputs.config import read_config
from rnnm_dagster.inputs.discovery import find_campaigns
from rnnm_dagster.inputs.lift_tests import load_lift_tests
from rnnm_dagster.inputs.loading import examine
from rnnm_dagster.inputs.wording import Problems


@dataclass(frozen=True)
class CampaignReport:
    """`columns` has those that could be read. The counts are 0 when the arms could not be."""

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


@dataclass(frozen=True)
class Validation:
    """`problems` has them all, the campaigns' included."""

    problems: tuple[str, ...]
    campaigns: tuple[CampaignReport, ...] = ()
    lift_tests: int = 0

    @property
    def ok(self) -> bool:
        return not self.problems


def validate_home(home: Home, progress: Callable[[int, int], None] | None = None) -> Validation:
    """Check campaigns.yaml, every campaign's rows and the lift tests. `progress` gets (done, total)."""
    problems = Problems()
    reports: list[CampaignReport] = []
    tests = 0
    with problems.gather():
        config, document = read_config(home)
        problems.add(*document.problems.messages)
        campaigns = find_campaigns(home, config)
        for campaign in campaigns:
            if progress:
                progress(len(reports), len(campaigns))
            reports.append(_report(campaign))
        # Only the rows show that a campaign is an experiment, which needs no attributes.
        modelled = [
            campaign for campaign, report in zip(campaigns, reports, strict=True) if not report.randomised
        ]
        lacking = attribute_problems(modelled)
        for index, report in enumerate(reports):
            if report.name in lacking:
                reports[index] = replace(report, problems=(*report.problems, lacking[report.name]))
            problems.add(*reports[index].problems)
        # The tests of an entry that was set aside would each be reported as an unknown campaign.
        if not document.problems.messages or len(config.campaigns) == len(
            document.content.get("campaigns") or ()
        ):
            tests = len(load_lift_tests(home, config, campaigns))
    return Validation(tuple(problems.messages), tuple(reports), tests)


def _report(campaign: Campaign) -> CampaignReport:
    unreadable = Problems()
    with unreadable.gather():
        assembly = examine(campaign, campaign.rows.open(campaign.definition))
    if unreadable.messages:
        return CampaignReport(campaign.name, campaign.source, tuple(unreadable.messages))
    problems = tuple(assembly.problems.messages)
    report = CampaignReport(campaign.name, campaign.source, problems, assembly.notes, describe(assembly.read))
    if (arms := assembly.arms) is None:
        return report
    treated = arms.treated if arms.holdout is None else arms.treated[~arms.holdout]
    return replace(
        report,
        n_treated=int(treated.sum()),
        n_control=int((~treated).sum()),
        n_holdout=len(arms.treated) - len(treated),
        left_out=assembly.source_rows - len(arms.treated),
        randomised=arms.randomised,
    )
