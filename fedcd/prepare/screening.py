"""Recognise columns whose values must stay at the site, and values that may mean missing."""

import re
from collections.abc import Iterable

import numpy as np

from fedcd.core.limits import MAX_NUMERIC_LEVELS
from fedcd.core.text import as_number, label_key, listing, number_text
from fedcd.prepare.cells import Cells
from fedcd.protocol.setup import ColumnProfile, Withheld

_MONTH = r"(jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_TIME = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?( ?(z|utc|[+-]\d\d:?\d\d))?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}"
    r"|(19|20)\d\d[-/](0[1-9]|1[0-2])|(0?[1-9]|1[0-2])/(19|20)\d\d"
    r"|(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
    rf"|(\d\d?(st|nd|rd|th|\.)?[- ]?)?{_MONTH}[- ,]*(\d\d){{1,2}}"
    rf"|{_MONTH} \d\d?(st|nd|rd|th)?,? \d{{4}}"
)
_DATE = re.compile(rf"({_DAY})([t :,]+{_TIME})?|{_TIME}", re.IGNORECASE)
_PERSONAL = re.compile(r"\S+@\S+\.\w+|\d{3}-\d\d-\d{4}|[0-9a-f]{8}-[0-9a-f-]{27}", re.IGNORECASE)
_WITH_UNIT = re.compile(r"-?[\d.,]+( ?%| ?°?[^\W\d][^\d\s]{0,7})|[$€£] ?[\d.,]+")

_DATE_NAMES = {"date", "datum", "dob", "birthdate", "birthday", "datetime", "timestamp"}
_PERSON_NAMES = {
    *("mrn", "ssn", "nhs", "bsn", "uuid", "guid", "patid", "patientid", "subjid", "usubjid"),
    *("surname", "firstname", "lastname", "forename", "email", "phone", "address", "postcode"),
}
_KEY_NAMES = {"id", "identifier", "name", "initials", "zip"}
_UNIT_NAMES = {"patient", "subject", "record", "case", "person", "participant", "pat", "pt"}
_NUMBER_NAMES = {"no", "nr", "num", "number", "code", "key", "first", "last", "full"} | _KEY_NAMES
_TEXT_NAMES = {"note", "notes", "comment", "comments", "remark", "remarks", "text", "narrative"}

_MISSING_WORDS = {
    *("unknown", "unk", "missing", "null", "-", "--", "n.a.", "n.d.", "nd", "#value!", "#null!"),
    *("not available", "not recorded", "not known", "not done"),
}
_MISSING_NUMBERS = re.compile(r"-?(9{2,}[78]?|8{2,}|7{2,}|9[78]|9+\.9+)|-[1789]|[09]")
_MANY = 20
"""More values than this, each in one row only, are not the levels of a category."""


def profile(cells: Cells) -> ColumnProfile:
    numeric = ~np.isnan(cells.as_numbers)
    words: dict[str, int] = {}
    for label, rows in cells.words():
        words[label.casefold()] = words.get(label.casefold(), 0) + rows
    numbers = len(np.unique(cells.as_numbers[numeric]))
    withheld = suspected = None
    if cells.observed and cells.spec.levels is None and not cells.spec.continuous:
        withheld = _withheld(cells, numbers, words)
        if not withheld and numbers + len(words) == cells.observed:
            suspected = _suspected(cells, words)
    return ColumnProfile(
        name=cells.name,
        observed=cells.observed,
        numbers=numbers,
        words=len(words),
        withheld=withheld,
        suspected=suspected,
    )


