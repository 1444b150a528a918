"""The columns that REDCap adds to an export, and its checkboxes.

An export has either the fields' names and codes, or their labels. The first column is the record.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Final

import numpy as np
from numpy.typing import NDArray

from fedcd.data.reading.columns import make_column, respell
from fedcd.data.reading.table import Column, Table
from fedcd.study.text import name_key

EVENT = ("redcap_event_name", "event name")
INSTRUMENT = ("redcap_repeat_instrument", "repeat instrument")
INSTANCE = ("redcap_repeat_instance", "repeat instance")
CHECKED = ("1", "checked")

_LABELS_OF_OWN_FIELDS = {
    *(INSTRUMENT[1], INSTANCE[1]),
    *("data access group", "survey identifier", "survey timestamp"),
}
_FORM_STATES = {"", "0", "1", "2", "incomplete", "unverified", "complete"}
_INCOMPLETE = ("0", "incomplete")
"""By default this is also the state of a form that nobody opened."""
_OWN: Final = "REDCap's own fields"
_MISSING_BOX = re.compile(r"(?P<question>\w+?)___(ni|unk|nask|asku|nav|navu|msk|inv|_9+\d)")
"""REDCap exports each of a project's missing data codes as one more box. `_99` stands for -99."""
_CHECKBOX = re.compile(r"\w+___\w+|.*\(choice=(?P<choice>.*)\)", re.DOTALL)


def is_export(table: Table) -> bool:
    keys = [name_key(column.name) for column in table.columns]
    has_forms = any(map(_is_form_state, table.columns))
    return any(map(_is_own_field, keys)) or (
        has_forms and (keys[0] == "record_id" or "complete?" in keys)
    )


def is_checkbox(column: Column) -> bool:
    return _CHECKBOX.fullmatch(column.name) is not None


def understood(table: Table) -> Table:
    """Mark the columns that are no variables, and blank the boxes that nobody was shown."""
    if not is_export(table):
        return table
    columns: list[Column] = []
    form: list[Column] = []
    # Each form's fields come before the column that holds its state.
    for column in table.columns:
        key = name_key(column.name)
        if _is_form_state(column) and (
            column is table.columns[-1] or not _is_a_field(column, form)
        ):
            columns += [*_read_form(form, column), replace(column, holds=_OWN)]
            form = []
        else:
            form.append(
                replace(column, holds=_OWN) if _is_own_field(key) or key in EVENT else column
            )
    return replace(table, columns=(*columns, *_read_form(form, None)))


def _is_own_field(key: str) -> bool:
    return key.startswith("redcap_") or key in _LABELS_OF_OWN_FIELDS


def _is_form_state(column: Column) -> bool:
    key = name_key(column.name)
    named = key == "complete?" or key.endswith("_complete")
    return named and all(name_key(value) in _FORM_STATES for value in column.values)


def _is_a_field(column: Column, before: list[Column]) -> bool:
    """Whether a column such as `chemo_complete` is a question of the study, and no form's state.

    A question is answered 0 or 1, or is left blank on a row where its form holds something.
    """
    if not column.name.casefold().endswith("_complete"):
        return False
    yes_or_no = "1" in column.values and "2" not in column.values
    return yes_or_no or bool((_blank(column) & _holds_something(before[-1:], column)).any())


def _blank(column: Column) -> NDArray[np.bool_]:
    return column.rows_where([not text for text in column.texts])


def _ticked(box: Column) -> NDArray[np.bool_]:
    return box.rows_where([name_key(text) in CHECKED for text in box.texts])


def _holds_something(fields: list[Column], state: Column) -> NDArray[np.bool_]:
    """The record's own number, which comes first, is in every row and so tells nothing."""
    held = np.zeros(len(state.index), bool)
    for field in fields:
        if not field.holds and field.position != 1:
            held |= _ticked(field) if is_checkbox(field) else ~_blank(field)
    return held


def _read_form(fields: list[Column], state: Column | None) -> Iterator[Column]:
    """An empty box is missing if nobody opened its form, or if its question has a missing code."""
    fields = [_with_plain_ticks(field) for field in fields]
    unopened = np.zeros(1, bool)
    if state is not None:
        incomplete = state.rows_where([name_key(text) in _INCOMPLETE for text in state.texts])
        unopened = _blank(state) | (incomplete & ~_holds_something(fields, state))
    unknown: dict[str, NDArray[np.bool_]] = {}
    for field in fields:
        if code := _MISSING_BOX.fullmatch(field.name):
            unknown[code["question"]] = unknown.get(code["question"], unopened) | _ticked(field)
    for field in fields:
        if _MISSING_BOX.fullmatch(field.name):
            yield replace(field, holds=_OWN)
        elif is_checkbox(field):
            unanswered = unknown.get(field.name.partition("___")[0], unopened) & ~_ticked(field)
            index = np.where(unanswered, len(field.values), field.index.astype(int))
            blanked = make_column(field.name, [*field.values, ""], index)
            yield replace(field, values=blanked.values, index=blanked.index)
        else:
            yield field


def _with_plain_ticks(column: Column) -> Column:
    """One export option writes a ticked box as its label, and leaves the others empty."""
    box = _CHECKBOX.fullmatch(column.name)
    if box and set(column.values) <= {"", box["choice"]}:
        return respell(column, ["Checked" if value else "Unchecked" for value in column.values])
    return column
