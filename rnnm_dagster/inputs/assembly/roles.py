"""Which column of a table plays which part."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rnnm_dagster import limits
from rnnm_dagster.config.definition import Definition
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.parsing.table import SourceTable
from rnnm_dagster.messages import HIDDEN, Problems, did_you_mean, fold, listing, quote

# Roles that describe a customer before the campaign, which one column may combine.
_DESCRIPTIVE = {"covariate", "exact", "segment", "cluster"}
_COMPATIBLE = [_DESCRIPTIVE, {"id", "cluster"}, {"treatment", "holdout"}]


@dataclass(frozen=True)
class RoleColumn:
    """`name` is spelt as the definition has it, or as the table does when a pattern found it."""

    name: str
    position: int
    role: str


class Header:
    """Finds columns by name. An exact spelling wins over one that differs in case or spacing."""

    def __init__(self, table: SourceTable) -> None:
        self.table = table
        self.keys = [fold(name) for name in table.names]
        self._positions: dict[str, list[int]] = {}
        for position, key in enumerate(self.keys):
            self._positions.setdefault(key, []).append(position)

    def find(self, name: str) -> int | None:
        found = self._positions.get(fold(name), [])
        if len(found) > 1:
            found = [position for position in found if self.table.names[position] == name] or found
        if len(found) > 1:
            raise InputError(
                f"{self.table.label} has {len(found)} columns named {quote(name)}. Rename or remove one."
            )
        return found[0] if found else None

    def contents(self) -> str:
        """The names, for a message. Without a header they would be a customer's values, and are not shown."""
        if any(re.fullmatch(r"[-+]?[\d.,]+|.*@.*", name) for name in self.table.names):
            return " Some of its column names look like values: check that it has a header."
        names = listing(self.table.names)
        return (
            f" Its first line is {names}: check that it is a header."
            if names == HIDDEN
            else f" It has {names}."
        )

    def require(self, name: str, role: str) -> int:
        if (position := self.find(name)) is None:
            hint = did_you_mean(name, self.table.names) or self.contents()
            raise InputError(f"{self.table.label} has no column {quote(name)} ({role}).{hint}")
        return position


def matcher(pattern: str) -> Callable[[str], object]:
    """Tests a folded name. Only * and ? are special, since brackets are common in column names."""
    return re.compile(re.escape(fold(pattern)).replace(r"\*", ".*").replace(r"\?", ".")).fullmatch


def named_by_role(definition: Definition) -> dict[str, Sequence[str | None]]:
    """The names in each role but the covariates', which may be patterns. None is a key that is unset."""
    return {
        "id": [definition.id],
        "treatment": [definition.treatment],
        "holdout": [definition.holdout],
        "ghost": [definition.ghost],
        "outcome": definition.outcomes,
        "placebo": [definition.placebo],
        "cluster": [definition.cluster],
        "exact": definition.exact,
        "segment": definition.segments,
    }


def assign_roles(table: SourceTable, definition: Definition, problems: Problems) -> list[RoleColumn]:
    """The columns to read. Those that cannot be found or used are left out, and added to the problems."""
    header = Header(table)
    columns: dict[tuple[int, str], RoleColumn] = {}
    roles: dict[int, set[str]] = {}

    def add(name: str, position: int, role: str) -> None:
        for other in roles.setdefault(position, set()) - {role}:
            shared = {role, other} == {"treatment", "holdout"} and not definition.holdout_label
            if shared or not any({role, other} <= group for group in _COMPATIBLE):
                why = " Covariates are what was known before the campaign." if role == "covariate" else ""
                raise InputError(
                    f"{table.label}: {quote(name)} is named as both {other} and {role}.{why} Keep one."
                )
        roles[position].add(role)
        columns.setdefault((position, role), RoleColumn(name, position, role))

    for role, names in named_by_role(definition).items():
        for name in filter(None, names):
            with problems.gather():
                optional = role in ("holdout", "ghost")
                if (position := header.find(name) if optional else header.require(name, role)) is not None:
                    add(name, position, role)

    taken = {position for position, held in roles.items() if held - {"exact", "segment"}}
    barred = [matcher(name) for name in definition.exclude]
    for name in definition.covariates:
        with problems.gather():
            if not ("*" in name or "?" in name) or header.find(name) is not None:
                add(name, header.require(name, "covariate"), "covariate")
                continue
            fits = matcher(name)
            found = [at for at, key in enumerate(header.keys) if key and fits(key)]
            free = [
                at for at in found if at not in taken and not any(bars(header.keys[at]) for bars in barred)
            ]
            if not free:
                cause = "only columns that have another role or are excluded" if found else "no column"
                raise InputError(
                    f"{table.label}: the covariate pattern {quote(name)} matches {cause}." + header.contents()
                )
            for position in free:
                add(table.names[position], header.require(table.names[position], "covariate"), "covariate")

    count = sum(role == "covariate" for _, role in columns)
    limits.refuse_above(limits.COVARIATES, count, "covariates", table.label, "Name fewer")
    return list(columns.values())


def declared_kinds(table: SourceTable, definition: Definition) -> dict[int, str]:
    """What `types` says of each position. A later line overrides an earlier one."""
    kinds: dict[int, str] = {}
    for name, kind in definition.types.items():
        fits = matcher(name)
        kinds |= {position: kind for position, other in enumerate(table.names) if fits(fold(other))}
    return kinds
