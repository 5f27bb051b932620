"""The data dictionary, made from the declarations."""

from rnnm_dagster.warehouse.schema import Table
from rnnm_dagster.warehouse.tables.catalogue import PUBLISHED

_OPENING = """\
# Data dictionary

These are the tables of `warehouse/results.duckdb`. Start with `corrected_lift`, `campaign_money` and
`campaign_status`. None holds customer rows.

This page is generated from `rnnm_dagster/warehouse/tables/`:

```sh
python -m rnnm_dagster.warehouse.dictionary > docs/data-dictionary.md
```
"""


def data_dictionary() -> str:
    """The page, as Markdown."""
    return "\n".join([_OPENING, *(_section(table) for table in PUBLISHED)])


def _section(table: Table) -> str:
    rows = "".join(
        f"| `{column.name}` | {column.type} | {column.description} |\n" for column in table.columns
    )
    key = ", ".join(f"`{name}`" for name in table.key)
    header = "| column | type | meaning |\n| --- | --- | --- |\n"
    return f"## {table.name}\n\n{table.description} Key: {key}.\n\n{header}{rows}"


if __name__ == "__main__":
    print(data_dictionary(), end="")
