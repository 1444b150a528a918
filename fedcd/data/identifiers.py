"""Recognise a column that identifies patients, from its name and its values together."""

import re

import numpy as np

from fedcd.data.cells import Cells, as_read
from fedcd.data.reading import redcap
from fedcd.data.reading.evidence import shape
from fedcd.data.reading.table import Column, Table
from fedcd.study.limits import MAX_NUMERIC_LEVELS

_NUMBER = "(id|identifier|no|nr|nbr|num|number|nummer|code|key)"
_PERSON = "(pa[tcz]ient(e|en)?|u?subj(ect)?|participant|person|respondent|proband)"
_ABBREVIATION = "(pat|pt|case|record|rec|sub|fall|child)"
_PATIENT_NAME = re.compile(
    rf"(unique|study|new)?({_PERSON}(unique|study)?{_NUMBER}?|{_ABBREVIATION}{_NUMBER})"
    rf"|{_NUMBER}({_PERSON}|{_ABBREVIATION})|(new)?[ep]?id|uniquepid|id(no|nr|num|number)|seqn|mrn|ssn|bsn"
    rf"|(nhs|medicalrecord){_NUMBER}"
)
"""Names that stand for the patient, once their punctuation is removed."""
_AMBIGUOUS_NAME = re.compile(rf"{_ABBREVIATION}|study{_NUMBER}")
"""PT is also the prothrombin time, and a study's number may be that of a trial among several."""
_STAY_NAME = re.compile(rf".*(stay|admission|hadm|encounter){_NUMBER}")
_PERSONAL_WORDS = {
    *("mrn", "ssn", "nhs", "bsn", "uuid", "guid", "patid", "patientid", "subjid", "usubjid"),
    *("surname", "firstname", "lastname", "forename", "email", "phone", "address", "postcode"),
}
_PERSONAL_NAME = re.compile(rf"({_PERSON}|{_ABBREVIATION})(first|last|full)?(name|initials|zip)")
_KEY_WORDS = {"id", "identifier", "name", "initials", "zip"}
_KEY_ENDING = re.compile(rf".*{_NUMBER}|seq.*|serial.*|row.*|index|obs")
_PERSONAL_VALUE = re.compile(
    r"\S+@\S+\.\w+|\d{3}-\d\d-\d{4}|[0-9a-f]{8}-[0-9a-f-]{27}", re.IGNORECASE
)
"""An email address, a social security number or a UUID."""
_ISSUED_CODE = re.compile(r"[^\W\d]\S*\d{3}\S*|\d{7,}")

_MOST_ROWS_A_KEY = 20
"""A column such as `ward_id` whose values recur more often than this is a category."""
_NEARLY_UNIQUE = 0.9
_MOST_GAPS_IN_A_COUNT = 1.2
_DIGITS_OF_AN_ISSUED_NUMBER = 7
_TIES_OF_A_MEASUREMENT = 12
"""Where measured whole numbers would tie so often, the chance of no tie is 6 in a million."""


def name_words(cells: Cells) -> list[str]:
    # The variable's name is the study's to choose, so only the file's own is evidence.
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", cells.column.name)
    return [word.lower() for word in words]


def identifies(cells: Cells) -> bool:
    words = name_words(cells)
    personal = _PERSONAL_WORDS.intersection(words) or _PERSONAL_NAME.fullmatch("".join(words))
    if (personal and cells.varied) or any(map(_PERSONAL_VALUE.search, cells.sample)):
        return True
    if cells.has_fractions:
        return False
    many = cells.distinct > max(MAX_NUMERIC_LEVELS, cells.observed / _MOST_ROWS_A_KEY)
    is_key = many and bool(_KEY_WORDS.intersection(words) or _has_stay_name(cells.column))
    return is_key or _names_patients(cells) or _is_serial(cells)


def may_identify(cells: Cells) -> bool:
    """Whether a column in which no value repeats would be an identifier, if it had more rows."""
    words = name_words(cells)
    named = (_KEY_WORDS | _PERSONAL_WORDS).intersection(words) or _has_patient_name(cells.column)
    named = named or _has_stay_name(cells.column)
    issued = all(map(_ISSUED_CODE.fullmatch, cells.sample))
    return not cells.has_fractions and bool(named or issued)


