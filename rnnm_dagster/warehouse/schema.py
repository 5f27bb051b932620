"""How a table is declared. Its DDL, its Dagster metadata and the data dictionary all come from this."""

from dataclasses import dataclass, field, replace
from typing import Literal


@dataclass(frozen=True)
class Column:
    """`sources` are the "table.column" names that it is computed from.

    money: it depends on a campaign's cost or margin, so a stale campaign has no value in it.
    """

    name: str
    type: str
    description: str
    sources: tuple[str, ...] = ()
    money: bool = False


@dataclass(frozen=True)
class Table:
    """`key` is the columns that tell rows apart. Only a `published` table goes into results.duckdb.

    scope: whether it is cached for each campaign, cached whole, or kept and added to, as the history is.
    stage: the asset that computes its rows, where they are the by-product of another table's.
    """

    name: str
    grain: str
    about: str
    key: tuple[str, ...]
    columns: tuple[Column, ...] = field(repr=False)
    scope: Literal["campaign", "portfolio", "kept"] = "portfolio"
    stage: str | None = None
    published: bool = True

    @property
    def description(self) -> str:
        return f"{self.about} One row per {self.grain}."

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def money(self) -> list[str]:
        return [column.name for column in self.columns if column.money]

    @property
    def order(self) -> str:
        """The key, as SQL."""
        return ", ".join(f'"{name}"' for name in self.key)

    @property
    def selection(self) -> str:
        """The columns, as SQL."""
        return ", ".join(f'"{name}"' for name in self.names)

    @property
    def settled(self) -> str:
        """Its name in SQL, with each campaign's rows taken from its last complete set."""
        return f"{'last_good' if self.scope == 'campaign' else 'main'}.{self.name}"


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


def money(*columns: Column) -> tuple[Column, ...]:
    return tuple(replace(column, money=True) for column in columns)


CAMPAIGN = text("campaign", "The campaign's name.")
OUTCOME = text("outcome", "The outcome's column. Effects are per exposed customer, in its unit.")
