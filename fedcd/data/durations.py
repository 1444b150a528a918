"""Derive the days between two dates, so that the dates themselves can stay at the site."""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime

import numpy as np

from fedcd.data.cells import Cells, select_all
from fedcd.data.reading.columns import from_numbers
from fedcd.data.reading.table import Table
from fedcd.study.arrays import Floats
from fedcd.study.errors import InputError
from fedcd.study.study_file import Study
from fedcd.study.text import name_key

_SECONDS_A_DAY = 86_400


def with_durations(table: Table, study: Study, tolerated: int = 0, site: str = "") -> Table:
    """The table with each `days_between` variable in place of its dates.

    A site that lacks the dates may have a column of the variable's own name instead.
    """
    columns, used = [], set()
    for name, spec in study.variables.items():
        if spec.days_between is None:
            continue
        dates = select_all(table, study, spec.days_between, tolerated, site)
        start, end = (dates.get(name_key(source)) for source in spec.days_between)
        if start and end:
            form = study.site_coding(site, name).date_format or spec.date_format
            days = (_seconds(end, form, name) - _seconds(start, form, name)) / _SECONDS_A_DAY
            columns.append(from_numbers(name, days))
            used |= {name_key(name), name_key(start.column.name), name_key(end.column.name)}
        elif not select_all(table, study, [name], tolerated, site):
            raise InputError(
                f"{table.origin} has no column {spec.days_between[bool(start)]!r} that may be "
                f"used, and `days_between` needs it for {name!r}. Correct the name in the study "
                "file, or export the column."
            )
    used -= set(map(name_key, study.exclude))
    kept = (column for column in table.columns if name_key(column.name) not in used)
    return replace(table, columns=(*kept, *columns))


def _seconds(dates: Cells, form: str | None, variable: str) -> Floats:
    """Each row's moment. No other row has a say in how a date is read."""
    labels = list(dates.labels())
    seconds = np.array([_moment(label, form) if label else np.nan for label in labels])
    dates.refuse(
        [place for place, label in enumerate(labels) if label and np.isnan(seconds[place])],
        f"is not a date like {datetime(2024, 3, 31):{form or '%Y-%m-%d'}}",
        f'say how dates are written, such as `date_format = "%d/%m/%Y"`, for {variable!r} in the '
        "study file",
    )
    return np.asarray(seconds.take(dates.column.index))


def _moment(text: str, form: str | None) -> float:
    for spelling in (form, None):
        with suppress(ValueError):
            moment = datetime.strptime(text, spelling) if spelling else datetime.fromisoformat(text)
            return (moment - datetime(1970, 1, 1, tzinfo=moment.tzinfo)).total_seconds()
    return np.nan
