"""The campaigns that a home's entries stand for."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rnnm_dagster.config.definition import Definition, Entry
from rnnm_dagster.config.logs import ORIGIN
from rnnm_dagster.config.schema import Config, validated
from rnnm_dagster.config.settings import Settings
from rnnm_dagster.errors import InputError
from rnnm_dagster.home import Home
from rnnm_dagster.inputs.assembly.roles import Header
from rnnm_dagster.inputs.attributes import with_logged_attributes
from rnnm_dagster.inputs.campaign import Campaign, HoldoutColumn
from rnnm_dagster.inputs.parsing.cells import as_text
from rnnm_dagster.inputs.sources.files import stem_of
from rnnm_dagster.inputs.sources.kinds import File, InLogs, Query, Share, Source, Unreadable, split
from rnnm_dagster.inputs.sources.paths import label_of, lift_test_files, matching_files, named_files, path_of
from rnnm_dagster.matching.levels import RARE_BELOW
from rnnm_dagster.matching.options import Options
from rnnm_dagster.messages import Cell, InputProblems, counted, did_you_mean, fold, legible, quote

# As for the level of a category: a label that fewer customers share may be one customer's own.
_FEWEST_CUSTOMERS = RARE_BELOW
_LOGS = Entry(name=ORIGIN)


@dataclass(frozen=True)
class _Found:
    name: str
    entry: Entry
    source: str
    rows: Source
    origin: str = ""


@dataclass(frozen=True)
class Logged:
    """The campaigns in the logs, each with its attributes, or else why the logs cannot be read."""

    campaigns: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    problem: str | None = None


def find_campaigns(
    home: Home, config: Config, known: Mapping[str, str] | None = None, logged: Logged | None = None
) -> list[Campaign]:
    """Every campaign that is not retired. One that cannot be read is listed too, and fails when loaded.

    known: the origin of each campaign at the last refresh. One whose file or rows have vanished is still
    listed while its entry stands, so a campaign that is absent from the result was removed on purpose.
    """
    found: dict[str, _Found] = {}
    logged = logged or Logged()
    for item in (*_find_all(home, config, known or {}), *_in_logs(config, known or {}, logged)):
        if (rival := found.get(fold(item.name))) is not None:
            reason = f"{rival.source} and {item.source} are both the campaign {quote(item.name)}. Rename one."
            item = replace(rival, rows=Unreadable(reason))
        found[fold(item.name)] = item
    amendments = {fold(entry.name or ""): entry for entry in config.campaigns if entry.amends}
    for key, entry in amendments.items():
        if key not in found and not logged.problem:
            name = entry.name or ""
            hint = did_you_mean(name, (item.name for item in found.values()))
            reason = f"campaigns.yaml: no entry finds {quote(name)}.{hint} Give it a file, or remove it."
            if config.logs:
                reason = (
                    f"campaigns.yaml: {quote(name)} is in no table, and not in the sends.{hint} Correct the "
                    "name, give it a file, or remove the entry until the campaign is sent."
                )
            found[key] = _Found(name, entry, "campaigns.yaml", Unreadable(reason))
    retired = set(map(fold, config.retired))
    holdouts: dict[tuple[int, str], HoldoutColumn] = {}
    campaigns = [
        _define_logged(item, config, logged.campaigns.get(item.name, {}))
        if item.entry is _LOGS
        else _define(item, amendments.get(key), config, holdouts)
        for key, item in found.items()
        if key not in retired
    ]
    return with_logged_attributes(campaigns, logged.campaigns) if config.logs else campaigns


def _in_logs(config: Config, known: Mapping[str, str], logged: Logged) -> list[_Found]:
    if not config.logs:
        return []
    source, present = config.logs.sends.file or "the query for the sends", set(map(fold, logged.campaigns))
    found = [_Found(name, _LOGS, source, InLogs(), ORIGIN) for name in logged.campaigns]
    for name in (name for name in known if known[name] == ORIGIN and fold(name) not in present):
        gone = f"{source} no longer has {quote(name)}. Put it back, or list it under `retired`."
        found.append(_Found(name, _LOGS, source, Unreadable(logged.problem or gone), ORIGIN))
    if logged.problem and not set(map(fold, (item.name for item in found))) - set(map(fold, config.retired)):
        found.append(_Found("the logs", _LOGS, source, Unreadable(logged.problem)))
    return found


def _define_logged(item: _Found, config: Config, attributes: Mapping[str, str]) -> Campaign:
    try:
        return Campaign(
            item.name, *config.resolve_logged(item.name, attributes), item.source, item.rows, item.origin
        )
    except InputError as error:
        return Campaign(item.name, *config.resolve(), item.source, Unreadable(str(error)), item.origin)


def _define(
    item: _Found, amendment: Entry | None, config: Config, holdouts: dict[tuple[int, str], HoldoutColumn]
) -> Campaign:
    entries = [item.entry, *([amendment] if amendment else [])]
    definition, options = config.resolve(*entries)
    rows = item.rows
    if not isinstance(rows, Unreadable) and (objection := next(config.objections(definition, options), None)):
        rows = Unreadable(f"campaigns.yaml, {quote(item.name)}: {objection}")
    if item.entry.campaign_column:
        definition = definition.model_copy(
            update={"exclude": (*definition.exclude, item.entry.campaign_column)}
        )
    column = None
    if definition.holdout:
        declarer = next((entry for entry in reversed(entries) if entry.holdout), config.defaults)
        column = holdouts.setdefault((id(declarer), definition.holdout), HoldoutColumn(definition.holdout))
    campaign = Campaign(item.name, definition, options, item.source, rows, item.origin, column)
    if column:
        column.campaigns.append(campaign.name)
    return campaign


def _find_all(home: Home, config: Config, known: Mapping[str, str]) -> list[_Found]:
    # A pattern leaves alone the files that have an entry of their own, and the lift tests.
    spoken_for = {path.resolve() for path in (*named_files(home, config), *lift_test_files(home, config))}
    found: list[_Found] = []
    failures: dict[str, str] = {}
    for entry in config.campaigns:
        try:
            if entry.files:
                found += _by_pattern(home, entry, entry.files, spoken_for)
            elif not entry.amends:
                found += _by_source(home, entry, config)
        except InputError as error:
            failures[entry.origin] = str(error)
    present = {fold(item.name) for item in found}
    for origin, entry in {entry.origin: entry for entry in config.campaigns if entry.origin}.items():
        label, failure = entry.files or entry.file or entry.name or origin, failures.get(origin)
        earlier = [name for name in known if known[name] == origin and fold(name) not in present]
        for name in earlier:
            gone = f"{label} no longer has {quote(name)}. Put it back, or list it under `retired`."
            reason = failure if failure and entry.campaign_column else gone
            found.append(_Found(name, entry, label, Unreadable(reason), origin))
        # With no campaign to fail, the entry itself does. It has no origin, so it goes once it is mended.
        if failure and not earlier:
            found.append(_Found(entry.name or label, entry, label, Unreadable(failure)))
    return found


def _by_pattern(home: Home, entry: Entry, pattern: str, spoken_for: set[Path]) -> list[_Found]:
    if not (paths := matching_files(home, pattern)):
        raise InputError(f"No file matches {pattern}. Add one, or correct the pattern.")
    free = (path for path in paths if spoken_for.isdisjoint([path.resolve(), *path.resolve().parents]))
    files = (File(path, label_of(home, path)) for path in free)
    return [_Found(stem_of(file.path), entry, file.label, file, entry.origin) for file in files]


def _by_source(home: Home, entry: Entry, config: Config) -> list[_Found]:
    rows: File | Query
    if entry.file:
        name, rows = (
            entry.name or stem_of(path_of(home, entry.file)),
            File(path_of(home, entry.file), entry.file),
        )
    else:
        name = entry.name or ""
        label = f"the query for {quote(name or entry.campaign_column)}"
        rows = Query(entry.sql or "", entry.url_env, label, entry.timeout_seconds)
    if not entry.campaign_column:
        return [_Found(name, entry, rows.label, rows)]
    definition, _ = config.resolve(entry)
    shares = split(rows.open(definition), entry.campaign_column, definition)
    declared = {fold(name or "") for name in (*config.retired, *(other.name for other in config.campaigns))}
    found, strays = [], []
    for value, share in shares.items():
        if fold(value) not in declared and (
            place := _stray(share, entry.campaign_column, definition, len(shares))
        ):
            strays.append(f"{rows.label}, {place}: {quote(entry.campaign_column)} is {quote(Cell(value))}")
        else:
            found.append(_Found(value, entry, rows.label, share, entry.origin))
    if strays:
        more = f", and so for {counted(len(strays) - 1, 'other value')}" if len(strays) > 1 else ""
        reason = (
            f"{strays[0]}, which has fewer than {_FEWEST_CUSTOMERS} customers and is no campaign{more}. "
            "Check whether the row has shifted, and correct or remove it."
        )
        found.append(_Found(f"stray rows of {rows.label}", entry, rows.label, Unreadable(reason)))
    return found


def _stray(share: Share, column: str, definition: Definition, campaigns: int) -> str | None:
    """The place of a value that must not become a name, since it may be a cell of a shifted row."""
    # One customer's row can be shifted in every campaign, but no more often.
    if len(share.rows) >= max(_FEWEST_CUSTOMERS, campaigns):
        return None
    table = share.open(definition)
    header = Header(table)
    position = header.find(definition.id) if definition.id else None
    rows = table.read([header.require(column, "campaign_column") if position is None else position])
    customers = rows.count if position is None else len(as_text(rows.column(position)).values.unique())
    return rows.place(0) if customers < _FEWEST_CUSTOMERS else None


def watched_files(home: Home, config: Config) -> list[Path]:
    """The files and folders of parts whose arrival or change calls for a refresh. Nothing is read."""
    matched = (
        path for entry in config.campaigns if entry.files for path in matching_files(home, entry.files)
    )
    paths = {home.config, *named_files(home, config), *matched, *lift_test_files(home, config)}
    return sorted(path for path in paths if path.exists())


def campaign_for_file(path: Path, **keys: Any) -> Campaign:
    """One file as a campaign, with no campaigns.yaml. The keys are an entry's, and None leaves one unset."""
    label = legible(str(path))
    entry = validated(Entry, {"file": label} | {key: keys[key] for key in keys if keys[key] is not None})
    config = Config(settings=Settings(**entry.model_dump(include=set(Options.model_fields))))
    found = _Found(entry.name or stem_of(path), entry, label, File(path, label))
    if objections := list(config.objections(*config.resolve(entry))):
        raise InputProblems(*(text.replace(", here or in defaults", "") for text in objections))
    return _define(found, None, config, {})
