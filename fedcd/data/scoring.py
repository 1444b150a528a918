"""Encode a table for a model that is already learned. Nothing here leaves the site."""

import numpy as np

from fedcd.data.cells import select
from fedcd.data.reading.table import Table
from fedcd.study.arrays import Bytes2
from fedcd.study.errors import InputError
from fedcd.study.schema import MISSING, Schema
from fedcd.study.study_file import Study
from fedcd.study.text import listing, name_key


def encode_rows(
    table: Table, study: Study, schema: Schema, target: int, site: str
) -> tuple[Bytes2, list[int]]:
    """Every row's codes, and the variables that have no column. The target's is not read."""
    columns, _ = select(table, study, site=site)
    codes, absent = np.full((len(schema), table.rows), MISSING, np.uint8), []
    for place, variable in enumerate(schema):
        if place == target or not variable.levels:
            continue
        if cells := columns.get(name_key(variable.name)):
            codes[place] = cells.encode(variable)
        else:
            absent.append(place)
    if not any(name_key(variable.name) in columns for variable in schema):
        raise InputError(
            f"{table.origin} has no column for any of the model's variables "
            f"({listing(variable.name for variable in schema)}). Check the file and its header."
        )
    return codes, absent
