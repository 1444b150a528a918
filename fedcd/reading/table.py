"""A site's rows as they were read, before a study gives them meaning."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedcd.core.native import Floats
from fedcd.core.text import as_number


@dataclass(frozen=True)
class Column:
    """One column, stored as its distinct cells and each row's position among them."""

    name: str
    values: Sequence[str]
    """Cells as text. An empty cell is "", and numbers have a decimal point and no grouping."""
    index: NDArray[np.unsignedinteger[Any]]
    codes: Mapping[str, str] = field(default_factory=dict)
    """For a value that is an SPSS, Stata or SAS value label, the code that it stands for."""
    dated: bool = False
    """Whether the file types the column as dates or times."""

    @cached_property
    def numbers(self) -> Floats:
        """The number that each value spells, or NaN."""
        return np.array(list(map(as_number, self.values)), float)


@dataclass(frozen=True)
class Table:
    """The columns of one file or DataFrame. Every value of a column occurs in some row."""

    origin: str
    """What messages call the table: a file's name without its folder."""
    columns: tuple[Column, ...]
    lines: NDArray[np.int64]
    """Each row's number as its owner sees it: the line, sheet row or position, from 1."""
    notices: tuple[str, ...] = ()
    """What the reader skipped or assumed. These leave the site, so they hold no cell value."""

    @property
    def rows(self) -> int:
        return len(self.lines)
