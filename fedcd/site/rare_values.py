"""Keep what a site says of its columns from turning on a value that few rows hold.

A study can name any value under `missing` or `recode`. If that changed a count, a label or a
refusal, a coordinator could ask whether one patient's value is there.
"""

from dataclasses import replace

import numpy as np

from fedcd.data.cells import Cells, as_read
from fedcd.data.reading.table import Column, Table
from fedcd.data.screening import profile
from fedcd.study.profile import ColumnProfile


def raw_profile(column: Column, table: Table) -> ColumnProfile:
    """A column as it stands in the file, whatever a study says of it."""
    return profile(as_read(column, table))


def without_rare_values(column: Column, least_rows: int) -> Column:
    """The column, with an empty cell in place of each value that fewer rows hold."""
    rows = np.bincount(column.index, minlength=len(column.values))
    common = np.flatnonzero(rows >= least_rows)
    if len(common) == len(rows):
        return column
    places = np.full(len(rows), len(common), np.uint32)
    places[common] = np.arange(len(common))
    values = (*(column.values[place] for place in common.tolist()), "")
    return replace(column, values=values, index=places[column.index])


def steady_profile(whole: ColumnProfile, common: Cells, table: Table) -> ColumnProfile:
    """The counts of a column in which the study applies to the common values alone.

    Args:
        whole: The `raw_profile` of the column.
        common: The column `without_rare_values`, under the study.
    """
    before, after = raw_profile(common.column, table), profile(common)
    return ColumnProfile(
        name=common.name,
        observed=whole.observed - before.observed + after.observed,
        numbers=whole.numbers - before.numbers + after.numbers,
        words=whole.words - before.words + after.words,
    )
