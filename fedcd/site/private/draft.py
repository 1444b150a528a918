"""Draft a study for fed-dp, which must declare every cut point."""

import math
from collections.abc import Iterator

import numpy as np

from fedcd.data.cells import Cells
from fedcd.data.remarks import likely_sentinels
from fedcd.site.data import SiteData
from fedcd.site.draft import draft
from fedcd.study.text import as_number, number_text, toml_array

_HEAD = """\
# For fed-dp. Every variable needs all its levels or cut points here, as the sites cannot be
# asked for them. Any other value counts as missing. The guarantee does not cover this file: what
# follows was read from real rows, so confirm it from a code book, and drop what is not in that.
only_declared = true  # Columns that are not declared below are left out after all.

"""
_QUARTILES = (0.25, 0.5, 0.75)
_STEPS_IN_SPREAD = 3
"""Cut points are multiples of a power of ten, of which the middle half spans at least this many."""


def private_draft(data: SiteData) -> str:
    return _HEAD + draft(data, _cut_points)


def _cut_points(cells: Cells) -> Iterator[str]:
    suspects = list(likely_sentinels(cells))
    numbers = cells.row_numbers
    numbers = numbers[~np.isin(numbers, np.array(list(map(as_number, suspects)), float))]
    if not len(numbers):
        yield "# bins = [10, 20, 30]  # no numbers here, so give cut points of your own"
        return
    quartiles = np.quantile(numbers, _QUARTILES)
    spread = quartiles[-1] - quartiles[0] or numbers.std() or 1
    cuts = np.unique(quartiles.round(-math.floor(math.log10(spread / _STEPS_IN_SPREAD))))
    yield f"bins = [{', '.join(map(number_text, cuts))}]  # round numbers near the quartiles here"
    if suspects:
        yield f"# missing = {toml_array(suspects)}  # if these mean missing"
