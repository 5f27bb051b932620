"""The steps from a home's `logs` section to its campaigns. `validate` and `refresh` both take them."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from rnnm_dagster.config.definition import Definition
from rnnm_dagster.config.logs import Logs
from rnnm_dagster.config.schema import Config
from rnnm_dagster.errors import InputError
from rnnm_dagster.home import Home
from rnnm_dagster.logs.index import Index
from rnnm_dagster.logs.parts import Files, Stamps, read_logs
from rnnm_dagster.messages import fold


class Stored(NamedTuple):
    """The keys of the parts: by log, and by the stamp of the file that they came from."""

    parts: dict[str, list[str]]
    stamps: dict[str, list[str]]


def store_logs(
    home: Home,
    logs: Logs,
    version: str,
    earlier: Stamps,
    files: Files,
    progress: Callable[[str, int, int], None],
) -> Stored:
    stored, seen = Stored(defaultdict(list), {}), set[tuple[str, str]]()
    for name, stamp, keys in read_logs(home, logs, version, earlier, files, progress):
        # A file that was delivered twice would double a log of line items, whose like rows are kept.
        once = getattr(logs.sources[name], "duplicates", None) != "keep"
        stored.parts[name] += [key for key in keys if not (once and (name, key) in seen)]
        seen.update((name, key) for key in keys)
        if stamp:
            stored.stamps[stamp] = keys
    return stored


def definitions(config: Config, index: Index) -> dict[str, Definition]:
    """Of the campaigns to build. One whose entry is at fault is left out, and fails where tables do."""
    retired, found = set(map(fold, config.retired)), {}
    for name in index.campaigns:
        if fold(name) not in retired:
            with suppress(InputError):
                found[name] = config.resolve_logged(name, {})[0]
    return found
