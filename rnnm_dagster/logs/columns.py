"""A log's columns, typed: ids that join across logs, times in one zone, amounts and campaigns."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rnnm_dagster import limits
from rnnm_dagster.config.definition import Definition
from rnnm_dagster.config.logs import CustomerLog, EventLog, HoldoutLog, LogSource, SendLog
from rnnm_dagster.inputs.assembly.roles import Header, assign_roles, declared_kinds
from rnnm_dagster.inputs.parsing.cells import (
    BLANKS,
    BadCell,
    Cells,
    Text,
    as_text,
    is_zoned,
    matches,
    to_numpy,
)
from rnnm_dagster.inputs.parsing.labels import normalised, read_labels
from rnnm_dagster.inputs.parsing.reader import Reader
from rnnm_dagster.inputs.parsing.table import SourceTable
from rnnm_dagster.messages import Problems

DAY = 86_400
# Times are seconds since 1970 on the logs' own clock, in 32 bits.
NEVER = 2**32 - 1
# Before the name of each of the customers' covariates, to keep it apart from our own columns.
COVARIATE = "covariate:"
# A longer id may not fit in 64 bits, and is taken as text in every log.
_DIGITS = 18
# From here a spreadsheet writes an id with an exponent, and only its first digits.
_ROUNDED_FROM = 1e11


class Typed(NamedTuple):
    """rows: customer (a hash of the id), id, label (an id that is no plain number), at, and the log's own."""

    rows: pd.DataFrame
    without_id: int
    campaigns: pd.DataFrame
    zoned: bool


def named_columns(source: LogSource) -> dict[str, str]:
    """By key."""
    keys = source.model_dump(
        include={"id", "campaign", "at", "amount", "since", "from_", "until"}, by_alias=True
    )
    return {key: name for key, name in keys.items() if name}


def type_columns(table: SourceTable, source: LogSource, zone: str | None) -> Typed:
    """Rows with no customer, such as a guest's order, are counted and left out."""
    at, others = _positions(table, source)
    positions = sorted({*at.values(), *others.values()})
    reader = Reader(table, table.read(positions), positions, source)
    with reader.cells(at["id"]) as cells:
        ids, labels, named = _read_ids(cells)
    reader = reader if named.all() else reader.only(np.flatnonzero(named))
    rows: dict[str, Any] = {"customer": pd.util.hash_array(ids[named]), "id": ids[named]}
    if labels is not None:
        rows["label"] = labels.filter(named).to_pandas()
    times = {
        key: _read_times(reader, at[key], source, zone, key == "at" and not isinstance(source, HoldoutLog))
        for key in ("at", "since", "from", "until")
        if key in at
    }
    never = np.full(reader.rows.count, NEVER, np.uint32), False
    rows["at"], zoned = times.get("at", times.get("since", never))
    campaigns = pd.DataFrame()
    if isinstance(source, EventLog):
        rows["value"] = _amounts(reader, at.get("amount"))
        rows["rest"] = _hash_others(reader, list(others.values()))
    elif isinstance(source, CustomerLog):
        kinds = declared_kinds(table, Definition(types=source.types))
        rows |= {
            COVARIATE + name: reader.covariate(place, kinds.get(place))[0] for name, place in others.items()
        }
    elif "campaign" in at:
        with reader.cells(at["campaign"]) as cells:
            rows["campaign"] = read_labels(cells, most=limits.CAMPAIGNS)
    if isinstance(source, SendLog):
        reader.require(
            at["campaign"], rows["campaign"].isna(), "Say which campaign was sent, or remove the row"
        )
        campaigns = _describe_campaigns(reader, rows["campaign"], others)
    elif isinstance(source, HoldoutLog):
        rows |= {key: times.get(key, never)[0] for key in ("from", "until")}
    return Typed(pd.DataFrame(rows, copy=False), int((~named).sum()), campaigns, zoned)


def _positions(table: SourceTable, source: LogSource) -> tuple[dict[str, int], dict[str, int]]:
    """Those of the named columns by key, and those of the log's other columns of interest by name."""
    header, problems, at, others = Header(table), Problems(), {}, {}
    for key, name in named_columns(source).items():
        with problems.gather():
            at[key] = header.require(name, key)
    if isinstance(source, HoldoutLog):
        found = {key: header.find(key) for key in ("at", "from", "until")}
        at = {key: position for key, position in found.items() if position is not None} | at
    elif isinstance(source, SendLog):
        for name in source.attributes:
            with problems.gather():
                others[name] = header.require(name, "attribute")
        # Channels differ in their bias, so the model is told of one whether or not it was named.
        if (channel := header.find("channel")) is not None and channel not in (
            *at.values(),
            *others.values(),
        ):
            others["channel"] = channel
    elif isinstance(source, CustomerLog):
        wanted = Definition(covariates=source.covariates, exclude=tuple(named_columns(source).values()))
        others = {column.name: column.position for column in assign_roles(table, wanted, problems)}
    else:
        others = {str(place): place for place in range(len(table.names)) if place not in at.values()}
    problems.stop_if_any()
    return at, others


