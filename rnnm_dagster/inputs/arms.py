"""Who was treated, who was a control, who was withheld, and who belongs to another arm."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.cells import Text
from rnnm_dagster.inputs.definition import Definition
from rnnm_dagster.inputs.labels import read_labels
from rnnm_dagster.inputs.numbers import NO, YES
from rnnm_dagster.inputs.reader import Reader
from rnnm_dagster.inputs.wording import counted, did_you_mean, fold, listing, quote

Mask = NDArray[np.bool_]
# A column with more values than this holds no arms, and its values may be customers' details.
_MOST_ARMS = 50


@dataclass(frozen=True)
class Arms:
    """The masks cover `kept`, the rows that are not in another arm. None keeps every row."""

    kept: NDArray[np.intp] | None
    treated: Mask
    holdout: Mask | None
    ghost: Mask | None
    randomised: bool
    understood: str
    notes: tuple[str, ...]


def _key(label: str) -> str:
    """One spelling for labels that mean the same: 1, 1.0, TRUE and yes."""
    key = re.sub(r"^(\d+)[.,]0+$", r"\1", fold(label))
    return "1" if key in YES else "0" if key in NO else key


class _Groups:
    """A column of a few labels."""

    def __init__(self, reader: Reader, position: int) -> None:
        self.reader, self.position = reader, position
        with reader.cells(position) as cells:
            if not isinstance(cells, Text) and ((ones := cells == 1) | (cells == 0)).all():
                self.labels, self.codes = ["0", "1"], ones.view(np.int8)
            else:
                labels: pd.Categorical = read_labels(cells)
                self.labels, self.codes = list(labels.categories), labels.codes
        if len(self.labels) > _MOST_ARMS:
            raise reader.error(
                position, None, f"has {len(self.labels):,} values, too many for groups. Name another column"
            )
        self.keys = [_key(label) for label in self.labels]

    def where(self, *keys: str) -> Mask:
        return np.array([*(key in keys for key in self.keys), False])[self.codes]

    def named(self, rows: Mask) -> list[str]:
        """The labels in these rows, one for each meaning."""
        return list(
            {self.keys[code]: self.labels[code] for code in pd.unique(self.codes[rows]) if code >= 0}.values()
        )

    def flags(self, needed: Mask | bool, advice: str) -> Mask:
        odd = ~self.where("0", "1") & (self.codes >= 0) & needed
        if odd.any():
            row = int(odd.argmax())
            value = quote(self.labels[self.codes[row]])
            raise self.reader.error(
                self.position, row, f"is {value}, not 0/1, yes/no or true/false. {advice}"
            )
        return self.where("1")

    def labelled(self, label: str, setting: str) -> Mask:
        if _key(label) not in self.keys:
            hint = did_you_mean(label, self.labels) or f" Its values are {listing(self.labels)}."
            raise self.reader.error(
                self.position, None, f"is never {quote(label)}, which `{setting}` names.{hint} Correct it"
            )
        return self.where(_key(label))

    def require(self, needed: Mask | bool = True) -> None:
        self.reader.require(self.position, (self.codes < 0) & needed, "Fill it in, or remove the row")


def read_arms(reader: Reader, definition: Definition, positions: dict[str, int]) -> Arms:
    """`positions` has the treatment's, and the holdout's and ghost's where the table has them."""
    groups = _Groups(reader, positions["treatment"])
    groups.require()
    holdout = _withheld(reader, definition, positions.get("holdout"))
    treated, control, understood = _compared(groups, definition, ~holdout)
    # A label that only holdout members have, such as "withheld", is not another arm.
    others = groups.where(*map(_key, groups.named(~treated & ~control & ~holdout)))
    notes = []
    if others.any():
        notes.append(
            f"Left out {counted(int(others.sum()), 'row')} of other arms: {listing(groups.named(others))}."
        )
    holdout = holdout & ~others
    randomised = definition.randomised
    if not (treated & ~holdout).any():
        outside = " outside the holdout" if holdout.any() else ""
        raise reader.error(
            groups.position, None, f"marks no customer{outside} as treated. Check the export, and `treated`"
        )
    if not (control & ~holdout).any():
        if not holdout.any():
            raise reader.error(
                groups.position,
                None,
                "marks no customer as a control. Include customers who were not exposed",
            )
        if (leaked := treated & holdout).any():
            raise reader.error(
                groups.position,
                int(leaked.argmax()),
                f"marks {counted(int(leaked.sum()), 'holdout member')} as exposed, and the holdout is the only "
                "control group. Check both columns",
            )
        notes.append(
            "Everyone but the holdout was exposed, so this is an experiment, with the holdout as its control."
        )
        holdout, randomised = np.zeros_like(holdout), True
    ghost = _ghosts(reader, positions["ghost"], holdout) if holdout.any() and "ghost" in positions else None
    keep = ~others if others.any() else slice(None)
    return Arms(
        kept=np.flatnonzero(~others) if others.any() else None,
        treated=treated[keep],
        holdout=holdout[keep] if holdout.any() else None,
        ghost=None if ghost is None else ghost[keep],
        randomised=randomised,
        understood=understood,
        notes=tuple(notes),
    )


