"""Holdouts that are known only by their summary."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from rnnm_dagster.config.definition import Spelling
from rnnm_dagster.config.schema import Config
from rnnm_dagster.errors import InputError
from rnnm_dagster.home import Home
from rnnm_dagster.inputs.assembly.roles import Header
from rnnm_dagster.inputs.assembly.summary import Summary
from rnnm_dagster.inputs.campaign import Defined
from rnnm_dagster.inputs.effects import from_relative, impossibility
from rnnm_dagster.inputs.parsing.cells import as_text
from rnnm_dagster.inputs.parsing.reader import Reader
from rnnm_dagster.inputs.parsing.table import Request, SourceTable
from rnnm_dagster.inputs.sources.files import open_file
from rnnm_dagster.inputs.sources.paths import lift_test_files
from rnnm_dagster.messages import Problems, did_you_mean, fold, listing, quote

_REQUIRED = ("campaign", "outcome", "effect", "se", "estimand")
_FIGURES = ("effect", "se", "exposure_rate")
_COLUMNS = {
    **dict.fromkeys(("campaign", "outcome"), object),
    **dict.fromkeys(("holdout_att", "holdout_se"), float),
    "estimand": object,
    "exposure_rate": float,
}


def load_lift_tests(
    home: Home, config: Config, campaigns: Sequence[Defined], summaries: Mapping[str, Summary]
) -> pd.DataFrame:
    """A row per campaign and outcome, with the effect on the exposed. Empty when the home has no such file.

    Rows of retired campaigns are skipped. So are those of an outcome with no summary to check them against,
    which has no lift either. The error has every problem in the file.
    """
    paths = lift_test_files(home, config)
    if len(paths) > 1:
        raise InputError(
            f"The home has {listing([path.name for path in paths])}. Keep one file of lift tests."
        )
    tests = []
    if paths:
        own = config.lift_tests
        spelling = Spelling(decimal=own.decimal or config.defaults.decimal)
        request = Request(
            own.file or paths[0].name, _REQUIRED, own.encoding or config.defaults.encoding, own.sheet
        )
        by_name = {fold(campaign.name): campaign for campaign in campaigns}
        retired = set(map(fold, config.retired))
        tests = _read(open_file(paths[0], request), spelling, by_name, summaries, retired)
    return pd.DataFrame(tests, columns=list(_COLUMNS)).astype(_COLUMNS)


def no_lift_tests() -> pd.DataFrame:
    return pd.DataFrame(columns=list(_COLUMNS)).astype(_COLUMNS)


def still_possible(tests: pd.DataFrame, summaries: Mapping[str, Summary]) -> pd.DataFrame:
    """Tests that were read earlier, without those that the campaigns' rows now rule out."""

    def ruled_out(name: str, outcome: str, effect: float, se: float, _: str, rate: float) -> bool:
        known = name in summaries and outcome in summaries[name].outcomes
        return known and impossibility(effect, se, rate, summaries[name], outcome) is not None

    return tests.loc[[not ruled_out(*test) for test in tests[list(_COLUMNS)].itertuples(index=False)]]


def _read(
    table: SourceTable,
    spelling: Spelling,
    campaigns: Mapping[str, Defined],
    summaries: Mapping[str, Summary],
    retired: set[str],
) -> list[tuple]:
    problems, header = Problems(), Header(table)
    at = {}
    for name in _REQUIRED:
        with problems.gather():
            at[name] = header.require(
                name, "att, itt or relative, with no default" if name == "estimand" else "required"
            )
    problems.stop_if_any()
    if (position := header.find("exposure_rate")) is not None:
        at["exposure_rate"] = position
    reader = Reader(table, table.read(list(at.values())), list(at.values()), spelling)
    written = {}
    for name in ("campaign", "outcome", "estimand", "effect", "se"):
        with reader.cells(at[name]) as cells:
            text = as_text(cells)
            written[name] = text.values.take(text.codes).to_pylist()
    tests = []
    seen: dict[tuple[str, str], str] = {}
    for row, (name, outcome, estimand, *figures) in enumerate(zip(*written.values(), strict=True)):
        if fold(name) in retired:
            continue
        place, estimand = reader.rows.place(row), fold(estimand)
        complaints = _about_names(name, outcome, "%" in figures[0] and estimand != "relative", campaigns)
        if (first := seen.setdefault((fold(name), fold(outcome)), place)) != place and name:
            complaints.append(f"{quote(name)} already has a test of {quote(outcome)}, on {first}. Keep one.")
        with problems.gather():
            # A row at a time, since one column holds both money and rates.
            one = reader.only(np.array([row]))
            effect, se, rate = (one.numbers(at[key])[0] if key in at else np.nan for key in _FIGURES)
            complaints += _about_figures(effect, se, estimand, rate)
            if estimand == "relative":
                complaints += _about_relative(effect, se, rate, figures)
            if not complaints:
                campaign = campaigns[fold(name)]
                summary = summaries.get(campaign.name)
                outcomes = {fold(known): known for known in summary.outcomes} if summary else {}
                if summary and (outcome := outcomes.get(fold(outcome))):
                    effect, se, complaints = _on_the_exposed(effect, se, estimand, rate, summary, outcome)
                    tests.append((campaign.name, outcome, effect, se, estimand, rate))
        problems.add(*(f"{table.label}, {place}: {complaint}" for complaint in complaints))
    problems.stop_if_any()
    return tests


