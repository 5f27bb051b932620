"""Which of the logs' campaigns to build, and how. `validate` and `refresh` both ask here."""

from contextlib import suppress

from rnnm_dagster.config.definition import Definition
from rnnm_dagster.config.schema import Config
from rnnm_dagster.errors import InputError
from rnnm_dagster.logs.index import Index
from rnnm_dagster.messages import fold


def definitions(config: Config, index: Index) -> dict[str, Definition]:
    """Of the campaigns to build. One whose entry is at fault is left out, and fails where tables do."""
    retired, found = set(map(fold, config.retired)), {}
    for name in index.campaigns:
        if fold(name) not in retired:
            with suppress(InputError):
                found[name] = config.resolve_logged(name, {})[0]
    return found
