"""Recognise the columns whose values must stay at the site."""

import re
from collections import Counter

from fedcd.data.cells import Cells
from fedcd.data.identifiers import identifies, may_identify, name_words
from fedcd.study.profile import ColumnProfile, Withheld

_MONTH = r"(jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_YEAR = r"(19|20)\d\d"
_TIME = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?( ?(z|utc|[+-]\d\d:?\d\d))?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}"
    rf"|{_YEAR}[-/](0[1-9]|1[0-2])|(0?[1-9]|1[0-2])[-/]{_YEAR}"
    rf"|{_YEAR}(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
    rf"|(\d\d?(st|nd|rd|th|\.)?[- ]?)?{_MONTH}[- ,]*(\d\d){{1,2}}"
    rf"|{_MONTH} \d\d?(st|nd|rd|th)?,? \d{{4}}"
    rf"|{_YEAR}[-/ ]?([qhmw]\d\d?|{_MONTH})|(q[1-4]|[1-4] ?q|\d\d? wk)[-/ ]?{_YEAR}"
)
_DATE = re.compile(rf"({_DAY})([t :,]+{_TIME})?|{_TIME}", re.IGNORECASE)
_WITH_UNIT = re.compile(r"-?[\d.,]+( ?%| ?°?[^\W\d][^\d\s]{0,7})|[$€£] ?[\d.,]+")

_DATE_WORDS = {"date", "datum", "dob", "birthdate", "birthday", "datetime", "timestamp"}
_DURATION_WORDS = {"days", "weeks", "months", "years", "hours", "since", "until", "age", "diff"}
_TEXT_WORDS = {"note", "notes", "comment", "comments", "remark", "remarks", "text", "narrative"}

_EARLIEST_DAY_NUMBER = 1_000
"""Excel, SAS, Stata and R count days from 1970 or before, so their dates reach beyond this."""
_MOST_SINGLE_LEVELS = 20
"""More values than this, each in one row only, are not the levels of a category."""
_MOST_RARE_LEVELS = 100
_ROWS_OF_A_RARE_LEVEL = 5
_WORDS_OF_A_LABEL = 4
"""A label seldom has more words than this."""
_WORDS_OF_THE_LONGEST_LABEL = 15


def profile(cells: Cells) -> ColumnProfile:
    withheld = suspected = None
    if cells.observed and cells.spec.levels is None and not cells.spec.continuous:
        withheld = _withheld(cells)
        if not withheld and cells.distinct == cells.observed:
            suspected = _suspected(cells)
    elif not cells.observed and cells.spec.levels is None and cells.column.holds:
        withheld = cells.column.holds
    return ColumnProfile(
        name=cells.name,
        observed=cells.observed,
        numbers=len(cells.sorted_numbers),
        words=len(cells.word_counts),
        withheld=withheld,
        suspected=suspected,
    )


def _withheld(cells: Cells) -> Withheld | None:
    if cells.column.holds:
        return cells.column.holds
    if _holds_dates(cells):
        return "dates"
    return "identifiers" if identifies(cells) else _kind_of_words(cells, cells.word_counts)


def _holds_dates(cells: Cells) -> bool:
    if cells.column.dated or 2 * sum(map(bool, map(_DATE.fullmatch, cells.sample))) >= len(
        cells.sample
    ):
        return True
    named, numbers = set(name_words(cells)), cells.sorted_numbers
    if len(numbers) > len(cells.word_counts):
        small = max(-numbers[0], numbers[-1]) < _EARLIEST_DAY_NUMBER
        if small or named & _DURATION_WORDS:
            return False
    return bool(named & _DATE_WORDS) and cells.varied


def _kind_of_words(cells: Cells, words: Counter[str]) -> Withheld | None:
    """What a column holds if its words are too long, or too many, to be levels."""
    once = [word for word, rows in words.items() if rows == 1]
    longest = max((len(word.split()) for word in words), default=0)
    named = _TEXT_WORDS.intersection(name_words(cells))
    if longest > _WORDS_OF_THE_LONGEST_LABEL or (named and longest > 2):
        return "free text"
    if sum(len(word.split()) > _WORDS_OF_A_LABEL for word in once) > max(2, len(words) / 2):
        return "free text"
    single = len(once) > max(_MOST_SINGLE_LEVELS, len(words) / 2)
    if single or len(words) > max(_MOST_RARE_LEVELS, cells.observed / _ROWS_OF_A_RARE_LEVEL):
        if 2 * sum(bool(_WITH_UNIT.fullmatch(label)) for label in cells.sample) > len(cells.sample):
            return "numbers with units"
        return "free text" if longest > 1 else "identifiers"
    return None


def _suspected(cells: Cells) -> Withheld | None:
    """The likely kind of a column in which no value repeats, however short it is."""
    if may_identify(cells):
        return "identifiers"
    long = any(len(word.split()) >= _WORDS_OF_A_LABEL for word in cells.word_counts)
    return "free text" if long or _TEXT_WORDS.intersection(name_words(cells)) else None
