"""Tell a file's format from its first bytes, since extensions often lie."""

import io
import zipfile
from importlib import import_module
from pathlib import Path
from typing import Literal

from fedcd.data.reading.libraries import reading
from fedcd.study.errors import InputError
from fedcd.study.limits import MAX_UNPACKED_BYTES

Format = Literal["text", "workbook", "parquet", "sav", "por", "dta", "sas7bdat", "xport"]

_SIGNATURES: dict[bytes, Format] = {
    b"\xd0\xcf\x11\xe0": "workbook",
    b"PAR1\x15": "parquet",
    b"$FL2": "sav",
    b"$FL3": "sav",
    b"<stata_dta>": "dta",
    bytes(12) + b"\xc2\xea\x81\x60": "sas7bdat",
    b"HEADER RECORD*******LIB": "xport",
}
_EXTENSIONS: dict[str, Format] = {
    ".parquet": "parquet",
    ".sav": "sav",
    ".zsav": "sav",
    ".por": "por",
    ".dta": "dta",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
}
_PICKLES = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_R_FILES = (b"RDX2\n", b"RDX3\n", b"X\n\x00\x00")
_ZIP = b"PK\x03\x04"
_PACKERS = {b"\x1f\x8b": "gzip", b"BZh91AY": "bz2", b"\xfd7zXZ": "lzma"}
"""The module that opens each kind of compressed file."""
_OTHER_ARCHIVES = (_ZIP, b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf")
_UNPACKING_BLOCK = 1 << 24
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_EXPORT = "Export the table as CSV or Parquet."


def detect_format(path: Path, origin: str) -> Format:
    """The format of a file that fedcd can read."""
    if path.is_dir():
        raise InputError(f"{origin} is a folder. Name the data file in it.", private=str(path))
    if path.exists() and not path.is_file():
        raise InputError(f"{origin} is not a regular file. Save the data to a file first.")
    with path.open("rb") as file:
        start = file.read(64)
    suffix = path.suffix.lower()
    if not start:
        raise InputError(f"{origin} is empty.")
    for signature, kind in _SIGNATURES.items():
        if start.startswith(signature):
            return kind
    if start.startswith(_PICKLES) or suffix in {".pkl", ".pickle"}:
        raise InputError(f"{origin} is a Python pickle, which is unsafe to open. {_EXPORT}")
    if start.startswith(_R_FILES) or suffix in {".rds", ".rda", ".rdata"}:
        raise InputError(f"{origin} is an R data file, which fedcd does not read. {_EXPORT}")
    if suffix == ".sas7bcat":
        raise InputError(f"{origin} is a SAS format catalog. Name the .sas7bdat file beside it.")
    if start.startswith(_ZIP) and _may_be_workbook(path, origin):
        return "workbook"
    if start.startswith(_OTHER_ARCHIVES):
        raise InputError(f"{origin} is an archive. Unpack it first.")
    return _EXTENSIONS.get(suffix, "text")


def unpacked(path: Path, origin: str) -> bytes:
    """The bytes of a text file, which gzip, bzip2 or xz may have compressed."""
    raw = path.read_bytes()
    packer = next((name for start, name in _PACKERS.items() if raw.startswith(start)), None)
    if packer is None:
        return raw
    content = io.BytesIO()
    with reading(origin, "a compressed file"), import_module(packer).open(io.BytesIO(raw)) as file:
        while content.write(file.read(_UNPACKING_BLOCK)):
            check_unpacked(content.tell(), origin)
    if content.getvalue().startswith((_ZIP, *_SIGNATURES)):
        raise InputError(f"{origin} is compressed, and is not text. Unpack it first.")
    return content.getvalue()


def check_unpacked(size: int, origin: str) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{origin} unpacks to more than {MAX_UNPACKED_BYTES / 1e9:g} GB, which is the limit. "
            "Export only the columns that the study needs, or give the table as plain CSV."
        )


def _may_be_workbook(path: Path, origin: str) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            parts = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return path.suffix.lower() != ".zip"
    check_unpacked(sum(part.file_size for part in parts), origin)
    return any(part.filename in _WORKBOOK_PARTS for part in parts)
