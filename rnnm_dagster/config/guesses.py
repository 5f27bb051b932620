"""What a column's name and values suggest about its role. Patterns are tried on names split into words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rnnm_dagster.messages import fold

FLAG, NUMBER, DATE, UNCLEAR = "yes/no", "number", "date", "`rnnm validate` will ask about it"
BEFORE = r"\b(pre|prior|before|previous|past|baseline|history|historic|historical)\b"
CUSTOMER_ID = (
    r"^((customer|cust|user|client|member|account|contact|subscriber|visitor|shopper|household|person)"
    r" ?(id|key|number|no|uuid))$"
)
ROW_ID = r"^(id|uid|uuid|key|number|no|customer|user|client|member|household)$"
HOLDOUT = r"^(is |in )?(hold ?out|held ?out|withheld)( flag| flg| group)?$"
GHOST = r"ghost|would be exposed"
COST = (
    r"\b(costs?|budget|cp[acm]|(ads?|advertising|media|marketing|campaign|promo\w*|channel|coupon|discount)"
    r" ?(spend|spent))\b"
)

CAMPAIGN = r"^(utm )?campaign( ?(id|name|code|key|number|no))?$"
_AFTER = r"\b(click\w*|open\w*|redeem\w*|impressions?|unsubscribed?|duration)\b"
# Each of these lists is in order of preference.
_CONVERSION = (r"^conver(sions?|ted)$", r"\b(conver\w*|purchased?|ordered|bought)\b", r"\brespon(se|ded)\b")
_REVENUE = (r"^revenue$", r"\brevenue\b", r"\b(sales|gmv|turnover)\b", r"\b(spend|spent)\b")
_OTHER_OUTCOME = r"^(y|outcome|target|visit|visited|churn|churned|retained|retention( \w+)?)$"
_CONTROL_LABELS = (
    r"^(control|ctrl|cg|placebo|psa|un(treated|exposed|mailed))\b|\bcontrol$",
    r"^(hold ?out|held ?out|withheld)\b",
    r"^(no|not|non|none|nothing|without|baseline|0)\b",
)

# Words that leave a name's meaning as it is, as in was_treated, treatment_flg and treatment_group.
_FILLER = r"\b(is|was|in|has|had|flag|flg|ind|indicator|yn|status|type|name|group|grp|assigned|assignment)\b"
_MEDIUM = (
    r"(e ?mail|mail|mailer|mailing|sms|push|message|call|catalog|catalogue|coupon|voucher|offer|discount"
    r"|promo|promotion|campaign|ads?|incentive|reminder|notification)"
)
_REACHED = r"(exposed|exposure|(e ?)?mailed|contacted|targeted|promoted|offered|sent)"
_GIVEN = rf"(got|received?|given|saw|seen|shown|delivered|{_REACHED})"
_ARM = r"^(?=.)((a ?b|test|experiment|exp|study) ?)*(arm|variant|variation|cell|bucket|condition)?$"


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


def came_after(column: Seen) -> bool:
    return column.says(r"\b(post|after|during)\b") or (column.says(_AFTER) and not column.says(BEFORE))


def could_be_arms(column: Seen) -> bool:
    return (column.kind == FLAG or bool(column.levels)) and not column.says(BEFORE)


def marks_controls(column: Seen) -> bool:
    """A flag whose 1 is a customer who was left alone."""
    unreached = rf"(un|not |no )(treat\w*|{_REACHED}|{_MEDIUM})"
    pattern = rf"control|ctrl|cg|placebo|hold ?out|held ?out|withheld|{unreached}"
    return column.kind == FLAG and re.fullmatch(pattern, _core(column)) is not None


def control_label(column: Seen) -> str | None:
    for pattern in _CONTROL_LABELS:
        if found := _labels(column, pattern):
            return found[0] if len(found) == 1 else None
    return None


def treated_labels(column: Seen) -> list[str]:
    """The labels besides the control's, with any that also reads as untreated last."""
    untreated = _labels(column, "|".join(_CONTROL_LABELS))
    control = control_label(column)
    return sorted((level for level in column.levels if level != control), key=untreated.__contains__)


def likeliest_treatments(columns: Sequence[Seen]) -> list[list[Seen]]:
    """The columns that give some sign of being the treatment, grouped by that sign, strongest first."""
    groups: dict[int, list[Seen]] = {}
    for column in filter(could_be_arms, columns):
        if True in (signs := _signs_of_treatment(column)):
            groups.setdefault(signs.index(True), []).append(column)
    return [groups[sign] for sign in sorted(groups)]


def _signs_of_treatment(column: Seen) -> list[bool]:
    def named(pattern: str) -> bool:
        return re.fullmatch(pattern, _core(column)) is not None

    flag, labelled = column.kind == FLAG, column.kind not in (FLAG, NUMBER)
    grouping = named(rf"{_ARM}|{_MEDIUM}|segment|cohort|version|t|z|w") or column.says(r"^group$")
    lettered = {level.casefold() for level in column.levels} == {"a", "b"}
    return [
        named(r"treat(ed|ments?)?( arm)?|trt|intervention"),
        (flag or labelled) and named(_REACHED),
        bool(_labels(column, _CONTROL_LABELS[0]) or _labels(column, rf"^(no|not) ({_MEDIUM}|{_REACHED})$")),
        flag and named(rf"{_GIVEN} (to )?({_MEDIUM}|treatment)|({_MEDIUM}|treatment) {_GIVEN}"),
        marks_controls(column) and not column.says(HOLDOUT),
        named(_ARM) or column.says(r"^target group$"),
        labelled and grouping and control_label(column) is not None,
        flag and (named(r"t|z|w") or column.says(r"^group$")),
        # has_email may only mean that an address is on file, so any clearer column goes first.
        flag and named(_MEDIUM),
        (grouping and lettered) or (labelled and named("version") and len(column.levels) == 2),
        marks_controls(column) or bool(_labels(column, _CONTROL_LABELS[1])),
    ]


def names_campaigns(column: Seen, beside_ids: bool) -> bool:
    """A bare number in a table with no ids may count contacts instead."""
    countable = column.kind in (FLAG, NUMBER) and column.tokens == "campaign"
    return column.says(CAMPAIGN) and not column.all_different and (beside_ids or not countable)


def is_outcome(column: Seen) -> bool:
    # One that cannot be read yet stays in, so that `validate` says what is wrong with it.
    if column.kind not in (FLAG, NUMBER, UNCLEAR) or column.says(BEFORE) or column.says(COST):
        return False
    # A response that is not yes or no is usually a score or a rate from earlier campaigns.
    conversions = _CONVERSION if column.kind == FLAG else _CONVERSION[:-1]
    return any(map(column.says, (*conversions, *_REVENUE, _OTHER_OUTCOME)))


def conversion_among(outcomes: Sequence[Seen]) -> Seen | None:
    counts = [column for column in outcomes if not column.says(r"\b(value|amount|revenue|rate)\b")]
    return first_named(_CONVERSION, sorted(counts, key=lambda column: column.kind != FLAG))


def revenue_among(outcomes: Sequence[Seen]) -> Seen | None:
    return first_named(_REVENUE, [column for column in outcomes if column.kind != FLAG])


def first_named(patterns: Sequence[str], columns: Sequence[Seen]) -> Seen | None:
    return next((column for pattern in patterns for column in columns if column.says(pattern)), None)


def _core(column: Seen) -> str:
    return " ".join(re.sub(_FILLER, "", column.tokens).split())


def _labels(column: Seen, pattern: str) -> list[str]:
    return [level for level in column.levels if re.search(pattern, tokenise(level))]
