"""When two spellings mean the same name, label or number."""

import difflib
import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)


def tidy(text: str) -> str:
    """Remove padding, collapse runs of white space, and compose accents."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def name_key(name: str) -> str:
    """What is left of a name without letter case and padding."""
    return tidy(name).casefold()


def as_number(text: str) -> float | None:
    """The finite number that `text` spells with a decimal point, if any."""
    if not _NUMBER.fullmatch(text):
        return None
    number = float(text)
    return number if math.isfinite(number) else None


def number_text(number: float) -> str:
    """The shortest spelling of a number, without a trailing `.0`."""
    return repr(float(number) + 0.0).removesuffix(".0")


def label_key(label: str) -> str:
    """What is left of a label without case, padding, or the difference of `1` and `1.0`."""
    key = name_key(label)
    number = as_number(key)
    if number is None:
        return key
    # Long codes can differ beyond the precision of a float.
    return number_text(number) if abs(number) < 1e15 else f"{Decimal(key):f}".removesuffix(".0")


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to a mistyped word, or nothing."""
    by_key = {name_key(choice): choice for choice in choices}
    nearest = difflib.get_close_matches(name_key(word), by_key, n=1)
    return f" Did you mean {by_key[nearest[0]]!r}?" if nearest else ""


def listing(items: Iterable[object], most: int = 8) -> str:
    """Items joined by commas, with a count in place of a long tail."""
    texts = [str(item) for item in items]
    tail = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + tail
