"""The columns that REDCap adds to an export, and its checkboxes.

An export has either the fields' names and codes, or their labels. The first column is the record.
"""

import re
from dataclasses import replace

import numpy as np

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
    """Mark the columns that are no variables, and blank the boxes of forms that a row lacks."""
    if not is_export(table):
        return table
    columns, form_state = [], None
    # Each form's fields come before the column that holds its state.
    for column in reversed(table.columns):
        key = name_key(column.name)
        if _is_form_state(column):
            form_state = column
        if column is form_state or _is_own_field(key) or key in EVENT:
            column = replace(column, holds="REDCap's own fields")
        elif is_checkbox(column):
            column = _checkbox(column, form_state)
        columns.append(column)
    return replace(table, columns=tuple(reversed(columns)))


def _is_own_field(key: str) -> bool:
    return key.startswith("redcap_") or key in _LABELS_OF_OWN_FIELDS


def _is_form_state(column: Column) -> bool:
    key = name_key(column.name)
    named = key == "complete?" or key.endswith("_complete")
    return named and all(name_key(value) in _FORM_STATES for value in column.values)


def _checkbox(column: Column, form_state: Column | None) -> Column:
    found = _CHECKBOX.fullmatch(column.name)
    if found and set(column.values) <= {"", found["choice"]}:
        # One export option writes a ticked box as its label, and leaves the others empty.
        column = respell(column, ["Checked" if value else "Unchecked" for value in column.values])
    if form_state is None:
        return column
    lacks_form = form_state.rows_where([not state for state in form_state.texts])
    unticked = column.rows_where([name_key(value) not in CHECKED for value in column.texts])
    index = np.where(lacks_form & unticked, len(column.values), column.index.astype(int))
    blanked = make_column(column.name, [*column.values, ""], index)
    return replace(column, values=blanked.values, index=blanked.index)
