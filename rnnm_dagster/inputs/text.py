"""Bytes into text."""

import chardet

from rnnm_dagster.errors import InputError

# Left to choose among all code pages, a detector takes a lone euro sign for Hebrew.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def decode(data: bytes, label: str, encoding: str | None = None) -> str:
    try:
        return data.decode(
            encoding
            or chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)["encoding"]
            or ""
        )
    except (UnicodeError, LookupError):
        raise InputError(
            f"{label}: cannot be read as text. It may be half written, or in another format than its name "
            "says. Save it again as UTF-8, or set `encoding`."
        ) from None