def _name_parts(cells: Cells) -> set[str]:
    names = cells.column.name  # Not the variable's name, which the study chooses.
    return {part.lower() for part in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", names)}


def _withheld(cells: Cells, numbers: int, words: dict[str, int]) -> Withheld | None:
    parts, distinct = _name_parts(cells), numbers + len(words)
    spellings = sorted(set(filter(None, cells.labels())))
    sample = spellings[:: len(spellings) // 500 + 1]
    # A flag such as `has_phone` or `dob_known` is no identifier, whatever its name.
    varied = distinct > 3 or (distinct == cells.observed and max(map(len, sample)) > 5)
    dates = sum(bool(_DATE.fullmatch(label)) for label in sample)
    if cells.column.dated or 2 * dates >= len(sample) or (parts & _DATE_NAMES and varied):
        return "dates"
    personal = parts & _PERSON_NAMES or (
        parts & _UNIT_NAMES and parts <= _UNIT_NAMES | _NUMBER_NAMES
    )
    if (personal and varied) or any(_PERSONAL.search(label) for label in sample):
        return "identifiers"
    if parts & _KEY_NAMES and distinct > MAX_NUMERIC_LEVELS and distinct > cells.observed / 20:
        return "identifiers"
    once = [word for word, count in words.items() if count == 1]
    longest = max((len(word.split()) for word in words), default=0)
    if longest > 15 or (parts & _TEXT_NAMES and longest > 2):
        return "free text"
    if sum(len(word.split()) > 4 for word in once) > max(2, len(words) / 2):
        return "free text"
    if len(once) > max(_MANY, len(words) / 2) or len(words) > max(5 * _MANY, cells.observed / 5):
        if 2 * sum(bool(_WITH_UNIT.fullmatch(label)) for label in sample) > len(sample):
            return "numbers with units"
        return "free text" if longest > 1 else "identifiers"
    if numbers > max(MAX_NUMERIC_LEVELS, 0.9 * cells.observed) and _serial(cells, sample, numbers):
        return "identifiers"
    return None


def _serial(cells: Cells, sample: list[str], numbers: int) -> bool:
    """Whether different numbers look counted off or issued, rather than measured."""
    if not all(label.removesuffix(".0").isdigit() for label in sample):
        return False
    lengths = {len(label.removesuffix(".0")) for label in sample}
    span = np.nanmax(cells.as_numbers) - np.nanmin(cells.as_numbers) + 1
    return bool(span <= 1.2 * numbers) or (len(lengths) == 1 and min(lengths) >= 7)


def _suspected(cells: Cells, words: Iterable[str]) -> Withheld | None:
    """The likely kind of a column in which no value repeats, however short it is."""
    labels, parts = filter(None, cells.labels()), _name_parts(cells)
    if parts & (_KEY_NAMES | _PERSON_NAMES) or (parts and parts <= _UNIT_NAMES | _NUMBER_NAMES):
        return "identifiers"
    if all(re.fullmatch(r"[^\W\d]\S*\d{3}\S*|\d{7,}", label) for label in labels):
        return "identifiers"
    if parts & _TEXT_NAMES or any(len(word.split()) > 3 for word in words):
        return "free text"
    return None


def likely_sentinels(cells: Cells) -> list[str]:
    """The customary codes for missing that occur here, and lie apart from the other values."""
    if cells.spec.levels is not None:
        return []
    numeric = ~np.isnan(cells.as_numbers)
    words = {label_key(label) for label, _ in cells.words()}
    found = sorted(words & _MISSING_WORDS)
    values = np.unique(cells.as_numbers[numeric])
    ends = {*values[:3].tolist(), *values[-3:].tolist()}
    codes = [value for value in sorted(ends) if _MISSING_NUMBERS.fullmatch(number_text(value))]
    rest = values[~np.isin(values, codes)]
    if not len(rest):
        rest = values[np.isin(values, (0, 1))]
    if len(rest):
        low, high = np.quantile(rest, (0.25, 0.75))
        for code in codes:
            gap = max(rest[0] - code, code - rest[-1])
            if code == 0:
                apart = len(rest) > MAX_NUMERIC_LEVELS and gap > max((high - low) / 2, 2)
            else:
                apart = gap > max(2 * (high - low), 2) or (code < -1 < 0 <= rest[0])
                apart = apart or (code == -1 and rest[0] >= 0 and len(rest) > 2)
            if apart:
                found.append(number_text(code))
    return found


def _rows_with(cells: Cells, code: str) -> int:
    if (number := as_number(code)) is not None:
        return int(cells.counts[cells.as_numbers == number].sum())
    return sum(rows for label, rows in cells.words() if label_key(label) == code)


def sentinel_notice(cells: Cells, least: int = 1) -> list[str]:
    """A notice on the likely sentinels that at least `least` rows hold."""
    codes = [code for code in likely_sentinels(cells) if _rows_with(cells, code) >= least]
    if not codes:
        return []
    return [
        f"{cells.name!r} holds {listing(map(repr, codes))}, often a code for missing. It was kept "
        "as a value. If it means missing, list it under `missing` in the study file."
    ]
