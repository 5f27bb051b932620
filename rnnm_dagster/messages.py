"""How names are compared, and how problems are put to the user.

Messages and notes get stored, logged and published, so by default they hide what is in customers' rows:

- Text from a row is a `Cell`. `Text.first`, the arms' labels and the names of a doubtful header come that
  way already; wrap any other. `quote`, `listing`, `did_you_mean`, `str` and f-strings all give `HIDDEN`.
- `if_shown(text)` is for a whole remark that only makes sense with the values in it.
- Only inside `showing_values()` do the values appear. It is for commands that answer the person who ran them
  and store nothing. Code that stores a message has nothing to remember.
"""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from rnnm_dagster.errors import InputError

_GAPS = re.compile(r"[\s_]+")
_SHOWN = 10
HIDDEN = "[hidden]"
_showing = ContextVar("showing_values", default=False)


@contextmanager
def showing_values(shown: bool = True) -> Iterator[None]:
    """Messages worded in here, on this thread, have customers' values in them. Also a decorator."""
    token = _showing.set(shown)
    try:
        yield
    finally:
        _showing.reset(token)


def if_shown(text: str, otherwise: str = "") -> str:
    return text if _showing.get() else otherwise


class Cell(str):
    """Text from a customer's row. It compares as itself, and prints as `HIDDEN` unless values are shown."""

    __slots__ = ()

    def __str__(self) -> str:
        return if_shown(super().__str__(), HIDDEN)

    def __repr__(self) -> str:
        return repr(str(self))

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)


def _is_hidden(value: object) -> bool:
    return isinstance(value, Cell) and not _showing.get()


def fold(name: str) -> str:
    """A name without what people vary: case, padding, spaces for underscores, and how accents are stored."""
    return _GAPS.sub("_", unicodedata.normalize("NFKC", name).strip().strip("\u200b\ufeff").casefold())


def label_key(label: str) -> str:
    """`fold` for what is typed anew in each row, where a mark at the end is a slip."""
    return fold(label).rstrip(".,;:。")


def usual_spellings(labels: Iterable[str]) -> dict[str, str]:
    """For each label, the commonest of those with its `label_key`."""
    counts = Counter(labels)
    usual = {label_key(label): label for label in sorted(counts, key=lambda label: (counts[label], label))}
    return {label: usual[label_key(label)] for label in counts}


def legible(name: str) -> str:
    """A file's name as text that can be stored. Bytes that are not UTF-8 are spelt out."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def quote(value: object) -> str:
    """A user's text in quotes, on one line and cut short."""
    if _is_hidden(value):
        return HIDDEN
    text = "".join(letter if letter.isprintable() else " " for letter in str(value)[:61])
    return f'"{text}"' if len(text) <= 60 else f'"{text[:57]}..."'


def listing(values: Sequence[object], most: int = 12) -> str:
    if values and all(map(_is_hidden, values)):
        return HIDDEN
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(quote, values[:most])) + rest


def by_reason(reasons: Mapping[str, str], wording: str) -> list[str]:
    """Each reason once, worded with the names that have it."""
    names: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        names.setdefault(reason, []).append(name)
    return [
        wording.format(own[0] if len(own) == 1 else listing(own, 3), reason) for reason, own in names.items()
    ]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest known name. Empty when none is near."""
    by_key = {fold(candidate): candidate for candidate in known}
    near = difflib.get_close_matches(fold(name), by_key, n=1, cutoff=0.7)
    return f" Did you mean {quote(by_key[near[0]])}?" if near else ""


class InputProblems(InputError):
    """Several problems found together. The message has the first few, and `messages` has them all."""

    def __init__(self, *messages: str) -> None:
        super().__init__(*messages)
        self.messages = messages

    def __str__(self) -> str:
        hidden = len(self.messages) - _SHOWN
        rest = [f"And {hidden:,} more, which `rnnm validate` lists."] if hidden > 0 else []
        return "\n".join([*self.messages[:_SHOWN], *rest])


class Problems:
    """Gathers problems, so that a user learns of them all in one go."""

    def __init__(self) -> None:
        self.messages: list[str] = []

    def add(self, *messages: str) -> None:
        self.messages.extend(message for message in messages if message not in self.messages)

    @contextmanager
    def gather(self) -> Iterator[None]:
        try:
            yield
        except InputProblems as error:
            self.add(*error.messages)
        except InputError as error:
            self.add(str(error))

    def stop_if_any(self) -> None:
        if self.messages:
            raise InputProblems(*self.messages)