def patient_column(table: Table) -> Column | None:
    """The column that says whose row each is, if there is one."""
    if known := [column for column in table.columns if column.holds == "identifiers"]:
        return known[0]
    first = as_read(table.columns[0], table)
    if redcap.is_export(table) and not first.column.holds and _is_record_id(first):
        return first.column
    named = (as_read(column, table) for column in table.columns if _has_patient_name(column))
    candidates = [cells for cells in named if cells.observed and _names_patients(cells)]
    if not candidates and _are_codes_in_runs(first):
        return first.column
    # Beside `patient_id`, a bare `id` numbers the rows.
    best = max(candidates, key=lambda c: (name_words(c) != ["id"], c.distinct), default=None)
    return best.column if best else None


def rows_are_stays(table: Table) -> bool:
    """Whether each row is a whole stay, by a column such as `stay_id` in which none repeats."""
    named = filter(_has_stay_name, table.columns)
    return any(as_read(column, table).distinct == table.rows for column in named)


def _letters(column: Column) -> str:
    return re.sub("[^a-z]", "", column.name.lower())


def _has_stay_name(column: Column) -> bool:
    return bool(_STAY_NAME.fullmatch(_letters(column)))


def _has_patient_name(column: Column) -> bool:
    letters = _letters(column)
    return bool(_PATIENT_NAME.fullmatch(letters) or _AMBIGUOUS_NAME.fullmatch(letters))


def _is_record_id(first: Cells) -> bool:
    """An export from which the record's column was removed starts with a variable instead."""
    return first.observed == len(first.column.index) and first.varied and _in_runs(first)


def _names_patients(cells: Cells) -> bool:
    if _are_codes_in_runs(cells) and cells.column.position == 1:
        return True
    if not (_has_patient_name(cells.column) and cells.varied) or cells.has_fractions:
        return False
    if not _AMBIGUOUS_NAME.fullmatch("".join(name_words(cells))):
        return True
    many = cells.distinct > MAX_NUMERIC_LEVELS
    return all(map(_ISSUED_CODE.fullmatch, cells.sample)) or (many and _in_runs(cells))


def _in_runs(cells: Cells) -> bool:
    """Whether each value's rows follow each other, as those of a patient do in an export."""
    index = cells.column.index[cells.present]
    return bool(np.count_nonzero(index[1:] != index[:-1]) < cells.distinct)


def _are_codes_in_runs(cells: Cells) -> bool:
    """Whether it holds many codes of one pattern, such as P001, whatever its name."""
    if cells.distinct <= MAX_NUMERIC_LEVELS or len(set(map(shape, cells.sample))) > 1:
        return False
    return bool(_ISSUED_CODE.fullmatch(cells.sample[0])) and _in_runs(cells)


def _is_serial(cells: Cells) -> bool:
    """Whether whole numbers look counted off or issued, rather than measured."""
    numbers = cells.sorted_numbers
    if len(numbers) <= max(MAX_NUMERIC_LEVELS, _NEARLY_UNIQUE * cells.observed) or numbers[0] < 0:
        return False
    digits = {len(label.removesuffix(".0")) for label in cells.sample}
    if numbers[-1] - numbers[0] + 1 <= _MOST_GAPS_IN_A_COUNT * len(numbers):
        return True
    if len(digits) == 1 and min(digits) >= _DIGITS_OF_AN_ISSUED_NUMBER:
        return True
    if len(numbers) < cells.observed:
        return False
    # The middle half of the values lies at least as densely as that of a flat distribution.
    low, high = np.quantile(numbers, (0.25, 0.75))
    ties = (len(numbers) / 2) ** 2 / 2 / (high - low)
    ascending = (np.diff(cells.as_numbers[cells.column.index[cells.present]]) > 0).all()
    named = _KEY_ENDING.fullmatch("".join(name_words(cells)))
    return bool(
        ties > _TIES_OF_A_MEASUREMENT or named or (ascending and cells.column.position == 1)
    )
