"""A site's rows as declared levels. Each patient's codes depend on that patient's cells alone."""

import logging
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fedcd.data.cells import select
from fedcd.data.durations import with_durations
from fedcd.data.eligibility import eligible_rows
from fedcd.data.patients import one_row_each
from fedcd.data.reading.table import Table
from fedcd.site.data import SiteData
from fedcd.site.policy import OPEN, Policy
from fedcd.site.sources import Source, TableSource
from fedcd.study.arrays import Bytes2
from fedcd.study.declared import DRAFT, declared_schema
from fedcd.study.errors import InputError
from fedcd.study.file_options import FileOptions
from fedcd.study.schema import MISSING
from fedcd.study.study_file import Study
from fedcd.study.text import listing, name_key

_LOG = logging.getLogger("fedcd.site")
_UNUSABLE = (
    "It cannot read its file under this study, or the file has columns that the study neither "
    "declares nor excludes (`only_declared = true` leaves those out). Its own log says which."
)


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
    options = study.file_options(site)
    try:
        table = source.read(options)
    except InputError:
        if options.decimal:
            raise
        # One cell such as 1,234 makes the reader ask for the decimal mark, and no cell may decide
        # whether a site answers. So a cell whose level depends on the mark is missing.
        tables = (source.read(options.model_copy(update={"decimal": mark})) for mark in ".,")
        (point, by_point), (comma, by_comma) = (
            _encoded(site, each, policy, study) for each in tables
        )
        either = np.minimum(point, comma)
        either[(point != comma) & (np.maximum(point, comma) != MISSING)] = MISSING
        return either.compress(by_point & by_comma, axis=1)
    codes, eligible = _encoded(site, table, policy, study)
    return codes.compress(eligible, axis=1)


def _encoded(
    site: str, table: Table, policy: Policy, study: Study
) -> tuple[Bytes2, NDArray[np.bool_]]:
    """The codes of every patient, and which patients are eligible."""
    schema, table = declared_schema(study), _one_row_a_patient(table)
    withheld = set()
    if policy is not OPEN and "private" not in policy.release:
        # Screening looks at all rows, so only a site that has not asked for privacy keeps it.
        lenient = policy.model_copy(update={"min_rows": 1})
        withheld = set(SiteData(site, TableSource(table), lenient, study, {}).withheld)
    table = replace(table, columns=tuple(c for c in table.columns if policy.allows(c.name)))
    table = with_durations(table, study, table.rows, site)
    table = replace(table, columns=tuple(c for c in table.columns if c.name not in withheld))
    found, _ = select(table, study, table.rows, site)

    declared = {name_key(variable.name) for variable in schema}
    if others := [c.name for k, c in found.items() if k not in declared and not c.column.holds]:
        raise InputError(
            f"{table.origin}: the study does not declare {listing(map(repr, others))}. Give their "
            f"levels or cut points, list them under `exclude`, or set `only_declared`. {DRAFT}"
        )
    codes = np.full((len(schema), table.rows), MISSING, np.uint8)
    for place, variable in enumerate(schema):
        if cells := found.get(name_key(variable.name)):
            codes[place] = cells.encode(variable)
    return codes, np.isin(np.arange(table.rows), eligible_rows(table, study, table.rows, site)[0])


def _one_row_a_patient(table: Table) -> Table:
    """The guarantee is for a patient, so one who still has several rows counts by the first."""
    named = next((column.name for column in table.columns if column.holds == "identifiers"), None)
    return one_row_each(table, FileOptions(one_row="first", patient_id=named)) if named else table
