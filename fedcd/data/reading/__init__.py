"""Turn a site's file or DataFrame into a `Table`, whatever its format.

Messages and notices from here may leave the site. They name files, lines and columns, and never
a cell, a title, a folder or what a library said. Heavy libraries load only for their own format.
"""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from fedcd.data.reading import redcap
from fedcd.data.reading.delimited import read_delimited
from fedcd.data.reading.formats import detect_format
from fedcd.data.reading.frames import read_frame
from fedcd.data.reading.parquet import read_parquet
from fedcd.data.reading.sheets import read_workbook
from fedcd.data.reading.statistical import read_statistical
from fedcd.data.reading.table import Table
from fedcd.study.errors import InputError
from fedcd.study.file_options import FileOptions
from fedcd.study.paths import user_path
from fedcd.study.text import readable

if TYPE_CHECKING:
    import pandas

__all__ = ["read_table"]

_DEFAULTS = FileOptions()


def read_table(
    source: "str | os.PathLike[str] | pandas.DataFrame",
    options: FileOptions = _DEFAULTS,
    origin: str | None = None,
) -> Table:
    """Read a file or DataFrame, or raise an `InputError` that says what to change."""
    if not isinstance(source, str | os.PathLike):
        return redcap.understood(read_frame(source, options, origin or "DataFrame"))
    path = user_path(source)
    origin = origin or readable(path.name) or "The data file"
    try:
        return redcap.understood(_read_file(path, options, origin))
    except FileNotFoundError:
        raise InputError(f"{origin}: there is no such file.", private=str(path)) from None
    except OSError as error:
        raise InputError(
            f"{origin} cannot be opened. Check its permissions, and close it in other programs.",
            private=str(error),
        ) from None


def _read_file(path: Path, options: FileOptions, origin: str) -> Table:
    kind = detect_format(path, origin)
    if kind == "text":
        return read_delimited(path, options, origin)
    if kind == "workbook":
        return read_workbook(path, options, origin)
    if kind == "parquet":
        return read_parquet(path, options, origin)
    return read_statistical(path, kind, options, origin)
