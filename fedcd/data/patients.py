"""Find patients who have several rows, and keep one row of each.

Every method takes rows to be independent. Ten copies of a patient count as ten patients, which
makes false edges, and values that stand on different rows are never seen together.
"""

import re
from dataclasses import replace

import numpy as np

from fedcd.data.cells import as_read
from fedcd.data.identifiers import patient_column, rows_are_stays
from fedcd.data.reading import redcap
from fedcd.data.reading.messages import setting
from fedcd.data.reading.table import Column, Table
from fedcd.study.arrays import Floats, Ints
from fedcd.study.errors import InputError
from fedcd.study.file_options import FileOptions
from fedcd.study.notices import Notice, note, warning
from fedcd.study.text import as_number, counted, label_key, name_key, quoted, suggestion

_EVENT_NAMES = (*redcap.EVENT, "event", "visit", "avisit", "timepoint", "wave")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.]+)?")
_KEPT = {"first": "the first", "last": "the last", "merged": "one merged"}


def one_row_each(table: Table, options: FileOptions) -> Table:
    """The table with the rows that the options choose, or with a warning, which stops a run."""
    identifier = _named(table, "patient_id", options.patient_id) or patient_column(table)
    rule = options.one_row or ("first" if options.event else None)
    if options.cell_by_cell and rule in (None, "all") and identifier is not None:
        rule = "first"  # The guarantee is for a patient, and not for a row.
    if rule == "all" and options.event:
        raise InputError('`event` keeps one row a patient. Remove it, or `one_row = "all"`.')
    if identifier is None and rule in (None, "all"):
        return table
    if identifier is not None:
        marked = replace(identifier, holds="identifiers")
        table = replace(
            table, columns=tuple(marked if c is identifier else c for c in table.columns)
        )
    rows = np.arange(table.rows) if options.event is None else _rows_of_events(table, options)
    patients = _patients(identifier, table)[rows]
    number = len(np.unique(patients))
    if identifier is None:
        # The rows of one event can pass for patients. Any other rule must know whose they are.
        make = note if len(options.event or ()) == 1 or options.cell_by_cell else warning
        text = (
            f"{table.origin}: no column is known to name the patient, so each row counts as "
            f'one. If one does, {setting("patient_id")}. If not, set `one_row = "all"` for '
            "this site."
        )
        table = replace(table, notices=(*table.notices, make("no-patient-column", text)))
    if number == table.rows or rule == "all":
        return table
    if rule is None and not rows_are_stays(table):
        return replace(
            table,
            notices=(
                _warning(table, number, identifier.name if identifier else ""),
                *table.notices,
            ),
        )
    kept = _chosen(table, rows, patients, rule or "first", options)
    kept = replace(kept, rows_not_chosen=table.rows - kept.rows)
    if rule is None:
        return kept.with_notice(
            "first-stay-kept",
            "some patients have several stays, which are not independent, so each patient counts "
            f"by the first. To sort or choose them otherwise, {setting('order_by', 'one_row')}.",
        )
    within = " at the chosen event" if options.event else ""
    return kept.with_notice(
        "one-row-kept",
        f"of {counted(table.rows, 'row')}, kept {_KEPT[rule]} row of each of "
        f"{counted(number, 'patient')}{within}.",
    )


def _warning(table: Table, patients: int, column: str) -> Notice:
    choices = 'one_row = "first"', 'one_row = "last"', 'one_row = "merged"', 'event = "NAME"'
    harm = "Each row would count as a patient, which gives false edges and narrow intervals."
    if _first_of(table, redcap.EVENT + redcap.INSTRUMENT):
        harm += " REDCap puts each event and repeating instrument on a row of its own, which hides "
        harm += "the edges between them."
    return warning(
        "repeated-patients",
        f"{table.origin}: {table.rows:,} rows hold {counted(patients, 'patient')}. {harm} "
        f"That goes by the column {column!r}. If another names the patient, "
        f"{setting('patient_id')}. To keep one row a patient, {setting(*choices)}. If the rows are "
        "independent, set "
        '`one_row = "all"`. A deployed site sets these in its site file.',
    )


def _named(table: Table, option: str, name: str | None) -> Column | None:
    if name is None:
        return None
    if column := _first_of(table, (name_key(name),)):
        return column
    raise InputError(
        f"{table.origin} has no column {name!r}. Correct `{option}` under [file].",
        private=suggestion(name, (column.name for column in table.columns)).strip(),
    )


