"""Read a pandas DataFrame."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fedcd.data.reading.assembly import check_width, typed_table
from fedcd.data.reading.cells import TIME_TYPES, cell_text
from fedcd.data.reading.columns import from_durations, from_numbers, from_texts, make_column
from fedcd.data.reading.table import Column, Table
from fedcd.study.errors import InputError
from fedcd.study.file_options import FileOptions

if TYPE_CHECKING:
    import pandas


def read_frame(frame: "pandas.DataFrame", options: FileOptions, origin: str) -> Table:
    import pandas

    if not isinstance(frame, pandas.DataFrame):
        raise InputError(
            f"{origin}: expected a path or a pandas DataFrame, not {type(frame).__name__}."
        )
    check_width(frame.shape[1], origin)
    names = [_name(label) for label in frame.columns]
    columns = [_column(name, frame.iloc[:, position]) for position, name in enumerate(names)]
    table = typed_table(columns, options, origin)
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        advice = "left out the index. Call reset_index() to make it a column."
        return table.with_notice("index-left-out", advice)
    return table


def _name(label: object) -> str:
    parts = label if isinstance(label, tuple) else (label,)
    return " ".join(filter(None, map(cell_text, parts)))


def _column(name: str, series: Any) -> Column:
    import pandas

    if series.dtype == object and pandas.api.types.infer_dtype(series) != "string":
        return _cell_by_cell(name, series)
    stored = series.dtype
    if isinstance(stored, pandas.CategoricalDtype):
        stored = stored.categories.dtype
    if stored.kind == "m":
        return from_durations(name, series.astype("timedelta64[us]").to_numpy())
    if stored.kind == "f":
        precision = getattr(stored, "numpy_dtype", getattr(stored, "subtype", stored))
        return from_numbers(name, series.to_numpy(dtype=precision, na_value=np.nan))
    try:
        index, distinct = series.factorize()
    except (TypeError, ValueError, NotImplementedError):
        return _cell_by_cell(name, series)
    values = distinct.tolist()
    dated = stored.kind == "M" or any(isinstance(v, (*TIME_TYPES, pandas.Period)) for v in values)
    # A missing cell has the index -1, which picks the last text.
    return replace(make_column(name, [*map(cell_text, values), ""], index), dated=dated)


def _cell_by_cell(name: str, series: Any) -> Column:
    """Mixed objects cannot be told apart by hashing: True equals 1, and a list has no hash."""
    values = np.where(series.isna(), None, series.to_numpy(dtype=object))
    dated = any(issubclass(kind, TIME_TYPES) for kind in set(map(type, values)))
    return replace(from_texts(name, map(cell_text, values)), dated=dated)
