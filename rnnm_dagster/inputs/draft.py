"""A first campaigns.yaml, for the user to confirm."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from rnnm_dagster.errors import InputError
from rnnm_dagster.home import Home
from rnnm_dagster.inputs.definition import Spelling
from rnnm_dagster.inputs.files import open_file, stem_of
from rnnm_dagster.inputs.paths import label_of
from rnnm_dagster.inputs.reader import Reader
from rnnm_dagster.inputs.table import Request
from rnnm_dagster.inputs.wording import counted, fold

SCHEMA_FILE = "campaigns.schema.json"

_TOP = f"""\
# yaml-language-server: $schema={SCHEMA_FILE}
settings:
  schedule: "0 6 * * *"             # when to refresh, as cron
  timezone: UTC
"""

STARTER = f"""\
{_TOP}
# Put a file per campaign in campaigns/, with a row per customer. Correct the names below, then run
# `rnnm validate`. Or let `rnnm init FILE` draft this from a file's columns.
defaults:
  id: customer_id                   # null if there is none
  treatment: exposed                # 0/1, yes/no or true/false; otherwise also set treated and control
  outcomes: [converted, revenue]    # measured after the campaign
  covariates: ["pre_*"]             # only what was known before it
  # conversion: converted           # which outcomes these are, for the return on spend
  # revenue: revenue

