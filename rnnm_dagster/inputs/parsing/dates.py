"""Dates, as people write them. The order of day and month is decided for a whole column, never per value."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser
from numpy.typing import NDArray

from rnnm_dagster.inputs.parsing.cells import NO_FIGURE, Ambiguous, BadCell, Text, matches, to_numpy

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:\d{4}|\d\d)"
_IN_FIGURES = "|".join(rf"(?:\d{{4}}|\d\d?){gap}\d\d?{gap}(?:\d{{4}}|\d\d?)" for gap in ("/", "-", r"\. ?"))
_IN_WORDS = (
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?:{_DAY}[-/ ]?{_MONTH}[-/, ]*{_YEAR}|{_MONTH}[-/ ]{_DAY}[-/, ]+{_YEAR}"
    rf"|\d{{4}}[-/ ]{_MONTH}[-/ ]{_DAY})"
)
_MONTH_ONLY = rf"{_MONTH}[-/ ]\d{{4}}|(?:19|20)\d\d-(?:0[1-9]|1[0-2])|(?:0?[1-9]|1[0-2])/(?:19|20)\d\d"
_COMPACT = r"\d{8}"
_CLOCK = (
    r"(?:(?:T|,? +)(?P<clock>\d\d?:\d\d(?::\d\d)?)(?:[.,]\d+)?(?P<zone> ?[ap]m| ?(?:Z|UTC|GMT|[-+][\d:]+))?)?"
)
_SPELLINGS = f"{_IN_FIGURES}|{_IN_WORDS}|{_MONTH_ONLY}"
_ORDERS = ("dmy", "mdy", "ymd")


def looks_like_dates(values: pa.Array) -> NDArray[np.bool_]:
    return matches(values, f"(?:{_SPELLINGS}){_CLOCK}")


def _full_year(year: int, in_full: bool) -> int:
    """The 0001 of a placeholder is written in full, and is not 2001."""
    return year if in_full or year >= 100 else year + (2000 if year < 40 else 1900)


class _Calendar(parser.parserinfo):
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """Dateutil's own rule moves with today's date, and would have people born in 2065."""
        return _full_year(year, century_specified)


def _day(spelling: str, order: str) -> date | None:
    with suppress(ValueError, OverflowError):
        if not re.fullmatch(_IN_FIGURES, spelling):
            # Dateutil drops a year's leading zeros, so an early year is read 2,000 years on and put back.
            later, early = re.subn(r"(?<!\d)0(?=0\d\d(?:\d{4})?(?!\d))", "2", spelling, count=1)
            day = parser.parse(later, _Calendar(), default=datetime(2000, 1, 1)).date()
            return day.replace(year=day.year - 2000 * early)
        fields = re.findall(r"\d+", spelling)
        parts = dict(zip("ymd" if len(fields[0]) == 4 else order, fields, strict=True))
        if len(parts["y"]) > 1:
            return date(_full_year(int(parts["y"]), len(parts["y"]) == 4), int(parts["m"]), int(parts["d"]))
    return None


def _seconds(clock: str) -> float:
    """From midnight UTC."""
    with suppress(ValueError):
        moment = parser.parse(clock or "0:00")
        offset = moment.utcoffset()
        return (
            moment.hour * 3600
            + moment.minute * 60
            + moment.second
            - (offset.total_seconds() if offset else 0)
        )
    return np.nan


def _each_once(values: pa.Array, read: Callable[[str], object], dtype: str) -> NDArray:
    encoded = pc.dictionary_encode(values)
    return np.array([read(value) for value in encoded.dictionary.to_pylist()], dtype)[
        to_numpy(encoded.indices)
    ]


class Dates:
    """A text's values under each order of day, month and year."""

    def __init__(self, text: Text) -> None:
        self.text = text
        self.blank = text.among(NO_FIGURE)
        parts = pc.extract_regex(text.values, f"(?i)^(?P<day>{_SPELLINGS}|{_COMPACT}){_CLOCK}$")
        self.days, self.clocks, self.zones = (part.fill_null("") for part in parts.flatten())

    @cached_property
    def readings(self) -> dict[str, NDArray[np.datetime64]]:
        return {
            order: _each_once(self.days, lambda day, order=order: _day(day, order), "datetime64[s]")  # type: ignore[misc]
            for order in _ORDERS
        }

    def orders(self) -> list[str]:
        """The orders under which the most values are dates."""
        misfits = {order: np.isnat(days).sum() for order, days in self.readings.items()}
        best = [order for order in _ORDERS if misfits[order] == min(misfits.values())]
        if "ymd" in best and len(best) > 1:
            # 25/03/26 could be in 2025, but year-first is a rival only if its years vary less than its days.
            years = {order: len(np.unique(self.readings[order].astype("datetime64[Y]"))) for order in best}
            if years["ymd"] >= years[best[0]]:
                best.remove("ymd")
        return best

    def read(self, order: str | None) -> NDArray[np.datetime64]:
        orders = [order] if order else self.orders()
        days = self.readings[orders[0]]
        clocks = pc.binary_join_element_wise(self.clocks, self.zones, pa.scalar("", self.zones.type))
        seconds = _each_once(clocks, _seconds, "float64")
        if (misfits := (np.isnat(days) | np.isnan(seconds)) & ~self.blank).any():
            row, value = self.text.first(misfits)
            ordered = order or len(orders) == 1
            raise BadCell(row, f"is {value}, not a date" + (f" in the order {orders[0]}" if ordered else ""))
        for rival in orders[1:]:
            if (differs := (self.readings[rival] != days) & ~self.blank).any():
                row, value = self.text.first(differs)
                raise Ambiguous(
                    row,
                    f"is {value}, and nothing in the table says which part is the day. Set "
                    + " or ".join(f"`date_order: {order}`" for order in orders),
                )
        return days + seconds.astype("timedelta64[s]")


def read_dates(text: Text, order: str | None) -> NDArray[np.datetime64]:
    """A time in UTC, or NaT, for each of the text's values."""
    iso = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?"
    values = pc.if_else(text.among(NO_FIGURE), None, text.values)
    for zone, kind in (("", pa.timestamp("us")), (r"(?:Z|[-+][\d:]+)", pa.timestamp("us", "UTC"))):
        if matches(values.drop_null(), iso + zone).all():
            with suppress(pa.ArrowInvalid):  # The slower way below finds the impossible date.
                return to_numpy(values.cast(kind)).astype("datetime64[s]")
    return Dates(text).read(order)
