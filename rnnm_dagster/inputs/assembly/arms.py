"""Who was treated, who was a control, who was withheld, and who belongs to another arm."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnnm_dagster.config.definition import Definition
from rnnm_dagster.errors import InputError
from rnnm_dagster.inputs.parsing.cells import Text
from rnnm_dagster.inputs.parsing.figures import NO, YES
from rnnm_dagster.inputs.parsing.labels import read_labels
from rnnm_dagster.inputs.parsing.reader import Reader
from rnnm_dagster.messages import Cell, counted, did_you_mean, fold, if_shown, listing, quote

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
    control_arm: Mask | None
    understood: str
    notes: tuple[str, ...]


def _plain(label: str) -> str:
    return re.sub(r"^(\d+)[.,]0+$", r"\1", fold(label))


class _Groups:
    """A column of a few labels."""

    def __init__(self, reader: Reader, position: int) -> None:
        self.reader, self.position = reader, position
        with reader.cells(position) as cells:
            if not isinstance(cells, Text) and ((ones := cells == 1) | (cells == 0)).all():
                self.labels, self.codes = ["0", "1"], ones.view(np.int8)
            else:
                labels = read_labels(cells)
                self.labels, self.codes = list(map(Cell, labels.categories)), labels.codes
        if len(self.labels) > _MOST_ARMS:
            raise self.error(f"has {len(self.labels):,} values, too many for groups. Name another column")
        self._all_flags = all(_plain(label) in YES + NO for label in self.labels)

    def error(self, complaint: str, rows: Mask | None = None) -> InputError:
        return self.reader.error(self.position, None if rows is None else int(rows.argmax()), complaint)

    def key(self, label: str) -> str:
        """In a column of flags, 1, TRUE and yes are one label. Among arms A to N, F and N are two."""
        key = _plain(label)
        return str(key in YES) if self._all_flags and key in YES + NO else key

    def has(self, label: str) -> bool:
        return self.key(label) in map(self.key, self.labels)

    def where(self, *labels: str) -> Mask:
        keys = set(map(self.key, labels))
        return np.array([*(self.key(label) in keys for label in self.labels), False])[self.codes]

    def named(self, rows: Mask) -> list[str]:
        """The labels in these rows, one for each meaning."""
        labels = (self.labels[code] for code in sorted(pd.unique(self.codes[rows])) if code >= 0)
        return list({self.key(label): label for label in labels}.values())

    def flags(self, needed: Mask | bool, advice: str) -> Mask:
        if (odd := ~self.where(*YES, *NO) & needed).any():
            value = quote(self.labels[self.codes[odd.argmax()]])
            raise self.error(f"is {value}, not 0/1, yes/no or true/false. {advice}", odd)
        return self.where(*YES)

    def labelled(self, label: str, setting: str) -> Mask:
        if not self.has(label):
            hint = did_you_mean(label, self.labels) or f" Its values are {listing(self.labels)}."
            raise self.error(f"is never {quote(label)}, which `{setting}` names.{hint} Correct it")
        return self.where(label)

    def require(self, needed: Mask | bool = True) -> None:
        self.reader.require(self.position, (self.codes < 0) & needed, "Fill it in, or remove the row")


def read_arms(reader: Reader, definition: Definition, positions: dict[str, int]) -> Arms:
    """`positions` has the treatment's, and the holdout's and ghost's where the table has them."""
    groups = _Groups(reader, positions["treatment"])
    groups.require()
    notes = []
    holdout = np.zeros(reader.rows.count, bool)
    if "holdout" in positions:
        holdout = _withheld(_Groups(reader, positions["holdout"]), definition)
        if not holdout.any():
            notes.append(f"{quote(definition.holdout)} marks nobody, so there is no holdout.")
    treated, control, understood = _compared(groups, definition, ~holdout)
    # A label that only holdout members have, such as "withheld", is not another arm.
    other_arms = groups.named(~treated & ~control & ~holdout)
    others = groups.where(*other_arms)
    if other_arms:
        which = if_shown(
            f": {listing(other_arms)}", f", the first on {reader.rows.place(int(others.argmax()))}"
        )
        notes.append(f"Left out {counted(int(others.sum()), 'row')} of other arms{which}.")
    holdout = holdout & ~others
    randomised, control_arm = definition.randomised, None
    if not (treated & ~holdout).any():
        outside = " outside the holdout" if holdout.any() else ""
        raise groups.error(f"marks no customer{outside} as treated. Check the export, and `treated`")
    if not (control & ~holdout).any():
        if not (holdout & ~treated).any():
            raise groups.error("marks no customer as a control. Include customers who were not exposed")
        control_arm = holdout if (treated & holdout).any() else None
        notes.append("All but the holdout were exposed: this is an experiment, and the holdout its control.")
        holdout, randomised = np.zeros_like(holdout), True
    ghost = None
    if holdout.any() and "ghost" in positions:
        ghost = _ghosts(_Groups(reader, positions["ghost"]), holdout)
    kept = np.flatnonzero(~others) if other_arms else None
    rows = slice(None) if kept is None else kept
    return Arms(
        kept=kept,
        treated=treated[rows],
        holdout=holdout[rows] if holdout.any() else None,
        ghost=None if ghost is None else ghost[rows],
        randomised=randomised,
        control_arm=None if control_arm is None else control_arm[rows],
        understood=understood,
        notes=tuple(notes),
    )


def _compared(groups: _Groups, definition: Definition, audience: Mask) -> tuple[Mask, Mask, str]:
    """The treated rows, the control rows, and their labels in words."""
    treated, control = definition.treated, definition.control
    present = groups.named(audience)
    if treated is None and control is None:
        advice = f"Fix the value, or set `treated` and `control` to two of {listing(present)}"
        return groups.flags(audience, advice), groups.where(*NO), "1, yes or true is treated"
    if treated is not None and control is not None and groups.key(treated) == groups.key(control):
        raise groups.error(f"has {quote(treated)} as both `treated` and `control`. Change one")
    given = {side: label for side, label in (("treated", treated), ("control", control)) if label is not None}
    # When everyone outside the holdout was exposed, the control's label need not occur.
    optional = {"control"} if len(present) == 1 and not audience.all() else set()
    masks = {
        side: groups.where(label) if side in optional else groups.labelled(label, side)
        for side, label in given.items()
    }
    if len(given) == 1:
        side, other = ("treated", "control") if control is None else ("control", "treated")
        rest = groups.named(audience & ~masks[side])
        if len(rest) > 1:
            raise groups.error(f"has {listing(rest)} besides {quote(given[side])}. Set `{other}` to one")
        masks[other] = groups.where(*rest)
        given[other] = if_shown(rest[0], "the other label") if rest else "holdout"
    return masks["treated"], masks["control"], f"{quote(given['treated'])} against {quote(given['control'])}"


def _withheld(groups: _Groups, definition: Definition) -> Mask:
    # In a table of many campaigns, those without a holdout leave the column empty.
    if not groups.labels:
        return groups.where()
    groups.require()
    label = definition.holdout_label
    if label is None:
        return groups.flags(True, "Fix the value, or set `holdout_label` to the one that marks the holdout")
    # The label may be absent because there is no holdout, but not if other groups are left unexplained.
    explained = len(groups.labels) == 1 or fold(definition.holdout or "") == fold(definition.treatment)
    if explained and not did_you_mean(label, groups.labels):
        return groups.where(label)
    return groups.labelled(label, "holdout_label")


def _ghosts(groups: _Groups, holdout: Mask) -> Mask | None:
    if not groups.named(holdout):
        return None
    groups.require(holdout)
    return groups.flags(holdout, "Fix the value") & holdout
