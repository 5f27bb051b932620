"""A first look at a table's columns, before anything is known of their roles."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.definition import Spelling
from rnnm_dagster.inputs.files import open_file
from rnnm_dagster.inputs.labels import read_ids
from rnnm_dagster.inputs.reader import Reader
from rnnm_dagster.inputs.table import Request
from rnnm_dagster.inputs.wording import counted, fold

FLAG, NUMBER, UNCLEAR = "yes/no", "number", "`rnnm validate` will ask about it"
_MOST_ARMS = 10


@dataclass(frozen=True)
class Seen:
    """tokens: the name, as lower-case words. levels: its values, if they are few enough to be arms."""

    position: int
    name: str
    tokens: str
    kind: str
    levels: tuple[str, ...] = ()
    all_different: bool = False

    def says(self, pattern: str) -> bool:
        return re.search(pattern, self.tokens) is not None


def tokenise(text: str) -> str:
    return re.sub(r"[\W_]+", " ", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))).strip()


class Survey:
    def __init__(self, path: Path) -> None:
        table = open_file(path, Request(str(path)))
        positions = [position for position, name in enumerate(table.names) if name]
        self._reader = Reader(table, table.read(positions), positions, Spelling())
        if not self._reader.rows.count:
            raise InputError(f"{path} has a header and no rows. Check the export.")
        self.columns = [self._look_at(position) for position in positions]

    def repeats(self, *columns: Seen) -> bool:
        """Whether two rows agree in all of these columns, as written."""
        written = {}
        for column in columns:
            with self._reader.cells(column.position) as cells:
                written[column.position] = read_ids(cells)
        return bool(pd.DataFrame(written).duplicated().any())

    def _look_at(self, position: int) -> Seen:
        name = self._reader.table.names[position]
        named = position, name, tokenise(name)
        try:
            values, _ = self._reader.covariate(position, None)
        except InputError:
            return Seen(*named, UNCLEAR)
        if isinstance(values, pd.Categorical):
            count = len(values.categories)
            levels = tuple(values.categories) if 1 < count <= _MOST_ARMS else ()
            return Seen(*named, counted(count, "level"), levels, count == len(values))
        distinct = pd.unique(values[~pd.isna(values)])
        if len(distinct) < 2:
            return Seen(*named, "constant")
        if values.dtype.kind == "M":
            return Seen(*named, "date")
        if np.isin(distinct, (0, 1)).all():
            return Seen(*named, FLAG)
        coded = len(distinct) <= _MOST_ARMS and (distinct % 1 == 0).all()
        return Seen(*named, NUMBER, tuple(str(int(code)) for code in sorted(distinct)) if coded else ())