campaigns:
  - files: campaigns/*              # a campaign per file, named after it
    # holdout: holdout              # marks customers withheld at random, where a file has it
  # - name: spring_sale             # more about one of them
  #   cost: 4200
"""

# Names are only hints. Each pattern is tried on a name split into words, in this order of preference.
_BEFORE = r"\b(pre|prior|before|previous|past|baseline|history|historic|historical)\b"
_ID = r"^((customer|user|client|member|account|contact) ?)?(id|key|number|no)$"
_TREATMENT = (
    r"^(is |was )?(treat\w*|exposed|exposure|mailed|contacted|targeted|sent)$",
    r"^(arm|variant|group|segment|t|z)$",
)
_HOLDOUT = r"^(is |in )?(hold ?out|held ?out|withheld)$"
_GHOST = r"ghost|would be exposed"
_CONVERSION = r"\b(conver\w*|purchased?|ordered|bought|response|responded)\b"
_REVENUE = r"\b(revenue|spend|sales)\b"
_OUTCOME = rf"{_CONVERSION}|{_REVENUE}|^(y|outcome|visit|visited)$"
_AFTER = r"\b(post|after|click\w*|open\w*|redeem\w*|impressions?|unsubscribed?|duration|during)\b"
_CONTROL = r"^(no|not|none|control|ctrl|holdout|un\w+)\b"


@dataclass(frozen=True)
class _Seen:
    name: str
    words: str
    kind: str
    levels: tuple[str, ...] = ()
    unique: bool = False

    def says(self, pattern: str) -> bool:
        return re.search(pattern, self.words) is not None


def draft_config(path: Path, home: Home) -> str:
    """Guess each column's role from its name and values.

    Only the user knows what was measured before the campaign. So a covariate is switched on only when its
    name says so, and the others are listed as comments.
    """
    free = _survey(path)

    def claim(pattern: str, fits: Callable[[_Seen], bool]) -> list[_Seen]:
        found = [
            column for column in free if column.says(pattern) and fits(column) and not column.says(_BEFORE)
        ]
        for column in found:
            free.remove(column)
        return found

    lines = [f"name: {_yaml(stem_of(path))}", f"file: {_yaml(label_of(home, path.resolve()))}"]
    ids = claim(_ID, lambda column: column.unique)
    lines.append(f"id: {_yaml(ids[0].name) if ids else 'null'}")
    treatments = claim(_TREATMENT[0], _could_be_arms) or claim(_TREATMENT[1], _could_be_arms)
    lines += _treatment_lines(treatments)
    for key, pattern in (("holdout", _HOLDOUT), ("ghost", _GHOST)):
        lines += [
            _remark(f"{key}: {_yaml(column.name)}", "confirm")
            for column in claim(pattern, lambda column: column.kind == "yes/no")[:1]
        ]
    lines.append(_remark("randomised: false", "true if chance alone decided who was treated"))
    outcomes = claim(_OUTCOME, lambda column: column.kind in ("yes/no", "number"))
    remark = "confirm: measured after the campaign" if outcomes else "fill in: what was measured after it"
    lines.append(_remark(f"outcomes: [{', '.join(_yaml(column.name) for column in outcomes)}]", remark))
    for key, pattern in (("conversion", _CONVERSION), ("revenue", _REVENUE)):
        lines += [f"{key}: {_yaml(column.name)}" for column in outcomes if column.says(pattern)][:1]
    lines.append(_remark("# cost: 4200", "for the return on spend"))
    lines += [
        "# Switch on each column that was known BEFORE the campaign. One that the campaign could have",
        "# changed would hide its effect.",
        "covariates:",
        *map(_covariate_line, free),
    ]
    return f"{_TOP}\ncampaigns:\n  - " + "\n    ".join(lines) + "\n"


def _survey(path: Path) -> list[_Seen]:
    table = open_file(path, Request(str(path)))
    positions = [position for position, name in enumerate(table.names) if name]
    reader = Reader(table, table.read(positions), positions, Spelling())
    if not reader.rows.count:
        raise InputError(f"{path} has a header and no rows. Check the export.")
    return [_look_at(reader, position) for position in positions]


def _look_at(reader: Reader, position: int) -> _Seen:
    name = reader.table.names[position]
    words = re.sub(r"[\W_]+", " ", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).strip()
    try:
        values, _ = reader.covariate(position, None)
    except InputError:
        return _Seen(name, words, "`rnnm validate` will ask about it", unique=bool(re.search(_ID, words)))
    if isinstance(values, pd.Categorical):
        levels = tuple(values.categories)
        return _Seen(name, words, counted(len(levels), "level"), levels, len(levels) == len(values))
    distinct = pd.unique(values[~pd.isna(values)])
    kind = "date" if values.dtype.kind == "M" else "yes/no" if np.isin(distinct, (0, 1)).all() else "number"
    return _Seen(name, words, kind if len(distinct) > 1 else "constant", unique=len(distinct) == len(values))


def _could_be_arms(column: _Seen) -> bool:
    return column.kind == "yes/no" or 1 < len(column.levels) <= 10


def _treatment_lines(candidates: list[_Seen]) -> list[str]:
    if not candidates:
        return [_remark('treatment: ""', "fill in: the column that says who was exposed")]
    column = candidates[0]
    rivals = "".join(f"; or {_yaml(other.name)}" for other in candidates[1:])
    lines = [_remark(f"treatment: {_yaml(column.name)}", f"confirm: who was exposed{rivals}")]
    if not column.levels:
        return lines
    controls = [level for level in column.levels if re.search(_CONTROL, level.casefold())]
    if len(controls) != 1:
        values = ", ".join(map(_yaml, column.levels))
        return [
            *lines,
            _remark('treated: ""', f"fill in: one of {values}"),
            _remark('control: ""', "and another"),
        ]
    treated, *others = (level for level in column.levels if level != controls[0])
    remark = f"copy this entry to measure {', '.join(map(_yaml, others))} too" if others else "confirm"
    return [*lines, _remark(f"treated: {_yaml(treated)}", remark), f"control: {_yaml(controls[0])}"]


def _covariate_line(column: _Seen) -> str:
    item = f"- {_yaml(column.name)}"
    if column.unique and column.levels:
        return _remark(f"  # {item}", "different in every row, so of no use")
    if column.says(r"\b(post|after|during)\b") or (column.says(_AFTER) and not column.says(_BEFORE)):
        return _remark(f"  # {item}", f"{column.kind}; its name suggests that it came after the campaign")
    return _remark(f"  {item}" if column.says(_BEFORE) else f"  # {item}", column.kind)


def _remark(line: str, remark: str) -> str:
    return f"{line:<30}  # {remark}"


def _yaml(text: str) -> str:
    """Quoted unless it is plainly a word, for this reader and for an editor's."""
    plain = re.fullmatch(r"[A-Za-z][\w./-]*", text) and text.lower() not in ("null", "true", "false")
    return text if plain else json.dumps(text, ensure_ascii=not text.isprintable())
