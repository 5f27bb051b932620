"""The `@asset` decorator: a function, the assets that it reads, and the version of its results.

It stands in for `dagster.asset`, whose key and resources are fixed when it is applied. Ours are given to
Dagster in `factory`, once for each home and key prefix.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import version as installed
from typing import TYPE_CHECKING

from rnnm_dagster.warehouse.cache import digest
from rnnm_dagster.warehouse.schema import Table
from rnnm_dagster.warehouse.tables.catalogue import TABLES

if TYPE_CHECKING:
    from rnnm_dagster.pipeline.step import Step

_NUMERICAL_LIBRARIES = ("numba", "numpy", "nutpie", "pandas", "pyarrow", "pymc", "scikit-learn", "scipy")


@dataclass(frozen=True, eq=False)
class Asset:
    compute: Callable[["Step"], None]
    deps: Sequence["Asset"] = field(repr=False)
    version: int
    partitions: Sequence[str] = ()
    optional: bool = False

    @property
    def name(self) -> str:
        return self.compute.__name__

    @property
    def group(self) -> str:
        return self.compute.__module__.rpartition(".")[2]

    @property
    def table(self) -> Table:
        return TABLES[self.name]

    @cached_property
    def code_version(self) -> str:
        return f"{self.version}-{_libraries()}"

    def key_for(self, *inputs: object) -> str:
        """Under which the cache holds its result for these inputs."""
        return digest(self.name, self.code_version, inputs)

    @cached_property
    def ancestors(self) -> list["Asset"]:
        """Upstream first."""

        def walk() -> Iterator[Asset]:
            for dep in self.deps:
                yield from (*dep.ancestors, dep)

        return list(dict.fromkeys(walk()))


def asset(
    *, deps: Sequence[Asset] = (), version: int = 1, partitions: Sequence[str] = (), optional: bool = False
) -> Callable[[Callable[["Step"], None]], Asset]:
    """Raise `version` whenever the asset's results change for the same inputs. A test insists on it.

    An `optional` asset that has never run is taken as empty.
    """
    return lambda compute: Asset(compute, deps, version, partitions, optional)


@cache
def _libraries() -> str:
    """A library's new release may round differently, and its patches are taken not to."""
    return digest([installed(name).split(".")[:2] for name in _NUMERICAL_LIBRARIES])[:6]
