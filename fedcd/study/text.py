"""When two spellings mean the same name, label or number."""

import difflib
import json
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import combinations, takewhile

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | {0x2212: ord("-")}
_LETTERS_OF_A_WORD = 4
"""Among shorter words, nearly every slip makes another word."""
_LETTERS_OF_A_LONG_WORD = 8


def tidy(text: str) -> str:
    """Remove padding, collapse runs of white space, compose accents and narrow wide letters."""
    plain = text if text.isascii() else unicodedata.normalize("NFC", text).translate(_NARROW)
    return " ".join(plain.split())


@lru_cache(4096)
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


@lru_cache(4096)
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


def are_numbers(labels: Iterable[str]) -> bool:
    return None not in map(as_number, labels)


def toml_array(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(toml_string, texts))}]"


def quoted(names: Iterable[str], most: int = 8) -> str:
    """A `listing` of names, each in quotes."""
    return listing(map(repr, names), most)


def toml_string(text: str) -> str:
    """`text` in quotes, as a study file spells it."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml_string(name)


def at_sites(names: Sequence[str]) -> str:
    return f"Site{'s' * (len(names) > 1)} {listing(names)}"


def nearly_equal(labels: Iterable[str]) -> list[tuple[str, str]]:
    """The pairs of labels that differ only by accents, punctuation, or one slip of the hand."""
    bare = {
        label: re.sub(r"[^\w+<>=]|_", "", unicodedata.normalize("NFKD", label.casefold()))
        for label in labels
        if as_number(label) is None
    }
    return [
        (a, b)
        for a, b in combinations(sorted(bare), 2)
        if _one_slip(bare[a], bare[b]) and (bare[a] == bare[b] or not _are_abbreviations(a, b))
    ]


def _are_abbreviations(a: str, b: str) -> bool:
    return (a + b).isupper() and max(len(a), len(b)) <= _LETTERS_OF_A_WORD + 1


def _shared_start(a: str, b: str) -> int:
    return sum(1 for _ in takewhile(bool, map(str.__eq__, a, b)))


def _one_slip(a: str, b: str) -> bool:
    """Whether one is likely a slip for the other, and not another word that is spelled alike."""
    shortest = min(len(a), len(b))
    if a == b or abs(len(a) - len(b)) > 1 or shortest < _LETTERS_OF_A_WORD:
        return a == b and any(map(str.isalpha, a))
    start = _shared_start(a, b)
    end = _shared_start(a[start:][::-1], b[start:][::-1])
    x, y = a[start : len(a) - end], b[start : len(b) - end]
    # A prefix changes the meaning, as in `atypical`, and `grade 1` and `stage II` are series.
    if not start or not (x + y).isalpha() or (end < 2 and set(x + y) <= set("ivxabcd")):
        return False
    if len(x) == len(y) == 1:
        # One other letter makes another word, as in Iceland and Ireland, unless the word is long.
        return start > 1 and end > 0 and shortest >= _LETTERS_OF_A_LONG_WORD
    return len(x + y) == 1 or (len(x) == 2 and x == y[::-1])


def readable(name: str) -> str:
    """A file name or an argument as text. In an ASCII locale, Python leaves its bytes undecoded."""
    return name.encode(errors="surrogateescape").decode(errors="replace")


def printable(text: str) -> str:
    """`text` without the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\N{REPLACEMENT CHARACTER}", text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def commonest(spellings: Mapping[str, int]) -> str:
    """The spelling with the highest count. Lower case wins a tie."""
    return max(spellings, key=lambda spelling: (spellings[spelling], spelling))


def merge_labels(counts: Mapping[str, int]) -> dict[str, list[str]]:
    """Each level and its spellings. Numbers come first, in their order."""
    spellings: dict[str, dict[str, int]] = {}
    for label, count in counts.items():
        spellings.setdefault(label_key(label), {})[label] = count
    numbers = {key: number for key in spellings if (number := as_number(key)) is not None}
    order = sorted(spellings, key=lambda key: (key not in numbers, numbers.get(key, 0), key))
    return {
        key if key in numbers else commonest(spellings[key]): sorted(spellings[key])
        for key in order
    }
