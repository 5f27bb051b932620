"""Where each column comes from, in forms that the open-source UI shows. It does not draw column lineage."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import dagster as dg

from rnnm_dagster.pipeline.asset import Asset
from rnnm_dagster.pipeline.assets import ASSETS
from rnnm_dagster.warehouse.tables.catalogue import TABLES

_ASSETS = {asset.name: asset for asset in ASSETS}


@cache
def sources(column: str) -> tuple[str, ...]:
    """The "table.column" names that a column is computed from.

    Those that it declares; else those of its name in the assets read; else all that its table declares
    for columns that are not mere copies; else the figures of the stage that it is computed with.
    """
    table, name = column.split(".")
    asset, columns = _ASSETS[table], TABLES[table].columns
    if declared := next(one.sources for one in columns if one.name == name):
        return declared
    namesakes = tuple(f"{dep.name}.{name}" for dep in asset.deps if name in dep.table.names)
    if namesakes and name not in ("reason", "name", "verdict", "stage"):
        return namesakes[:1] if name in asset.table.key else namesakes
    pairs = [(one.name, source) for one in columns for source in one.sources]
    if not pairs and (stage := asset.table.stage) in [dep.name for dep in asset.deps]:
        return tuple(f"{stage}.{one.name}" for one in TABLES[str(stage)].columns if one.sources)
    computed = [source for own, source in pairs if not source.endswith(f".{own}")]
    return tuple(dict.fromkeys(computed or [source for _, source in pairs]))


def describe_columns(asset: Asset, key: Callable[[str], dg.AssetKey]) -> dict[str, Any]:
    """An asset's metadata. `key` gives an asset's key in this project."""
    table = asset.table
    origins = {name: sources(f"{table.name}.{name}") for name in table.names}
    columns = [
        dg.TableColumn(one.name, one.type, one.description + _sentence(origins[one.name]))
        for one in table.columns
    ]
    described = {"dagster/table_name": table.name, "dagster/column_schema": dg.TableSchema(columns)}
    if not asset.deps:
        return described
    deps = {
        name: [dg.TableColumnDep(key(source.split(".")[0]), source.split(".")[1]) for source in found]
        for name, found in origins.items()
    }
    figures = [one.name for one in table.columns if one.sources]
    seen: set[str] = set()
    trees = "\n\n".join(
        "\n".join(_tree(f"{table.name}.{name}", seen)) for name in figures or table.names[-1:]
    )
    return described | {
        "dagster/column_lineage": dg.TableColumnLineage(deps),
        "column lineage": dg.MetadataValue.md(
            f"Each column, above those that it is computed from.\n\n{trees}"
        ),
    }


def _sentence(names: tuple[str, ...]) -> str:
    return f" From {', '.join(f'`{name}`' for name in names)}." if names else ""


def _tree(column: str, seen: set[str], depth: int = 0) -> Iterator[str]:
    """A nested list that goes back to `raw_campaigns`, and opens each column once."""
    yield f"{'  ' * depth}- `{column}`" + (" (as above)" if column in seen and sources(column) else "")
    if column not in seen:
        seen.add(column)
        for source in sources(column):
            yield from _tree(source, seen, depth + 1)