def _first_of(table: Table, keys: tuple[str, ...]) -> Column | None:
    return next((c for key in keys for c in table.columns if name_key(c.name) == key), None)


def _patients(identifier: Column | None, table: Table) -> Ints:
    """A number for each row's patient. A row that names none is a patient of its own."""
    unnamed = -1 - np.arange(table.rows)
    if identifier is None:
        return unnamed
    return np.where(as_read(identifier, table).present, identifier.index, unnamed)


def _rows_of_events(table: Table, options: FileOptions) -> Ints:
    events = _event_column(table, options)
    if events is None:
        raise InputError(
            f"{table.origin} has no column that is known to hold the event. "
            f"To name it, {setting('event_column')}."
        )
    chosen = np.zeros(table.rows, bool)
    for event in options.event or ():
        spellings = ((value, events.codes.get(value, value)) for value in events.values)
        held = np.array([label_key(event) in map(label_key, pair) for pair in spellings])
        if not held.any() and not options.cell_by_cell:
            raise InputError(
                f"{table.origin}: no row is of the event {event!r}. Correct `event` under [file].",
                private=f"The events are {quoted(events.values, 30)}.",
            )
        chosen |= held[events.index]
    return np.flatnonzero(chosen)


def _event_column(table: Table, options: FileOptions) -> Column | None:
    return _named(table, "event_column", options.event_column) or _first_of(table, _EVENT_NAMES)


def _times(table: Table, options: FileOptions) -> Floats:
    """What orders a patient's rows: the chosen column, or else their place in the file."""
    column = _named(table, "order_by", options.order_by)
    if column is None:
        return np.arange(table.rows, dtype=float)
    cells = as_read(column, table)
    if options.cell_by_cell:
        alone = [_time_alone(label or "") for label in cells.labels()]
        return np.asarray(np.array(alone, float)[column.index])
    times, words = cells.as_numbers.copy(), sorted(word for word, _ in cells.words())
    if words and not (np.isnan(times).all() and all(map(_ISO_DATE.fullmatch, words))):
        raise InputError(
            f"{table.origin}: `order_by` under [file] needs a column of numbers, or of dates such "
            f"as 2024-03-31, and {column.name!r} holds something else. Export it so, or sort the "
            "file by time and leave `order_by` out."
        )
    if words:
        rank = {word: place for place, word in enumerate(words)}
        times = np.array([rank.get(label or "", np.nan) for label in cells.labels()])
    return np.asarray(times[column.index])


def _time_alone(label: str) -> float | None:
    """A number, or a date's digits down to the second. Anything else is a missing time."""
    if _ISO_DATE.fullmatch(label):
        return float(re.sub(r"\D", "", label)[:14].ljust(14, "0"))
    return as_number(label)


def _chosen(table: Table, rows: Ints, patients: Ints, rule: str, options: FileOptions) -> Table:
    """One row for each patient, in the order of the file."""
    # Rows in the order of preference. One whose time is missing sorts last under either sign.
    sign = -1 if rule == "last" else 1
    order = np.lexsort((sign * rows, sign * _times(table, options)[rows]))
    rows, patients = rows[order], patients[order]
    if rule != "merged":
        # Each repeating instrument, and each chosen event, gives one row to the patient's record.
        apart = _first_of(table, redcap.INSTRUMENT), options.event and _event_column(table, options)
        groups = np.stack([patients, *(column.index[rows] for column in apart if column)])
        firsts = np.sort(np.unique(groups, axis=1, return_index=True)[1])
        rows, patients = rows[firsts], patients[firsts]
    _, firsts, patients = np.unique(patients, return_index=True, return_inverse=True)
    in_file_order = np.argsort(rows[firsts])

    def merged(column: Column) -> Column:
        """Each patient's first value that is not missing. A box that was ever ticked stays so."""
        preference = as_read(column, table).present.astype(int)
        if redcap.is_checkbox(column):
            spellings = (column.codes.get(text, text) for text in column.texts)
            preference += column.rows_where(
                [name_key(text) in redcap.CHECKED for text in spellings]
            )
        best = np.argsort(-preference[rows], kind="stable")
        return column.take(
            rows[best[np.unique(patients[best], return_index=True)[1]]][in_file_order]
        )

    lines = table.lines[rows[firsts][in_file_order]]
    return replace(table, columns=tuple(map(merged, table.columns)), lines=lines)
