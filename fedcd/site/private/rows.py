"""A site's rows as declared levels. Each patient's codes depend on that patient's cells alone."""

import logging
from dataclasses import replace

import numpy as np

from fedcd.data.cells import Cells, select
from fedcd.data.durations import with_durations
from fedcd.data.eligibility import eligible_rows
from fedcd.data.reading.table import Column
from fedcd.site.data import SiteData
from fedcd.site.policy import OPEN, Policy
from fedcd.site.sources import Source, TableSource
from fedcd.study.arrays import Bytes2
from fedcd.study.declared import DRAFT, declared_schema
from fedcd.study.errors import InputError
from fedcd.study.file_options import FileOptions
from fedcd.study.schema import MISSING
from fedcd.study.study_file import Study
from fedcd.study.text import name_key, quoted, tidy

_LOG = logging.getLogger("fedcd.site")
_UNUSABLE = (
    "It cannot read its file under this study, or the file has columns that the study neither "
    "declares nor excludes (`only_declared = true` leaves those out). Its own log says which."
)


class _CellByCell(FileOptions):
    cell_by_cell = True


def private_codes(site: str, source: Source, policy: Policy, study: Study) -> Bytes2:
    """A row of codes for each declared variable. A value that fits no level is missing."""
    try:
        return _codes(site, source, policy, study)
    except InputError as error:
        if policy is OPEN:
            raise
        # The text can hold a row's number, a count, or a patient's values taken for names.
        _LOG.error("Site %s cannot use its file: %s", site, error)
        raise InputError(_UNUSABLE) from None


def _codes(site: str, source: Source, policy: Policy, study: Study) -> Bytes2:
    table = source.read(_CellByCell(**study.file_options(site).model_dump()))
    schema = declared_schema(study)
    withheld = set()
    if policy is not OPEN and "private" not in policy.release:
        # Screening looks at all rows, so only a site that has not asked for privacy keeps it.
        lenient = policy.model_copy(update={"min_rows": 1})
        withheld = set(SiteData(site, TableSource(table), lenient, study, {}).withheld)
    table = replace(table, columns=tuple(c for c in table.columns if policy.allows(c.name)))
    table = with_durations(table, study, table.rows, site)
    table = replace(table, columns=tuple(c for c in table.columns if c.name not in withheld))
    selected, _ = select(table, study, table.rows, site)

    declared = {name_key(variable.name) for variable in schema}
    if others := [c.name for k, c in selected.items() if k not in declared and not c.column.holds]:
        raise InputError(
            f"{table.origin}: the study does not declare {quoted(others)}. Give their "
            f"levels or cut points, list them under `exclude`, or set `only_declared`. {DRAFT}"
        )
    codes = np.full((len(schema), table.rows), MISSING, np.uint8)
    for place, variable in enumerate(schema):
        if cells := selected.get(name_key(variable.name)):
            if variable.cuts is not None and cells.column.codes:
                cells = Cells(cells.name, _unlabelled(cells), table, study, table.rows, site)
            codes[place] = cells.encode(variable)
    return codes.take(eligible_rows(table, study, table.rows, site)[0], axis=1)


def _unlabelled(cells: Cells) -> Column:
    """A measurement with the number in place of each value label that the study does not use."""
    column = cells.column
    numbers = tuple(
        column.codes.get(value, value) if meaning == tidy(value) else value
        for value, meaning in zip(column.values, cells.labels(), strict=True)
    )
    return replace(column, values=numbers)
