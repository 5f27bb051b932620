"""Which kind of log a file is, and which column is which, from their names and values."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rnnm_dagster.config import guesses
from rnnm_dagster.config.guesses import DATE, FLAG, NUMBER, UNCLEAR, Seen, tokenise

SENDS, EVENTS, CUSTOMERS, HOLDOUTS, TABLE = "sends", "events", "customers", "holdouts", "table"
PURCHASES = (
    r"\b(orders?|ordered|transactions?|txns?|purchase[sd]?|sales|invoices?|baskets?|bookings?|payments?)\b"
)
RESPONSES = r"\b(open(s|ed)?|click(s|ed)?|redemptions?|redeemed|unsubscribe[sd]?|bounce[sd]?)\b"
# What a customer was on signing up. Anything else in an export of customers may be as of today.
_FIXED = r"\b(region|country|gender|sex|age|birth ?year|year of birth|language|acquisition|sign ?up)\b"

_PEOPLE = (
    r"customer|cust|user|client|member|contact|subscriber|shopper|household|person|profile|recipient|account"
)
_SENT = (
    r"\b(sends?|sent|deliver(y|ies|ed)|mailings?|mailed|messages?|exposures?|exposed|touch(es)?|contacted)\b"
)
_WITHHELD = r"\b(hold ?outs?|held ?out|withheld|controls?|gcg|ucg)\b"
_JOINED = r"\b(sign(ed)? ?up|regist\w+|join(ed)?|since|enrol\w*|acquired|acquisition|first seen)\b"
_NO_EVENT = r"\b(birth\w*|dob|last|updated?|modified|loaded|synced|ingested|export\w*|end|expir\w+|ship\w*)\b"
_TIME = r"\b(at|date|datetime|time|timestamp|ts|dt|day|on)$|^(date|timestamp)\b"
_NO_AMOUNT = (
    r"\b(id|tax|vat|shipping|disc|discounts?|refund\w*|cost|unit|items?|qty|quantity|count|lifetime)\b"
)
# Each of these lists is in order of preference.
_IDS = (
    guesses.CUSTOMER_ID,
    rf"\b({_PEOPLE}|hh|loyalty|card|external) ?(id|key|number|num|nbr|no|uuid|ref|code|hash)$",
    rf"^({_PEOPLE}|uid|cid)$",
    rf"^(({_PEOPLE}|hashed) )?e ?mail( address| hash)?$",
)
_CAMPAIGNS = (
    r"^(utm )?campaign( ?(name|title))?$",
    guesses.CAMPAIGN,
    r"^(flow|journey|canvas|mailing|newsletter|promo|promotion|offer|template|message)( (name|title))?$",
    r"^(flow|journey|canvas|mailing|newsletter|promo|promotion|offer|template) (id|code)$",
)
_AMOUNTS = (
    r"\b(revenue|sales|gmv|turnover)\b",
    r"\b(total|amount|amt|subtotal)\b",
    r"\b(value|spend|paid|price)\b",
)
_CHANNELS = (r"\bchannel\b", r"\b(medium|media)\b", r"^(campaign|message|send) type$")


@dataclass(frozen=True)
class Surveyed:
    """file: as campaigns.yaml would name it. repeats: whether two rows agree in the columns given."""

    file: str
    name: str
    columns: Sequence[Seen]
    repeats: Callable[..., bool]

    def says(self, pattern: str) -> bool:
        """In its own name, or in that of its time."""
        return any(
            re.search(pattern, text) for text in (tokenise(self.name), self.at.tokens if self.at else "")
        )

    @property
    def id(self) -> Seen | None:
        # In any other file, a bare `id` is that of the order or the message.
        bare = [guesses.ROW_ID] if re.search(rf"({_PEOPLE})s?$|{_WITHHELD}", tokenise(self.name)) else []
        columns = [column for column in self.columns if column.kind not in (FLAG, DATE)]
        return guesses.first_named([*_IDS[:-1], *bare, _IDS[-1]], columns)

    @property
    def campaign(self) -> Seen | None:
        return guesses.first_named(_CAMPAIGNS, self.columns)

    @property
    def channel(self) -> Seen | None:
        return guesses.first_named(_CHANNELS, [column for column in self.columns if column.kind != FLAG])

    @property
    def amount(self) -> Seen | None:
        numbers = [one for one in self.columns if one.kind in (NUMBER, UNCLEAR) and not one.says(_NO_AMOUNT)]
        return guesses.first_named(_AMOUNTS, [one for one in numbers if not one.says(_TIME)])

    @property
    def at(self) -> Seen | None:
        times = [one for one in self._times if not (one.says(_JOINED) or one.says(_NO_EVENT))]
        return guesses.first_named((r"\b(sent|send)\b", PURCHASES, f"^(?!.*{RESPONSES})", ""), times)

    @property
    def since(self) -> Seen | None:
        return guesses.first_named((_JOINED, r"\bcreated?\b"), self._times)

    @property
    def spell(self) -> dict[str, Seen | None]:
        """When a member of a holdout joined and left, or else when their send would have gone."""
        found = {
            "from": guesses.first_named(
                [r"\b(from|start\w*|since|joined|added|entered|assigned)\b"], self._times
            ),
            "until": guesses.first_named([r"\b(until|to|end\w*|left|removed|exited)\b"], self._times),
        }
        return found | {"at": self.at if self.campaign and self.at not in found.values() else None}

    @property
    def withheld(self) -> Seen | None:
        """A column by which some of its rows were never sent."""
        marks = (one for one in self.columns if guesses.marks_controls(one) or guesses.control_label(one))
        return next(
            (
                one
                for one in marks
                if any(re.search(_WITHHELD, tokenise(text)) for text in (one.name, *one.levels))
            ),
            None,
        )

    @property
    def kind(self) -> str | None:
        """None for a file that is of no use, such as a list of products."""
        identity, campaign = self.id, self.campaign
        once = not identity or not self.repeats(identity, *filter(None, [campaign]))
        measured = any(map(guesses.is_outcome, self.columns))
        if once and measured and guesses.likeliest_treatments(self.columns):
            return TABLE
        if not identity:
            return None
        if re.search(_WITHHELD, tokenise(self.name)):
            return HOLDOUTS
        # Orders and visits often name the campaign that they are attributed to.
        done = self.amount or self.says(rf"{PURCHASES}|\b(visit|session|view)")
        if campaign and not self.says(RESPONSES) and (self.says(_SENT) or not done):
            return SENDS
        if once and (not self.at or re.search(rf"({_PEOPLE})s?$|demographic", tokenise(self.name))):
            return CUSTOMERS
        return EVENTS if self.at else None

    @property
    def _times(self) -> list[Seen]:
        """Dates first, then columns that are only named as one, so that `validate` says what is wrong."""
        named = [one for one in self.columns if one.kind not in (DATE, FLAG) and one.says(_TIME)]
        dates = [one for one in self.columns if one.kind == DATE]
        return sorted(dates, key=lambda one: not one.says(r"\b(at|\w*time\w*|ts)\b")) or named


def is_fixed(column: Seen) -> bool:
    return column.says(_FIXED) and not guesses.came_after(column)


def likeliest_sends(files: Sequence[Surveyed]) -> Surveyed | None:
    return max(files, key=lambda one: (bool(one.at), one.says(_SENT)), default=None)