def _compared(groups: _Groups, definition: Definition, audience: Mask) -> tuple[Mask, Mask, str]:
    """The treated rows, the control rows, and their labels in words."""
    treated, control = definition.treated, definition.control
    present = groups.named(audience)
    if treated is None and control is None:
        advice = f"Fix the value, or set `treated` and `control` to two of {listing(present)}"
        return groups.flags(audience, advice), groups.where("0"), "1, yes or true is treated"
    if treated is not None and control is not None and _key(treated) == _key(control):
        raise InputError(
            f"{groups.reader.table.label}: `treated` and `control` are both {quote(treated)}. Change one."
        )
    given = {side: label for side, label in (("treated", treated), ("control", control)) if label is not None}
    # When everyone outside the holdout was exposed, the control's label need not occur.
    optional = {"control"} if len(present) == 1 and not audience.all() else set()
    masks = {
        side: groups.where(_key(label)) if side in optional else groups.labelled(label, side)
        for side, label in given.items()
    }
    if len(given) == 1:
        (side,), other = given, "control" if "treated" in given else "treated"
        rest = groups.named(audience & ~masks[side])
        if len(rest) > 1:
            complaint = f"has {listing(rest)} besides {quote(given[side])}. Set `{other}` to one of them"
            raise groups.reader.error(groups.position, None, complaint)
        masks[other] = groups.where(*map(_key, rest))
        given[other] = rest[0] if rest else "nothing"
    return masks["treated"], masks["control"], f"{quote(given['treated'])} against {quote(given['control'])}"


def _withheld(reader: Reader, definition: Definition, position: int | None) -> Mask:
    if position is None:
        return np.zeros(reader.rows.count, bool)
    groups = _Groups(reader, position)
    # In a table of many campaigns, those without a holdout leave the column empty.
    if not groups.labels:
        return np.zeros(reader.rows.count, bool)
    groups.require()
    if definition.holdout_label is None:
        return groups.flags(True, "Fix the value, or set `holdout_label` to the one that marks the holdout")
    if _key(definition.holdout_label) not in groups.keys and not did_you_mean(
        definition.holdout_label, groups.labels
    ):
        shared_column = fold(definition.holdout or "") == fold(definition.treatment)
        if shared_column or len(groups.labels) == 1:
            return np.zeros(reader.rows.count, bool)
    return groups.labelled(definition.holdout_label, "holdout_label")


def _ghosts(reader: Reader, position: int, holdout: Mask) -> Mask | None:
    groups = _Groups(reader, position)
    if not groups.named(holdout):
        return None
    groups.require(holdout)
    return groups.flags(holdout, "Fix the value") & holdout
