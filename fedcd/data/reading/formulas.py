"""Refuse an xlsx sheet whose formulas were never calculated, as when a program wrote it.

The reader gives such a cell as empty, or as the 0 that some programs store in its place.
"""

import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

from fedcd.study.errors import InputError
from fedcd.study.text import listing

_FORMULA = re.compile(
    rb"<c (?P<attributes>[^>]*+)><f(?:[^>]*/>|[^>]*+>[^<]*+</f>)(?:<v>(?P<value>[^<]*+))?"
)
_PLACE = re.compile(rb'r="([A-Z]+)\d+"')


def check_formulas(path: Path, sheet: str, origin: str) -> None:
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return
        workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        entry = next(e for e in workbook.iterfind(".//{*}sheet") if e.get("name") == sheet)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        target = next(e.get("Target", "") for e in links if e.get("Id") == link)
        content = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    formulas = _FORMULA.findall(content)
    to_calculate = workbook.find("{*}calcPr[@fullCalcOnLoad]") is not None
    placeholders = to_calculate and all(value == b"0" for _, value in formulas)
    # A formula that gives text may rightly give none.
    lacking = [cell for cell, value in formulas if placeholders or not (value or b'"str"' in cell)]
    if lacking:
        columns = dict.fromkeys(letters.decode() for letters in _PLACE.findall(b" ".join(lacking)))
        raise InputError(
            f"{origin}: the formulas in column {listing(columns)} have no stored value. Open the "
            "workbook in a spreadsheet program, have it calculate them, and save it."
        )
