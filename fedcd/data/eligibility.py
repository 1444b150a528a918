"""Apply the study's eligibility criteria to one site's rows."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fedcd.data.cells import Cells, select_all
from fedcd.data.reading.table import Table
from fedcd.study.arrays import Ints
from fedcd.study.errors import InputError
from fedcd.study.study_file import Bounds, Criterion, Study
from fedcd.study.text import label_key, name_key, suggestion, toml_key

_ROWS_TO_EXPECT_A_LEVEL = 20


def eligible_rows(
    table: Table, study: Study, tolerated: int = 0, site: str = ""
) -> tuple[Ints, list[int]]:
    """The rows that meet every criterion, and how many were lost at each step.

    Each criterion is two steps: its value is missing, and its value does not qualify.
    """
    eligible, excluded = np.ones(table.rows, bool), []
    for cells, criterion in _criteria(table, study, tolerated, site):
        for passes in (cells.present, _meets(cells, criterion)):
            excluded.append(int(np.count_nonzero(eligible & ~passes)))
            eligible &= passes
    return np.flatnonzero(eligible), excluded


def check_spellings(table: Table, study: Study, tolerated: int = 0, site: str = "") -> None:
    """Refuse to exclude a whole site that may only write the eligible levels another way."""
    for cells, criterion in _criteria(table, study, tolerated, site):
        if (
            not (isinstance(criterion, Bounds) or cells.spec.levels or cells.spec.sites_differ)
            and name_key(cells.name) != name_key(study.site_variable or "")
            and cells.observed >= _ROWS_TO_EXPECT_A_LEVEL
            and np.count_nonzero(_meets(cells, criterion)) <= tolerated
        ):
            raise InputError(
                f"{table.origin}, column {cells.column.name!r}: {'almost ' * (tolerated > 0)}no "
                "row has a level that [eligibility] lists. If the site writes them another way, "
                f"give a `recode` under [variables.{toml_key(cells.name)}] in the study file. If "
                "it has no such patients, set `sites_differ = true` there."
            )


def _criteria(
    table: Table, study: Study, tolerated: int, site: str
) -> Iterator[tuple[Cells, Criterion]]:
    variables = select_all(table, study, study.eligibility, tolerated, site)
    for name, criterion in study.eligibility.items():
        if (cells := variables.get(name_key(name))) is None:
            hint = suggestion(name, (column.name for column in table.columns))
            raise InputError(
                f"{table.origin} has no column {name!r} that may be used, and [eligibility] needs "
                f"it.{hint} If it has another name here, list that under `aliases` in the study "
                "file. Identifiers, dates and free text cannot be criteria."
            )
        yield cells, criterion


def _meets(cells: Cells, criterion: Criterion) -> NDArray[np.bool_]:
    if isinstance(criterion, Bounds):
        numbers = cells.numbers()
        meets = (numbers >= criterion.min) & (numbers <= criterion.max)
    else:
        if cells.spec.levels:
            cells.level_codes(cells.spec.levels)  # This refuses a value that is not declared.
        wanted = set(map(label_key, criterion))
        meets = np.array([label_key(label or "") in wanted for label in cells.labels()])
    return np.asarray(meets.take(cells.column.index))