def _on_the_exposed(
    effect: float, se: float, estimand: str, rate: float, campaign: Summary, outcome: str
) -> tuple[float, float, list[str]]:
    """The effect per exposed customer, its standard error, and any complaint."""
    advice = (
        "Give the effect per customer, not a total. For a lift such as 12% more than would have happened, "
        "write `estimand: relative`."
    )
    if estimand == "relative":
        advice = "Check the figure."
        if not campaign.outcomes[outcome].treated_mean > 0:
            return (
                effect,
                se,
                [f"a relative lift needs a mean of {quote(outcome)} above zero. Give it as att."],
            )
        effect, se = from_relative(effect, se, campaign, outcome)
    elif estimand == "itt":
        effect, se = effect / rate, se / rate
    why = impossibility(effect, se, rate, campaign, outcome)
    said = f'"effect" comes to {effect:.3g} of {quote(outcome)} per exposed customer'
    return effect, se, [f"{said}, {why}. {advice}"] if why else []


def _about_relative(effect: float, se: float, rate: float, written: Sequence[str]) -> list[str]:
    complaints = [
        f'"{name}" is {value:g}, which as a relative lift is {value:.0%}. Write it with a % sign.'
        for name, value, text in zip(("effect", "se"), (effect, se), written, strict=True)
        if abs(value) >= 1 and "%" not in text
    ]
    if effect <= -1 and not complaints:
        complaints.append(f'"effect" is {effect:.0%}, but a relative lift is above -100%. Check the figure.')
    if rate < 1:
        complaints.append(
            'a relative lift is of the exposed alone, and takes no "exposure_rate". Leave it empty or, if '
            "the lift is of everyone assigned, give their difference per customer as itt."
        )
    return complaints


def _about_names(name: str, outcome: str, percentage: bool, campaigns: Mapping[str, Defined]) -> list[str]:
    if not name or not outcome:
        return ["the campaign or the outcome is missing. Fill it in, or remove the row."]
    if (campaign := campaigns.get(fold(name))) is None:
        hint = did_you_mean(name, (known.name for known in campaigns.values()))
        return [f"the campaign {quote(name)} is unknown.{hint} Correct it, or list it under `retired`."]
    outcomes = campaign.definition.outcomes
    if fold(outcome) not in map(fold, outcomes):
        return [f"{quote(outcome)} is not an outcome of {quote(name)}. Use one of {listing(outcomes)}."]
    if percentage and fold(outcome) == fold(campaign.definition.revenue or ""):
        return [
            f'"effect" is a percentage, but {quote(outcome)} is money. Give the amount per customer, '
            "or write `estimand: relative`."
        ]
    return []


def _about_figures(effect: float, se: float, estimand: str, rate: float) -> list[str]:
    complaints = []
    if np.isnan(effect):
        complaints.append('"effect" is missing. Give the effect per customer, in the unit of the outcome.')
    if not se > 0:
        found = "missing" if np.isnan(se) else f"{se:g}"
        complaints.append(f'"se" is {found}. Give the standard error, which is above zero.')
    if estimand not in ("att", "itt", "relative"):
        complaints.append(
            f'"estimand" is {quote(estimand) if estimand else "missing"}. Write att for an effect per '
            "exposed customer, itt for one per customer assigned to the campaign, or relative for a share "
            "of what the exposed would have done."
        )
    if (estimand == "itt" or not np.isnan(rate)) and not 0 < rate <= 1:
        found = "missing, which itt needs" if np.isnan(rate) else f"{rate:g}"
        complaints.append(f'"exposure_rate" is {found}. Give the share who were exposed, such as 0.4 or 40%.')
    return complaints
