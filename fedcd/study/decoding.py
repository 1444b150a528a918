"""Turn the bytes of a data file or a study file into text."""

import codecs
from typing import NamedTuple

from fedcd.study.notices import Notice, note

_ENCODINGS = ("utf-8", "windows-1252")
"""Tried in this order. A byte order mark comes first, which is how UTF-16 is known."""


class Decoded(NamedTuple):
    text: str
    encoding: str
    """The name that Python's codecs give it, such as `utf-8` or `cp1252`."""
    marked: bool
    """Whether a byte order mark named the encoding, which outranks a declared one."""
    whole: bool
    """False if no encoding fits, so that some bytes were replaced."""

    def notices(self, origin: str, remedy: str) -> tuple[Notice, ...]:
        if self.encoding == "utf-8":
            return ()
        name = "Windows-1252" if self.encoding == "cp1252" else self.encoding.upper()
        text = f"{origin} is not UTF-8, and was read as {name}. If accents look wrong, {remedy}."
        return (note("not-utf-8", text),)


def decode(raw: bytes, declared: str | None = None) -> Decoded:
    if not raw:
        return Decoded("", "utf-8", marked=False, whole=True)
    from bs4 import UnicodeDammit

    found = UnicodeDammit(raw, user_encodings=[declared] if declared else _ENCODINGS)
    encoding = codecs.lookup(found.original_encoding or "utf-8").name
    marked, whole = (
        bool(found.detector.sniffed_encoding),
        not (found.unicode_markup and found.contains_replacement_characters),
    )
    return Decoded(found.unicode_markup or "", encoding, marked, whole)
