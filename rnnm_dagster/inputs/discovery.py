"""The campaigns that a home's entries stand for."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rnnm_dagster.errors import InputError
from rnnm_dagster.home import Home
from rnnm_dagster.inputs.campaign import Campaign, HoldoutColumn
from rnnm_dagster.inputs.config import Config, validated
from rnnm_dagster.inputs.definition import Entry
from rnnm_dagster.inputs.files import stem_of
from rnnm_dagster.inputs.paths import label_of, lift_test_files, matching_files, named_files, path_of
from rnnm_dagster.inputs.settings import Settings
from rnnm_dagster.inputs.sources import File, Query, Source, Unreadable, split
from rnnm_dagster.inputs.wording import InputProblems, did_you_mean, fold, quote
from rnnm_dagster.matching.options import Options


@dataclass(frozen=True)
class _Found:
    name: str
    entry: Entry
    source: str
    rows: Source
    origin: str = ""


def find_campaigns(home: Home, config: Config, known: Mapping[str, str] | None = None) -> list[Campaign]:
    """Every campaign that is not retired. One that cannot be read is listed too, and fails when loaded.

    known: the origin of each campaign at the last refresh. One whose file or rows have vanished is still
    listed while its entry stands, so a campaign that is absent from the result was removed on purpose.
    """
    found: dict[str, _Found] = {}
    for item in _find_all(home, config, known or {}):
        if (rival := found.get(fold(item.name))) is not None:
            reason = f"{rival.source} and {item.source} are both the campaign {quote(item.name)}. Rename one."
            item = replace(rival, rows=Unreadable(reason))
        found[fold(item.name)] = item
    amendments = {fold(entry.name or ""): entry for entry in config.campaigns if entry.amends}
    for key, entry in amendments.items():
        if key not in found:
            name = entry.name or ""
            hint = did_you_mean(name, (item.name for item in found.values()))
            reason = f"campaigns.yaml: no entry finds {quote(name)}.{hint} Give it a file, or remove it."
            found[key] = _Found(name, entry, "campaigns.yaml", Unreadable(reason))
    retired = set(map(fold, config.retired))
    holdouts: dict[tuple[int, str], HoldoutColumn] = {}
    return [
        _define(item, amendments.get(key), config, holdouts)
        for key, item in found.items()
        if key not in retired
    ]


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
        column.campaigns.append(campaign)
    return campaign


def _find_all(home: Home, config: Config, known: Mapping[str, str]) -> Iterator[_Found]:
    # A pattern leaves alone the files that have an entry of their own, and the lift tests.
    spoken_for = {path.resolve() for path in (*named_files(home, config), *lift_test_files(home, config))}
    found: list[_Found] = []
    absences: list[tuple[Entry, str, str | None]] = []
    for entry in config.campaigns:
        if entry.files:
            matched = matching_files(home, entry.files)
            for path in matched:
                if path.resolve() not in spoken_for:
                    label = label_of(home, path)
                    found.append(_Found(stem_of(path), entry, label, File(path, label), entry.origin))
            absences.append(
                (
                    entry,
                    entry.files,
                    None if matched else f"No file matches {entry.files}. Add one, or correct the pattern.",
                )
            )
        elif not entry.amends:
            name = entry.name or (stem_of(Path(entry.file)) if entry.file else entry.origin)
            label = entry.file or f"the query {quote(name)}"
            rows = (
                File(path_of(home, entry.file), label)
                if entry.file
                else Query(entry.sql or "", entry.url_env, label)
            )
            if not entry.campaign_column:
                found.append(_Found(name, entry, label, rows))
                continue
            try:
                definition, _ = config.resolve(entry)
                shares = split(rows.open(definition), entry.campaign_column, definition)
            except InputError as error:
                absences.append((entry, label, str(error)))
            else:
                found += [_Found(value, entry, label, share, entry.origin) for value, share in shares.items()]
                absences.append((entry, label, None))
    yield from found
    present = {fold(item.name) for item in found}
    for entry, label, failure in absences:
        earlier = [name for name, origin in known.items() if origin == entry.origin]
        for name in earlier:
            if fold(name) not in present:
                present.add(fold(name))
                gone = f"{label} no longer has {quote(name)}. Put it back, or list it under `retired`."
                yield _Found(
                    name,
                    entry,
                    label,
                    Unreadable(failure if entry.campaign_column and failure else gone),
                    entry.origin,
                )
        if failure and not earlier:
            yield _Found(entry.name or label, entry, label, Unreadable(failure))


def watched_files(home: Home, config: Config) -> list[Path]:
    """The files whose arrival or change calls for a refresh. Nothing is read."""
    matched = (
        path for entry in config.campaigns if entry.files for path in matching_files(home, entry.files)
    )
    paths = {home.config, *named_files(home, config), *matched, *lift_test_files(home, config)}
    return sorted(path for path in paths if path.is_file())


def campaign_for_file(path: Path, **keys: Any) -> Campaign:
    """One file as a campaign, with no campaigns.yaml. The keys are an entry's, and None leaves one unset."""
    entry = validated(Entry, {"file": str(path)} | {key: keys[key] for key in keys if keys[key] is not None})
    config = Config(settings=Settings(**entry.model_dump(include=set(Options.model_fields))))
    found = _Found(entry.name or stem_of(path), entry, str(path), File(path, str(path)))
    if objections := list(config.objections(*config.resolve(entry))):
        raise InputProblems(*(text.replace(", here or in defaults", "") for text in objections))
    return _define(found, None, config, {})
