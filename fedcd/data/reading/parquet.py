"""Read a Parquet file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fedcd.data.reading.assembly import check_width, typed_table
from fedcd.data.reading.cells import cell_text
from fedcd.data.reading.columns import from_durations, from_numbers, from_texts, make_column
from fedcd.data.reading.formats import check_unpacked
from fedcd.data.reading.libraries import reading
from fedcd.data.reading.table import Column, Table
from fedcd.study.file_options import FileOptions

_BYTES_A_CELL = 4


def read_parquet(path: Path, options: FileOptions, origin: str) -> Table:
    from pyarrow import parquet

    with path.open("rb") as file, reading(origin, "Parquet"):
        source = parquet.ParquetFile(file, pre_buffer=False)
        check_width(len(source.schema_arrow), origin)
        check_unpacked(_unpacked_bytes(source.metadata), origin)
        # A long text that many rows share then takes its room only once.
        texts = [column.path for column in source.schema if column.physical_type == "BYTE_ARRAY"]
        source = parquet.ParquetFile(file, pre_buffer=False, read_dictionary=texts)
        table = source.read(use_threads=False)
        columns = [
            replace(_column(field.name, cells), dated=_is_dated(field))
            for field, cells in zip(table.schema, table.columns, strict=True)
        ]
    return typed_table(columns, options, origin)


def _unpacked_bytes(metadata: Any) -> int:
    """A run of equal cells takes almost no room in the file, so the cells are counted too."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(place) for group in groups for place in range(group.num_columns)]
    return sum(max(c.total_uncompressed_size, _BYTES_A_CELL * c.num_values) for c in chunks)


def _column(name: str, cells: Any) -> Column:
    import pyarrow

    if pyarrow.types.is_duration(cells.type):
        return from_durations(name, cells.to_numpy())
    if pyarrow.types.is_floating(cells.type):
        return from_numbers(name, cells.to_numpy())
    try:
        coded = cells.dictionary_encode().unify_dictionaries().combine_chunks()
    except pyarrow.ArrowNotImplementedError:
        return from_texts(name, map(cell_text, cells.to_pylist()))
    texts = list(map(cell_text, coded.dictionary.to_pylist()))
    index = coded.indices.cast(pyarrow.int64()).fill_null(len(texts))
    return make_column(name, [*texts, ""], np.asarray(index))


def _is_dated(field: Any) -> bool:
    import pyarrow

    kind = field.type.value_type if pyarrow.types.is_dictionary(field.type) else field.type
    extension = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
    is_period = getattr(kind, "extension_name", extension) == "pandas.period"
    return is_period or (pyarrow.types.is_temporal(kind) and not pyarrow.types.is_duration(kind))
