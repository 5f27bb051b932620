"""A first look at a table's columns, before anything is known of their roles."""

import numpy as np
import pandas as pd

from rnnm_dagster.config.definition import Spelling
from rnnm_dagster.config.guesses import DATE, FLAG, NUMBER, UNCLEAR, Seen, tokenise
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.parsing.labels import read_ids
from rnnm_dagster.inputs.parsing.reader import Reader
from rnnm_dagster.inputs.parsing.table import SourceTable
from rnnm_dagster.messages import counted

_MOST_ARMS = 10


class Survey:
    def __init__(self, table: SourceTable) -> None:
        positions = [position for position, name in enumerate(table.names) if name]
        self._reader = Reader(table, table.read(positions), positions, Spelling())
        if not self._reader.rows.count:
            raise InputError(f"{table.label} has a header and no rows. Check the export.")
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
        if values.dtype.kind == "M" and len(distinct):
            return Seen(*named, DATE)
        if len(distinct) < 2:
            return Seen(*named, "constant")
        if np.isin(distinct, (0, 1)).all():
            return Seen(*named, FLAG)
        coded = len(distinct) <= _MOST_ARMS and (distinct % 1 == 0).all()
        return Seen(*named, NUMBER, tuple(str(int(code)) for code in sorted(distinct)) if coded else ())
