"""Finding the header, which people put below titles and empty rows."""

from collections.abc import Sequence

from rnnm_dagster.errors import InputError
from rnnm_dagster.messages import counted, fold

SEARCHED_ROWS = 60


class BlankFile(InputError):
    """A file with nothing in it, not even a header."""


def expected_in(row: Sequence[str], expected: Sequence[str]) -> int:
    return len({fold(name) for name in expected} & {fold(cell) for cell in row})


def find_header(rows: Sequence[Sequence[str]], expected: Sequence[str]) -> int:
    """The first row with most of the expected names. Failing that, the first that is about as full as any."""
    found = [expected_in(row, expected) for row in rows]
    if max(found):
        return found.index(max(found))
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    return next(index for index, count in enumerate(filled) if count >= 0.7 * max(filled))


def tidy(names: Sequence[str]) -> list[str]:
    return [" ".join(name.split()) for name in names]


def title_note(above: Sequence[Sequence[str]]) -> tuple[str, ...]:
    titles = sum(any(cell.strip() for cell in row) for row in above)
    return (f"Skipped {counted(titles, 'line')} above the header.",) if titles else ()
