"""Derive "the event happened by a horizon" from a follow-up time and an event indicator.

Leaving the censored patients blank overstates the risk, because an early event is seen in patients
whose survival to the horizon would not have been. So an event is kept with the probability that
its patient would have been followed to the horizon. Every outcome then has the same chance of being
known, and the share of events among the known ones is the Kaplan-Meier estimate. Nothing is
imputed, so the tests of a search stay valid.
"""

from dataclasses import replace

import numpy as np

from fedcd.data.cells import Cells, select_all
from fedcd.data.reading.table import Column, Table
from fedcd.study.arrays import Flags, Floats, Ints
from fedcd.study.errors import InputError
from fedcd.study.levels import event_level, marks_censoring
from fedcd.study.notices import note
from fedcd.study.study_file import Study, VariableSpec
from fedcd.study.text import label_key, name_key, number_text

_LEVELS = np.array(["", "no", "yes"])
_LEAST_CORRELATION = 0.4
"""Of ranks, between the time of censoring and a column that is taken for the time of entry."""
_ROWS_A_COHORT, _MOST_COHORTS = 30, 20


def with_derived_events(table: Table, study: Study, tolerated: int = 0, site: str = "") -> Table:
    """The table with each derived variable, in place of its sources unless those are declared.

    A value that does not fit is read as missing if at most `tolerated` rows hold it.
    """
    derived = {name: spec for name, spec in study.variables.items() if spec.horizon is not None}
    if not derived:
        return table
    names = [source or "" for spec in derived.values() for source in (spec.time, spec.event)]
    sources = select_all(table, study, names, tolerated, site)
    columns, notices, used = [], list(table.notices), set()
    for name, spec in derived.items():
        time, event = (sources.get(name_key(source or "")) for source in (spec.time, spec.event))
        if time is None or event is None:
            lacking = spec.time if time is None else spec.event
            text = f"{name!r} cannot be derived, as there is no column {lacking!r}."
            notices.append(note("not-derived", text, name))
            continue
        times = time.numbers().take(time.column.index)
        times[(times < 0) & (time.counts.take(time.column.index) <= tolerated)] = np.nan
        if (times < 0).any():
            raise InputError(
                f"{table.origin}, column {time.column.name!r}: a time is negative. Correct the "
                "file, or list the code under `missing` in the study file."
            )
        happened, codes = _happened(event, name, spec, tolerated), np.zeros(table.rows, np.int64)
        cohorts = _entry_cohorts(table, times, happened == 0)
        for rows in (cohorts == cohort for cohort in np.unique(cohorts)):
            codes[rows] = _by_horizon(times[rows], happened[rows], spec.horizon or 0)
        present, index = np.unique(codes, return_inverse=True)
        columns.append(Column(name, _LEVELS[present].tolist(), index.astype(np.uint8)))
        used |= {
            source.column.name for source in (time, event) if source.name not in study.variables
        }
        text = (
            f"{name!r} is the event by {time.name} = {number_text(spec.horizon or 0)}. To correct "
            "for censoring, it is known only for the share of patients who are followed that long."
        )
        notices.append(note("derived-event", text, name))
    used = {name for name in used if name_key(name) not in map(name_key, study.exclude)}
    kept = [column for column in table.columns if column.name not in used]
    return replace(table, columns=(*kept, *columns), notices=tuple(notices))


def _happened(event: Cells, name: str, spec: VariableSpec, tolerated: int) -> Floats:
    """For each row 1 for the event, 0 for a censored time, or NaN."""
    labels = list(event.labels())
    common = {k for k, rows in zip(labels, event.counts, strict=True) if k and rows > tolerated}
    customary = event_level(sorted(common)) and not marks_censoring(event.name)
    if not (spec.event_level or customary):
        raise InputError(
            f"It is not clear which value of {event.name!r} means the event. Set `event_level` "
            f"for {name!r} in the study file."
        )

    def mark(label: str | None) -> float:
        # Without `event_level`, each label must speak for itself, as a rare one was not checked.
        level = label and (spec.event_level or event_level([label]))
        return label_key(label) == label_key(level) if label and level else np.nan

    marks = list(map(mark, labels))
    return np.array(marks, float).take(event.column.index)


def _entry_cohorts(table: Table, times: Floats, censored: Flags) -> Ints:
    """Each row's group by the column that tells when a patient entered, if there is one.

    Such a column rises as the time of censoring falls. Without these groups, only the deaths would
    be known among the patients who came too late to reach the horizon.
    """
    entry, strongest = np.zeros(table.rows), _LEAST_CORRELATION
    for column in table.columns:
        numbers = column.numbers.take(column.index)
        both = censored & ~np.isnan(times + numbers)
        if both.sum() < max(_ROWS_A_COHORT, censored.sum() / 2):
            continue
        ranks = [np.searchsorted(np.sort(row[both]), row[both]) for row in (numbers, times)]
        if (
            all(map(np.any, ranks))
            and (correlation := -np.array(np.corrcoef(ranks))[0, 1]) > strongest
        ):
            entry, strongest = numbers, correlation
    count = min(table.rows // _ROWS_A_COHORT, _MOST_COHORTS)
    cuts = np.nanquantile(entry, np.linspace(0, 1, count + 1)[1:]) if count else np.zeros(0)
    return np.searchsorted(cuts, entry)


def _by_horizon(times: Floats, happened: Floats, horizon: float) -> Ints:
    """Each row's place in `_LEVELS`."""
    known = ~np.isnan(times + happened)
    event = known & (happened == 1) & (times <= horizon)
    censored = known & (happened == 0) & (times < horizon)
    codes = np.where(known & ~event & ~censored, 1, 0)
    # An event at the time of a censoring counts as the earlier of the two.
    moments, lost = np.unique(times[censored], return_counts=True)
    later = known.sum() - np.searchsorted(np.sort(times[known]), moments, "right")
    stays_from = np.append(np.cumprod((later / (later + lost))[::-1])[::-1], 1)
    rows = np.flatnonzero(event)[np.argsort(times[event], kind="stable")]
    chances = stays_from[np.searchsorted(moments, times[rows])]
    # Systematic sampling keeps the expected number of events, to within a half.
    codes[rows] = 2 * np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0)
    return codes
