"""Draft a study file from one site's table."""

from collections.abc import Callable, Iterator

import numpy as np
import tomli_w

from fedcd.data.cells import Cells
from fedcd.data.faults import is_flag
from fedcd.data.remarks import likely_sentinels
from fedcd.site.data import SiteData
from fedcd.site.review import found_levels, is_measurement
from fedcd.study.limits import MAX_LEVELS
from fedcd.study.missing_codes import blank_as_no
from fedcd.study.study_file import STUDY_FORMAT
from fedcd.study.text import as_number, listing, number_text, toml_array, toml_key, toml_string
from fedcd.study.time_order import tier_lines

_FOR_ANY_VARIABLE = """# Any variable below may also have these keys:
# label = "Age (years)"  # what the pictures call it
# randomised = true      # it was assigned at random, so nothing causes it
# range = [0, 120]       # any other number is missing
"""
_TIME_ORDER = """[knowledge]
# Directions need an order in time: no edge runs from a later tier to an earlier one. Remove the
# first # from the next lines, and sort the variables. One that you are unsure of needs no tier."""
_EDGES = """# Edges are written ["from", "to"].
# forbidden = [["age", "sex"]]
# required = [["stage", "survival"]]
"""


def draft(data: SiteData, measurement: Callable[[Cells], Iterator[str]] | None = None) -> str:
    """`measurement` gives the lines that declare one, in place of the usual ones."""
    return "\n".join(_lines(data, measurement or _measurement))


def _lines(data: SiteData, measurement: Callable[[Cells], Iterator[str]]) -> Iterator[str]:
    variables = data.selection[0]
    withheld = {
        c.name: kind for key, c in variables.items() if (kind := data.profiles[key].withheld)
    }
    yield f"# A draft from {toml_string(data.table.origin)}. It names that file's levels, rare ones"
    yield "# too, so read it before you share it."
    yield f"format_version = {STUDY_FORMAT}\n"
    yield "# Blank, NA, N/A, NaN, ? and . mean missing. Add other codes here for every column, or"
    yield "# under one variable for that alone."
    yield "missing = []\n"
    yield "# Columns to leave out. All others are used, even those that are not declared below."
    yield "exclude = ["
    yield from (
        f"    {toml_string(name)},  # seems to hold {kind}" for name, kind in withheld.items()
    )
    yield "]\n"
    if options := data.study.file_options(data.name).model_dump(exclude_none=True):
        yield tomli_w.dumps({"file": options})
    yield _FOR_ANY_VARIABLE
    for cells in variables.values():
        if cells.name not in withheld:
            holes = 1 - cells.observed / data.table.rows
            yield f"[variables.{toml_key(cells.name)}]  # {holes:.0%} missing"
            yield from measurement(cells) if is_measurement(data, cells) else _category(cells)
            yield ""
    yield _TIME_ORDER
    names = [cells.name for cells in variables.values() if cells.name not in withheld]
    yield from (f"# {line}" for line in tier_lines(names, data.study))
    yield _EDGES


def _measurement(cells: Cells) -> Iterator[str]:
    numbers = cells.as_numbers[cells.column.index]
    cuts = {float(f"{cut:.3g}") for cut in np.nanquantile(numbers, (1 / 3, 2 / 3))}
    example = listing(map(number_text, sorted(cuts)))
    yield f"bins = 3  # shared quantiles, or cut points such as [{example}]"
    words = sorted(label for label in cells.frequencies if as_number(label) is None)
    if suspects := list(dict.fromkeys([*likely_sentinels(cells), *words[:20]])):
        yield f"# missing = {toml_array(suspects)}  # if these mean missing"


def _category(cells: Cells) -> Iterator[str]:
    order = found_levels(cells)
    if not 0 < len(order) <= MAX_LEVELS:
        yield f"# {len(order)} levels here. Group them with recode, or exclude the column."
        return
    if is_flag(cells):
        yield f"# {blank_as_no(order[0])}  # if a blank means no"
        yield f"# levels = {toml_array(order)}  # if a blank means missing"
        return
    yield f"levels = {toml_array(order)}  # add those of the other sites"
    if suspects := likely_sentinels(cells):
        advice = "if these mean missing, move them out of levels"
        yield f"# missing = {toml_array(suspects)}  # {advice}"
