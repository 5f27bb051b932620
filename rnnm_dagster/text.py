"""Bytes into text."""

import codecs

import chardet

from rnnm_dagster.errors import InputError

# Left to choose among all code pages, a detector takes a lone euro sign for Hebrew.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def encoding_of(data: bytes) -> str:
    """Empty when the bytes are not text."""
    return chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)["encoding"] or ""


def encoding_note(encoding: str, *, guessed: bool) -> tuple[str, ...]:
    if codecs.lookup(encoding).name in ("ascii", "utf-8", "utf-8-sig"):
        return ()
    advice = " If its letters come out wrong, set `encoding`." if guessed else ""
    return (f"Read as {encoding}, not UTF-8.{advice}",)


def decode(data: bytes, label: str, encoding: str | None = None) -> str:
    try:
        return data.decode(encoding_of(data) if encoding is None else encoding)
    except (UnicodeError, LookupError):
        raise InputError(
            f"{label}: cannot be read as text. It may be half written, or in another format than its name "
            "says. Save it again as UTF-8, or set `encoding`."
        ) from None
