"""From the paths given to `rnnm init` to the text of a first campaigns.yaml."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from rnnm_dagster import limits
from rnnm_dagster.config.draft import ONE_OF_MANY, TOP, as_yaml, draft_entry
from rnnm_dagster.config.guesses import could_be_arms, is_outcome, likeliest_treatments, tokenise
from rnnm_dagster.config.log_draft import draft_logs
from rnnm_dagster.config.log_guesses import EVENTS, SENDS, TABLE, Surveyed
from rnnm_dagster.errors import InputError
from rnnm_dagster.home import Home
from rnnm_dagster.inputs.formats import parquet
from rnnm_dagster.inputs.parsing.table import Request, SourceTable
from rnnm_dagster.inputs.sources.files import open_batches, open_file, stem_of, suffix_of
from rnnm_dagster.inputs.sources.parts import finished_parts, named_as_parts
from rnnm_dagster.inputs.sources.paths import label_of
from rnnm_dagster.inputs.survey import Survey


def draft_from_files(paths: Sequence[Path], home: Home) -> str:
    """Each path is a file, a folder of parts, or a folder of either."""
    sources = list(dict.fromkeys(source for path in paths for source in _sources(path, home)))
    looks: dict[Path, Surveyed] = {}
    for source in sources:
        # A folder may hold anything, but a file that was named has to be readable.
        with nullcontext() if source in paths else suppress(InputError):
            looks[source] = _surveyed(source, home, _sample(source))
    roles = {source: look.kind for source, look in looks.items()}
    kinds: dict[str | None, list[Surveyed]] = defaultdict(list)
    for source, role in roles.items():
        kinds[role].append(looks[source])
    text, tables = "", sources
    if (kinds[SENDS] and kinds[EVENTS]) or any(map(_is_plainly_a_log, kinds[SENDS] + kinds[EVENTS])):
        _refuse_split_logs(kinds[EVENTS])
        text = f"\n{draft_logs(kinds)}"
        for source in (source for source in sources if not roles.get(source)):
            why = (
                "it has no customer id, or no time" if source in looks else "`rnnm init` on it alone says why"
            )
            text += f"# Not used ({why}): {as_yaml(label_of(home, source.resolve()))}\n"
        tables = [source for source, role in roles.items() if role == TABLE]
    # A table's arms may be in different parts or row groups, so it is looked at whole.
    whole = (
        looks[path]
        if path in looks and suffix_of(path) not in parquet.SUFFIXES and path.is_file()
        else _surveyed(path, home, open_file(path, Request(str(path))))
        for path in tables
    )
    entries = "".join(draft_entry(one.file, one.name, one.columns, one.repeats) for one in whole)
    return f"{TOP}{text}\ncampaigns:\n{entries or ONE_OF_MANY}"


def _sources(path: Path, home: Home) -> list[Path]:
    """A folder is one source unless what it holds has different columns."""
    if not path.is_dir() or suffix_of(path):
        return [path]
    parts = finished_parts(path, str(path))
    inside = {
        path / part.relative_to(path).parts[0]: part
        for part in parts
        if suffix_of(part) and not part.resolve().is_relative_to(home.output) and part.stat().st_size
    }
    if named_as_parts([path / part.relative_to(path).parts[0] for part in parts]) or any(
        "=" in child.name for child in inside
    ):
        return [path]
    headers = set()
    for part in inside.values():
        with suppress(InputError):
            headers |= {frozenset(table.names) for table in _batches(part, path)}
    return [one for child in inside for one in _sources(child, home)] if len(headers) > 1 else [path]


def _batches(part: Path, source: Path) -> list[SourceTable]:
    return open_batches(part, Request(str(part)), source, limits.LOG_ROWS)


def _sample(source: Path) -> SourceTable:
    """The start of its largest part, since a log need not fit in memory."""
    part = (
        max(finished_parts(source, str(source)), key=lambda one: one.stat().st_size)
        if source.is_dir()
        else source
    )
    return next(iter(_batches(part, source)), None) or open_file(source, Request(str(source)))


def _surveyed(path: Path, home: Home, table: SourceTable) -> Surveyed:
    survey = Survey(table)
    return Surveyed(label_of(home, path.resolve()), stem_of(path), survey.columns, survey.repeats)


def _is_plainly_a_log(one: Surveyed) -> bool:
    """Without the other log beside it, it could also be a campaign's table with unusual names."""
    if not (one.id and one.at) or likeliest_treatments(one.columns):
        return False
    if one.campaign:
        return not any(
            is_outcome(column)
            or (could_be_arms(column) and column not in (one.campaign, one.channel, one.id))
            for column in one.columns
        )
    return one.repeats(one.id)


def _refuse_split_logs(events: Sequence[Surveyed]) -> None:
    """Taken as two kinds of event, each year's orders would seem to stop."""
    seen: dict[tuple[str, ...], Surveyed] = {}
    for one in events:
        key = (re.sub(r"[\d ]", "", tokenise(one.name)), *(column.name for column in one.columns))
        if (first := seen.setdefault(key, one)) is not one:
            raise InputError(
                f"{first.file} and {one.file} look like parts of one log. Put its parts in a folder of their "
                "own, and give that folder."
            )
