"""Holdouts that are known only by their summary."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from rnnm_dagster.errors import InputError
from rnnm_dagster.home import Home
from rnnm_dagster.inputs.campaign import Campaign
from rnnm_dagster.inputs.cells import as_text
from rnnm_dagster.inputs.config import Config
from rnnm_dagster.inputs.definition import Spelling
from rnnm_dagster.inputs.discovery import find_campaigns
from rnnm_dagster.inputs.files import open_file
from rnnm_dagster.inputs.paths import lift_test_files
from rnnm_dagster.inputs.reader import Reader
from rnnm_dagster.inputs.roles import Header
from rnnm_dagster.inputs.table import Request, Table
from rnnm_dagster.inputs.wording import Problems, did_you_mean, fold, listing, quote

_REQUIRED = ("campaign", "outcome", "effect", "se", "estimand")
_FIGURES = ("effect", "se", "exposure_rate")
_COLUMNS = {
    **dict.fromkeys(("campaign", "outcome"), object),
    **dict.fromkeys(("holdout_att", "holdout_se"), float),
    "estimand": object,
    "exposure_rate": float,
}


def load_lift_tests(home: Home, config: Config, campaigns: Sequence[Campaign] | None = None) -> pd.DataFrame:
    """A row per campaign and outcome, with the effect on the exposed. Empty when the home has no such file.

    Rows of retired campaigns are skipped. The error has every problem in the file.
    """
    paths = lift_test_files(home, config)
    if len(paths) > 1:
        raise InputError(
            f"The home has {listing([path.name for path in paths])}. Keep one file of lift tests."
        )
    tests = []
    if paths:
        if campaigns is None:
            campaigns = find_campaigns(home, config)
        own = config.lift_tests
        spelling = Spelling(decimal=own.decimal or config.defaults.decimal)
        request = Request(
            own.file or paths[0].name, _REQUIRED, own.encoding or config.defaults.encoding, own.sheet
        )
        by_name = {fold(campaign.name): campaign for campaign in campaigns}
        tests = _read(open_file(paths[0], request), spelling, by_name, set(map(fold, config.retired)))
    return pd.DataFrame(tests, columns=list(_COLUMNS)).astype(_COLUMNS)


def _read(
    table: Table, spelling: Spelling, campaigns: Mapping[str, Campaign], retired: set[str]
) -> list[tuple]:
    problems, header = Problems(), Header(table)
    at = {}
    for name in _REQUIRED:
        with problems.gather():
            at[name] = header.require(
                name, "att or itt, with no default" if name == "estimand" else "required"
            )
    problems.stop_if_any()
    if (position := header.find("exposure_rate")) is not None:
        at["exposure_rate"] = position
    reader = Reader(table, table.read(list(at.values())), list(at.values()), spelling)
    written = {}
    for name in ("campaign", "outcome", "estimand", "effect"):
        with reader.cells(at[name]) as cells:
            text = as_text(cells)
            written[name] = text.values.take(text.codes).to_pylist()
    tests = []
    seen: dict[tuple[str, str], str] = {}
    for row, (name, outcome, estimand, effect_written) in enumerate(zip(*written.values(), strict=True)):
        if fold(name) in retired:
            continue
        place, estimand = reader.rows.place(row), fold(estimand)
        complaints = _about_names(name, outcome, effect_written, campaigns)
        if (first := seen.setdefault((fold(name), fold(outcome)), place)) != place and name:
            complaints.append(f"{quote(name)} already has a test of {quote(outcome)}, on {first}. Keep one.")
        with problems.gather():
            # A row at a time, since one column holds both money and rates.
            one = reader.only(np.array([row]))
            effect, se, rate = (one.numbers(at[key])[0] if key in at else np.nan for key in _FIGURES)
            if not (complaints := complaints + _about_figures(effect, se, estimand, rate)):
                campaign = campaigns[fold(name)]
                outcome = {fold(known): known for known in campaign.definition.outcomes}[fold(outcome)]
                exposed = rate if estimand == "itt" else 1.0
                tests.append((campaign.name, outcome, effect / exposed, se / exposed, estimand, rate))
        problems.add(*(f"{table.label}, {place}: {complaint}" for complaint in complaints))
    problems.stop_if_any()
    return tests


def _about_names(name: str, outcome: str, effect: str, campaigns: Mapping[str, Campaign]) -> list[str]:
    if not name or not outcome:
        return ["the campaign or the outcome is missing. Fill it in, or remove the row."]
    if (campaign := campaigns.get(fold(name))) is None:
        hint = did_you_mean(name, (known.name for known in campaigns.values()))
        return [f"the campaign {quote(name)} is unknown.{hint} Correct it, or list it under `retired`."]
    outcomes = campaign.definition.outcomes
    if fold(outcome) not in map(fold, outcomes):
        return [f"{quote(outcome)} is not an outcome of {quote(name)}. Use one of {listing(outcomes)}."]
    if "%" in effect and fold(outcome) == fold(campaign.definition.revenue or ""):
        return [f'"effect" is a percentage, but {quote(outcome)} is money. Give the amount per customer.']
    return []


def _about_figures(effect: float, se: float, estimand: str, rate: float) -> list[str]:
    complaints = []
    if np.isnan(effect):
        complaints.append('"effect" is missing. Give the effect per customer, in the unit of the outcome.')
    if not se > 0:
        found = "missing" if np.isnan(se) else f"{se:g}"
        complaints.append(f'"se" is {found}. Give the standard error, which is above zero.')
    if estimand not in ("att", "itt"):
        complaints.append(
            f'"estimand" is {quote(estimand) if estimand else "missing"}. Write att for an effect per '
            "exposed customer, or itt for one per customer assigned to the campaign."
        )
    if (estimand == "itt" or not np.isnan(rate)) and not 0 < rate <= 1:
        found = "missing, which itt needs" if np.isnan(rate) else f"{rate:g}"
        complaints.append(f'"exposure_rate" is {found}. Give the share who were exposed, such as 0.4 or 40%.')
    return complaints
