"""Read a Parquet file a batch of rows at a time."""

from pathlib import Path
from typing import Any

import numpy as np

from fedcd.core.file_options import FileOptions
from fedcd.reading.assembly import check_names, typed_table
from fedcd.reading.cells import cell_text
from fedcd.reading.columns import ColumnBuilder
from fedcd.reading.libraries import reading, require
from fedcd.reading.table import Table

_BATCH_CELLS = 1_000_000
_BATCH_ROWS = 1_000


def read_parquet(path: Path, options: FileOptions, origin: str) -> Table:
    parquet = require("pyarrow.parquet", origin)
    with path.open("rb") as file, reading(origin, "Parquet"):
        source = parquet.ParquetFile(file, pre_buffer=False)
        fields = list(source.schema_arrow)
        check_names([field.name for field in fields], origin)
        builders = [ColumnBuilder() for _ in fields]
        size = max(_BATCH_ROWS, _BATCH_CELLS // max(len(fields), 1))
        for batch in source.iter_batches(batch_size=size, use_threads=False):
            for builder, cells in zip(builders, batch.columns, strict=True):
                _add(builder, cells)
    columns = [
        builder.build(field.name, dated=_is_dated(field))
        for builder, field in zip(builders, fields, strict=True)
    ]
    return typed_table(columns, options, origin)


def _add(builder: ColumnBuilder, cells: Any) -> None:
    import pyarrow

    try:
        coded = cells.dictionary_encode()
    except pyarrow.ArrowNotImplementedError:
        builder.add(_texts(cells))
    else:
        texts = _texts(coded.dictionary)
        index = coded.indices.cast(pyarrow.int64()).fill_null(len(texts))
        builder.add([*texts, ""], np.asarray(index))


def _texts(cells: Any) -> list[str]:
    import pyarrow

    narrow = pyarrow.types.is_floating(cells.type)
    values = cells.to_numpy(zero_copy_only=False) if narrow else cells.to_pylist()
    return [cell_text(value) for value in values]


def _is_dated(field: Any) -> bool:
    import pyarrow

    kind = field.type.value_type if pyarrow.types.is_dictionary(field.type) else field.type
    extension = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
    is_period = getattr(kind, "extension_name", extension) == "pandas.period"
    return bool(pyarrow.types.is_temporal(kind)) or is_period