def _read_ids(cells: Cells) -> tuple[NDArray[np.int64], pa.Array | None, NDArray[np.bool_]]:
    """A number for each id, its text where that is not the number's own, and which rows have an id.

    Digits are the number that they spell, since a log that types its ids as numbers has lost their zeros.
    """
    whole = None if isinstance(cells, Text) or cells.dtype.kind not in "biu" else cells
    if whole is not None and whole.min(initial=0) >= 0 and int(whole.max(initial=0)) < 10**_DIGITS:
        return whole.astype(np.int64), None, np.ones(len(whole), bool)
    text = as_text(cells)
    values = _plain_digits(cells, text)
    digits, blank = matches(values, rf"\d{{1,{_DIGITS}}}"), text.among(BLANKS)
    numbers = np.empty(len(values), np.int64)
    numbers[digits] = to_numpy(values.filter(digits).cast(pa.int64()))
    hashes = pd.util.hash_array(to_numpy(values.filter(~digits)), categorize=False)
    numbers[~digits] = -1 - (hashes >> np.uint64(1)).astype(np.int64)
    spelt = ~blank & (~digits | matches(values, r"0\d+"))
    labels = pc.if_else(spelt, values, None).take(text.codes) if spelt.any() else None
    return numbers[text.codes], labels, ~blank[text.codes]


def _plain_digits(cells: Cells, text: Text) -> pa.Array:
    """The different ids, with 7.0 and ７ as 7, and 1e+05 as 100000. Rounded ones would merge customers."""
    values = pc.replace_substring_regex(normalised(text.values, "NFKC"), r"^(\d+)\.0+$", r"\1")
    if isinstance(cells, Text):
        short = matches(values, r"\d(\.\d+)?[eE]\+\d\d?")
        numbers = np.zeros(len(values))
        numbers[short] = to_numpy(values.filter(short).cast(pa.float64()))
        rounded = (numbers >= _ROUNDED_FROM)[text.codes]
        if short.any() and not rounded.any():
            values = pc.if_else(short, pa.array(numbers.astype(np.int64)).cast(pa.string()), values)
    elif cells.dtype.kind == "f":
        rounded = np.spacing(np.abs(cells)) > 1
    else:
        return values
    if rounded.any():
        raise BadCell(
            int(rounded.argmax()), "is a rounded number, which has lost digits. Export the ids as text"
        )
    return values


def _read_times(
    reader: Reader, position: int, source: LogSource, zone: str | None, required: bool
) -> tuple[NDArray[np.uint32], bool]:
    """On the clock of `zone`, and whether the log's own zone is known."""
    with reader.cells(position, "Write it like 2024-03-25 14:30:00") as cells:
        times, zoned = reader.dates(cells), is_zoned(cells)
    missing = np.isnat(times)
    if required:
        reader.require(position, missing, "Fill it in, or remove the row")
    seconds = times.astype("datetime64[s]").view(np.int64)
    odd = ~missing & ((seconds < DAY) | (seconds > NEVER - 4000 * DAY))
    if required and odd.any():
        raise reader.error(
            position, int(odd.argmax()), "is no time between 1970 and 2095. Fix it, or remove the row"
        )
    # In the other columns, such a date is a placeholder for none.
    missing |= odd
    seconds = np.where(missing, 2 * DAY, seconds)
    own = "UTC" if zoned else source.timezone
    # A date is the same day in any zone, also as a timestamp. But a whole blast may go at midnight UTC.
    dates = not (seconds % DAY).any() and not (zoned and isinstance(source, SendLog | HoldoutLog))
    if own and own != (zone or "UTC") and not dates:
        local = pd.DatetimeIndex(seconds.view("datetime64[s]"))
        local = local.tz_localize(own, ambiguous=np.zeros(len(local), bool), nonexistent="shift_forward")
        seconds = local.tz_convert(zone or "UTC").tz_localize(None).to_numpy("datetime64[s]").view(np.int64)
    return np.where(missing, NEVER, seconds).astype(np.uint32), bool(own)


def _amounts(reader: Reader, position: int | None) -> NDArray[np.float64]:
    if position is None:
        return np.zeros(reader.rows.count)
    amounts = reader.numbers(position)
    reader.require(position, np.isnan(amounts), "Write 0 if it had none, or remove the row")
    return amounts


def _hash_others(reader: Reader, positions: list[int]) -> NDArray[np.uint32]:
    """Tells two line items with one price from one row that was exported twice."""
    hashes = np.zeros(reader.rows.count, np.uint64)
    for position in positions:
        with suppress(BadCell):
            cells = reader.rows.column(position)
            if isinstance(cells, Text):
                own = pd.util.hash_array(to_numpy(cells.values), categorize=False)[cells.codes]
            else:
                own = pd.util.hash_array(cells.astype(np.float64 if cells.dtype.kind == "f" else np.int64))
            # A sum, so that the order of a part's columns does not count.
            hashes += own
    return (hashes >> np.uint64(32)).astype(np.uint32)


def _describe_campaigns(reader: Reader, names: pd.Categorical, attributes: dict[str, int]) -> pd.DataFrame:
    """campaign, attribute, value and rows. The attribute "" counts all of a campaign's rows."""
    columns: dict[str, Any] = {"": pd.Categorical.from_codes(np.zeros(len(names), np.int8), [""])}
    for name, position in attributes.items():
        with reader.cells(position) as cells:
            columns[name] = read_labels(cells)
    counts = (
        pd.DataFrame({"campaign": names, "value": values})
        .groupby(["campaign", "value"], observed=True)
        .size()
        for values in columns.values()
    )
    rows = pd.concat(counts, keys=list(columns), names=["attribute"]).rename("rows").reset_index()
    return rows.astype({"campaign": str, "value": str})
