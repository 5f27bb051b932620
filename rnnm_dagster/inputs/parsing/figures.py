"""Numbers and yes/no flags, as people write them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rnnm_dagster.inputs.parsing.cells import NO_FIGURE, SAMPLE, Ambiguous, BadCell, Text, matches, to_numpy

YES = ("1", "1.0", "true", "t", "yes", "y", "wahr", "vrai", "verdadero", "ja", "oui")
NO = ("0", "0.0", "false", "f", "no", "n", "falsch", "faux", "falso", "nein", "non")

_CODES = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|BRL|MXN|SEK|NOK|DKK|PLN|CZK|ZAR|kr\\.?|zł|Kč"
_CURRENCY = rf"(?:US|CA|AU|NZ|HK|R|A|C)?\p{{Sc}}|{_CODES}"
# Each rewrite brings a spelling nearer to sign, digits and marks.
_REWRITES = (
    (r"\p{Zs}", " "),
    (r"^'", ""),
    ("[−–]", "-"),
    (rf" *(?:{_CURRENCY}) *", ""),
    (r" *%", ""),
    (r"^\( *(.*?) *\)$", r"-\1"),
    (r"^([\d., ]+)-$", r"-\1"),
    (r"^([-+]) +", r"\1"),
    (r"^-$", "0"),
    ("’", "'"),
)


def _written_with(mark: str) -> str:
    point, group = (r"\.", ",") if mark == "." else (",", r"\.")
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"
    return rf"[-+]?(?:(?:{whole})(?:{point}\d*)?|{point}\d+)(?:e[-+]?\d+)?"


def read_flags(text: Text) -> NDArray[np.float64] | None:
    """1, 0 or NaN for each of the text's values, or None when any is not a yes or a no."""
    if len(text.values) > 100:
        return None
    # Letters from both pairs are codes: F and N are not the same answer.
    if text.among(("t", "f")).any() and text.among(("y", "n")).any():
        return None
    yes, no = text.among(YES), text.among(NO)
    return np.where(yes, 1.0, np.where(no, 0.0, np.nan)) if (yes | no | text.among(NO_FIGURE)).all() else None


class Figures:
    """Which of a text's values are numbers with a decimal point, and which with a decimal comma."""

    def __init__(self, text: Text) -> None:
        self.text = text
        self.blank = text.among(NO_FIGURE)
        self.bare = text.values
        if not (matches(self.bare, r"-?[\d.,]+") | self.blank).all():
            for pattern, replacement in _REWRITES:
                self.bare = pc.replace_substring_regex(self.bare, pattern, replacement)
        self.fits = {mark: matches(self.bare, _written_with(mark)) & ~self.blank for mark in ".,"}
        # Where dollars and pounds come first, a comma groups thousands.
        self.fits[","] &= ~(matches(text.values, r"[-(]?[$£].*,\d{3}\)?") & self.fits["."])
        self.numeric = self.fits["."] | self.fits[","]

    def marks(self) -> set[str]:
        """The decimal marks that some value can only be read with."""
        return {mark for mark, other in (".,", ",.") if (self.fits[mark] & ~self.fits[other]).any()}

    def read(self, decimal: str | None) -> NDArray[np.float64]:
        text = self.text
        if (words := ~self.numeric & ~self.blank).any():
            row, value = text.first(words)
            raise BadCell(row, f"is {value}, not a number")
        mark = decimal or self._mark()
        if (misfits := ~self.fits[mark] & ~self.blank).any():
            row, value = text.first(misfits)
            whose = "`decimal` is set to" if decimal else "the column's other numbers have"
            raise BadCell(row, f'is {value}, but {whose} "{mark}" as the decimal mark')
        self._refuse_two_currencies()
        digits = pc.replace_substring_regex(self.bare, "[ '+,]" if mark == "." else "[ '+.]", "")
        digits = pc.if_else(self.blank, None, pc.replace_substring(digits, ",", "."))
        numbers = to_numpy(digits.cast(pa.float64()))
        percent = to_numpy(pc.match_substring(text.values, "%"))
        if percent.any() and (plain := ~percent & (np.abs(numbers) > 1)).any():
            row, value = text.first(plain)
            raise BadCell(row, f"is {value} with no % sign, among percentages")
        return np.where(percent, numbers / 100, numbers)

    def _mark(self) -> str:
        if self.marks():
            return max(".,", key=lambda mark: self.fits[mark][self.text.codes].sum())
        if (marked := matches(self.bare, ".*[.,].*") & ~self.blank).any():
            row, value = self.text.first(marked)
            raise Ambiguous(
                row,
                f"is {value}, and nothing in the table says whether that mark is a decimal mark or groups "
                'thousands. Set `decimal: "."` or `decimal: ","`',
            )
        return "."

    def _refuse_two_currencies(self) -> None:
        if self.bare is self.text.values:
            return
        signs = pc.extract_regex(self.text.values, r"(?P<sign>\p{Sc})").field("sign")
        if len(found := [sign for sign in pc.unique(signs).to_pylist() if sign]) > 1:
            row, value = self.text.first(to_numpy(pc.equal(signs, found[1])))
            raise BadCell(row, f"is {value}, in another currency than the {found[0]} before it")


def read_plain(text: Text, decimal: str | None) -> NDArray[np.float64] | None:
    """The quick way for numbers as programs write them. None when they need a closer look."""
    values = text.values
    head = values[:SAMPLE]
    if not matches(head, r"(-?\d+(\.\d+)?(e[-+]?\d+)?)?").all():
        return None
    settled = decimal == "." or (decimal is None and matches(head, r".*\.(\d\d?|\d{4,}.*)|-?0\..*").any())
    if not settled and pc.any(pc.match_substring(values, ".")).as_py():
        return None
    try:
        return to_numpy(pc.if_else(pc.equal(values, ""), None, values).cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def read_numbers(text: Text, decimal: str | None) -> NDArray[np.float64]:
    """A number or NaN for each of the text's values. Yes and no count as 1 and 0."""
    numbers = read_plain(text, decimal)
    numbers = read_flags(text) if numbers is None else numbers
    return Figures(text).read(decimal) if numbers is None else numbers
