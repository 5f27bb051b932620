"""Which of a home's campaigns and lift tests can be used. `validate` and `refresh` both ask here."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from rnnm_dagster.config.schema import Config
from rnnm_dagster.errors import InputError
from rnnm_dagster.home import Home
from rnnm_dagster.inputs.assembly.summary import Summary
from rnnm_dagster.inputs.attributes import attribute_problems
from rnnm_dagster.inputs.campaign import Campaign, Defined
from rnnm_dagster.inputs.lift_tests import load_lift_tests, no_lift_tests, still_possible
from rnnm_dagster.inputs.loading import no_holdout_column
from rnnm_dagster.inputs.sources.paths import lift_test_files


@dataclass(frozen=True)
class LastGood:
    """What earlier refreshes left, by campaign. `origins` is for `find_campaigns`."""

    origins: Mapping[str, str] = field(default_factory=dict)
    summaries: Mapping[str, Summary] = field(default_factory=dict)
    lift_tests: pd.DataFrame = field(default_factory=no_lift_tests)
    log_rows: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def from_tables(cls, campaigns: pd.DataFrame, lift_tests: pd.DataFrame | None = None) -> "LastGood":
        """From the tables of those names. An earlier version's have no origins or summaries."""
        rows = campaigns.set_index("campaign")
        return cls(
            {str(name): origin for name, origin in rows["origin"].dropna().items()},
            {str(name): Summary.model_validate_json(text) for name, text in rows["summary"].dropna().items()},
            no_lift_tests() if lift_tests is None else lift_tests,
        )


@dataclass(frozen=True)
class Admission:
    """problems: of campaigns that were read, but do not fit with the others.

    in_force: the summaries of the rows that will be published, which for a failed campaign are its last good.
    """

    problems: Mapping[str, str]
    in_force: Mapping[str, Summary]


def admit(
    campaigns: Sequence[Campaign],
    last: LastGood,
    read: Callable[[Sequence[Campaign]], Iterable[tuple[str, Summary]]],
) -> Admission:
    """`read` runs `read_campaign` on each, wherever it likes, and gives those that pass."""
    sound = dict(read(campaigns))
    # Only its rows show that a campaign is an experiment, which needs no attributes.
    known = {**last.summaries, **sound}
    modelled = [one for one in campaigns if one.name in known and not known[one.name].randomised]
    found = attribute_problems(modelled) | dict(_holdout_problems(campaigns, sound))
    problems = {name: problem for name, problem in found.items() if name in sound}
    return Admission(
        problems, known | {name: last.summaries[name] for name in problems.keys() & last.summaries}
    )


def admit_lift_tests(
    home: Home,
    config: Config,
    campaigns: Sequence[Defined],
    in_force: Mapping[str, Summary],
    earlier: pd.DataFrame,
) -> tuple[pd.DataFrame, Exception | None]:
    """After an error the last good tests stay, since without them every lift would change for no reason."""
    earlier = earlier[earlier["campaign"].isin([one.name for one in campaigns])].reset_index(drop=True)
    try:
        if len(earlier) and not lift_test_files(home, config):
            raise InputError(
                "The file of lift tests has gone. Put it back or, to do without them, leave only its header."
            )
        return load_lift_tests(home, config, campaigns, in_force), None
    except Exception as error:
        return still_possible(earlier, in_force), error


def _holdout_problems(
    campaigns: Sequence[Campaign], sound: Mapping[str, Summary]
) -> Iterator[tuple[str, str]]:
    """Of the tables that a holdout column is set for, at least one must have it."""
    sources = {one.name: one.source for one in campaigns}
    for column in dict.fromkeys(one.holdout_column for one in campaigns if one.holdout_column):
        hints = {name: sound[name].holdout_hint for name in column.campaigns if name in sound}
        if None in hints.values():
            continue
        for name, hint in hints.items():
            # One unreadable file must not fail the others, unless the name looks mistyped.
            if hint or len(hints) == len(column.campaigns):
                yield name, no_holdout_column(sources[name], column, hint or "")
