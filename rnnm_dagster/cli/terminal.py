"""Writing to the terminal: results on stdout, progress and errors on stderr. Users' text is never markup."""

import math
import re
import shlex
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from rnnm_dagster.home import Home

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)


def printable(text: str) -> str:
    """A name from a file could hold an escape sequence, or a letter that the output cannot encode."""
    text = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)
    return text.encode(out.encoding, "backslashreplace").decode(out.encoding)


def say(text: str = "", style: str | None = None) -> None:
    """Wrapped between words on a terminal, and left whole for a log or a pipe."""
    out.print(printable(text), style=style, soft_wrap=not out.is_terminal)


def note(text: str) -> None:
    err.print(printable(text), style="dim", soft_wrap=True)


def complain(text: str) -> None:
    err.print(printable(text), style="red", soft_wrap=True)


def show_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A header that starts with `>` is over figures, which are set right and never broken."""
    columns = [
        Column(header[1:], justify="right", no_wrap=True)
        if header[:1] == ">"
        else Column(header, overflow="fold")
        for header in headers
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*map(printable, row))
    say(title, "bold")
    out.print(table)
    say()


def show_json(content: Any) -> None:
    """Missing and infinite numbers become null, since JSON has no word for them."""
    from pydantic_core import to_json

    print(to_json(content, indent=2, ensure_ascii=True, inf_nan_mode="null", fallback=_plain).decode())


def _plain(value: Any) -> Any:
    """A data frame as a list of rows, and a NumPy array or scalar as Python's own."""
    if hasattr(value, "columns"):
        return value.astype(object).where(value.notna(), None).to_dict("records")
    return value.tolist()


def figure(value: float, spec: str) -> str:
    return format(value, spec) if math.isfinite(value) else ""


def command_for(name: str, home: Home) -> str:
    """A command to suggest, with `--home` when it would not find this home by itself."""
    return f"rnnm {name}" + ("" if home == Home.find() else f" --home {shlex.quote(str(home.root))}")
