"""Find the encoding of a text file."""

import codecs
import io
import re
from pathlib import Path

from fedcd.core.errors import InputError
from fedcd.reading.messages import setting

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_UNDECODED = re.compile("[\udc80-\udcff]")
_BLOCK = 1 << 20

NAME_THE_ENCODING = setting('encoding = "NAME"')


def find_encoding(path: Path, declared: str | None, origin: str) -> str:
    """A byte order mark decides, then the option, then the bytes themselves."""
    if declared is not None:
        try:
            io.TextIOWrapper(io.BytesIO(), declared)
        except (LookupError, ValueError):
            raise InputError(
                f"{origin}: the `encoding` {declared!r} under [file] is unknown. "
                'Usual ones are "utf-8", "utf-16", "cp1252" and "cp1250".'
            ) from None
    with path.open("rb") as file:
        start = file.read(4096)
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    if declared is not None:
        return declared
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > max(len(start) / 20, 4 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    return _utf8_or_windows(path, origin)


def _utf8_or_windows(path: Path, origin: str) -> str:
    valid = invalid = 0
    with path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
        while block := file.read(_BLOCK):
            if "\0" in block:
                raise not_text(origin)
            if not block.isascii():
                undecoded = _UNDECODED.subn("", block)[1]
                invalid += undecoded
                valid += len(block) - len(block.encode("ascii", "ignore")) - undecoded
    if not invalid:
        return "utf-8"
    # Windows-1252 text spells a valid UTF-8 sequence only by rare accident.
    if valid * 20 > invalid:
        raise InputError(
            f"{origin} is partly UTF-8 and partly not. Save it as UTF-8, or {NAME_THE_ENCODING}."
        )
    return "cp1252"


def not_text(origin: str) -> InputError:
    return InputError(
        f"{origin} is damaged, or is not a table in a format that fedcd reads: delimited text, "
        "Excel, OpenDocument, Parquet, SPSS, Stata or SAS. Export it again in one of these."
    )
