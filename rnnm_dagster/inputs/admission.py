"""Which of a home's campaigns and lift tests can be used. `validate` and `refresh` both ask `admit`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import pandas as pd

from rnnm_dagster.errors import InputError
from rnnm_dagster.home import Home
from rnnm_dagster.inputs.assembly import Assembly
from rnnm_dagster.inputs.attributes import attribute_problems
from rnnm_dagster.inputs.campaign import Campaign
from rnnm_dagster.inputs.config import Config
from rnnm_dagster.inputs.lift_tests import load_lift_tests, no_lift_tests, still_possible
from rnnm_dagster.inputs.loading import no_holdout_column
from rnnm_dagster.inputs.paths import lift_test_files
from rnnm_dagster.inputs.reading import Reading, read_campaign
from rnnm_dagster.inputs.summary import Summary
from rnnm_dagster.inputs.table import Table


@dataclass(frozen=True)
class LastGood:
    """What earlier refreshes left, by campaign. `origins` is for `find_campaigns`."""

    origins: Mapping[str, str] = field(default_factory=dict)
    summaries: Mapping[str, Summary] = field(default_factory=dict)
    lift_tests: pd.DataFrame = field(default_factory=no_lift_tests)

    @classmethod
    def from_tables(cls, campaigns: pd.DataFrame, lift_tests: pd.DataFrame) -> "LastGood":
        """From the tables of those names. An earlier version's have no origins or summaries."""
        rows = campaigns.reindex(columns=["campaign", "origin", "summary"]).set_index("campaign")
        summaries = {
            str(name): Summary.model_validate_json(text) for name, text in rows["summary"].dropna().items()
        }
        return cls(
            {str(name): origin for name, origin in rows["origin"].dropna().items()}, summaries, lift_tests
        )


class Receiver(Protocol):
    """Is handed the campaigns one at a time, so that only one's customers are in memory."""

    def start(self, campaign: Campaign) -> Reading | None:
        """Returns the reading that it already holds, if any: see `read_campaign`."""

    def look(self, campaign: Campaign, table: Table, assembly: Assembly) -> None:
        """What could be read, before it is judged."""
        return

    def keep(self, campaign: Campaign, reading: Reading) -> None:
        """A sound reading. The campaign can still fail, once it is compared with the others."""
        return

    def fail(self, campaign: Campaign, error: Exception) -> None:
        """Called once for a campaign that cannot be used."""


@dataclass(frozen=True)
class Admission:
    """summaries: of the campaigns that can be used.

    lift_tests: those in force. With `lift_tests_error` they are the last good ones, since without them every
    lift would change for no reason.
    """

    summaries: Mapping[str, Summary]
    lift_tests: pd.DataFrame
    lift_tests_error: Exception | None = None


def admit(
    home: Home, config: Config, campaigns: Sequence[Campaign], last: LastGood, receiver: Receiver
) -> Admission:
    """Read each campaign, compare it with its last good reading and the others, and read the lift tests."""
    sound: dict[str, Summary] = {}
    for campaign in campaigns:
        try:
            sound[campaign.name] = _read(campaign, last.summaries.get(campaign.name), receiver)
        except Exception as error:
            receiver.fail(campaign, error)
    by_name = {campaign.name: campaign for campaign in campaigns}
    # Only its rows show that a campaign is an experiment, which needs no attributes.
    known = {**last.summaries, **sound}
    modelled = [one for one in campaigns if one.name in known and not known[one.name].randomised]
    for name, problem in (attribute_problems(modelled) | dict(_holdout_problems(campaigns, sound))).items():
        if sound.pop(name, None):
            receiver.fail(by_name[name], InputError(problem))

    # A campaign that fails stays in the results with its last good rows.
    in_force = known | {name: last.summaries[name] for name in last.summaries.keys() - sound.keys()}
    earlier = last.lift_tests[last.lift_tests["campaign"].isin(by_name)]
    try:
        if len(earlier) and not lift_test_files(home, config):
            raise InputError(
                "The file of lift tests has gone. Put it back or, to do without them, leave only its header."
            )
        return Admission(sound, load_lift_tests(home, config, campaigns, in_force))
    except Exception as error:
        return Admission(sound, still_possible(earlier, in_force), error)


def _read(campaign: Campaign, previous: Summary | None, receiver: Receiver) -> Summary:
    reading = read_campaign(campaign, previous, receiver.start(campaign), partial(receiver.look, campaign))
    receiver.keep(campaign, reading)
    return reading.summary


def _holdout_problems(
    campaigns: Sequence[Campaign], sound: Mapping[str, Summary]
) -> Iterator[tuple[str, str]]:
    """Of the tables that a holdout column is set for, at least one must have it."""
    for column in dict.fromkeys(one.holdout_column for one in campaigns if one.holdout_column):
        read = [one for one in column.campaigns if one.name in sound]
        hints = [sound[one.name].holdout_hint for one in read]
        if None in hints:
            continue
        for campaign, hint in zip(read, hints, strict=True):
            # One unreadable file must not fail the others, unless the name looks mistyped.
            if hint or len(read) == len(column.campaigns):
                yield campaign.name, no_holdout_column(campaign.source, column, hint or "")
