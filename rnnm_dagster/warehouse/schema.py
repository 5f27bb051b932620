"""How a table is declared. Its DDL, its Dagster metadata and the data dictionary all come from this."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Column:
    """`sources` are the "table.column" names that it is computed from."""

    name: str
    type: str
    description: str
    sources: tuple[str, ...] = ()


@dataclass(frozen=True)
class Table:
    """`key` is the columns that tell rows apart. Only a `published` table goes into results.duckdb."""

    name: str
    grain: str
    about: str
    key: tuple[str, ...]
    columns: tuple[Column, ...] = field(repr=False)
    published: bool = True

    @property
    def description(self) -> str:
        return f"{self.about} One row per {self.grain}."

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def order(self) -> str:
        """The key, as SQL."""
        return ", ".join(f'"{name}"' for name in self.key)

    def ddl(self, schema: str) -> str:
        columns = ", ".join(f'"{column.name}" {column.type}' for column in self.columns)
        return f"CREATE TABLE {schema}.{self.name} ({columns})"


def text(name: str, description: str, *sources: str) -> Column:
    return Column(name, "VARCHAR", description, sources)


def number(name: str, description: str, *sources: str) -> Column:
    return Column(name, "DOUBLE", description, sources)


def count(name: str, description: str, *sources: str) -> Column:
    return Column(name, "BIGINT", description, sources)


def flag(name: str, description: str, *sources: str) -> Column:
    return Column(name, "BOOLEAN", description, sources)


def moment(name: str, description: str, *sources: str) -> Column:
    return Column(name, "TIMESTAMP", f"{description} In UTC.", sources)


CAMPAIGN = text("campaign", "The campaign's name.")
OUTCOME = text("outcome", "The outcome's column. Effects are per exposed customer, in its unit.")
