"""A site's rows as they were read, before a study gives them meaning."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal, Self, overload

import numpy as np
from numpy.typing import NDArray

from fedcd.study.arrays import Floats
from fedcd.study.notices import Notice, note
from fedcd.study.text import as_number, number_text

Positions = NDArray[np.integer[Any]]


@dataclass(frozen=True, eq=False)
class PackedValues(Sequence[str]):
    """The values of a measurement: a few texts, then numbers that are spelled only on demand."""

    texts: tuple[str, ...]
    numbers: Floats
    """In a long column, a fraction may occur here more than once."""
    decimal_mark: str | None = None
    """The mark that the numbers had, if they were read from text and had one."""

    def __len__(self) -> int:
        return len(self.texts) + len(self.numbers)

    @overload
    def __getitem__(self, place: int) -> str: ...
    @overload
    def __getitem__(self, place: slice) -> list[str]: ...
    def __getitem__(self, place: int | slice) -> str | list[str]:
        chosen, texts = range(len(self))[place], len(self.texts)
        if isinstance(chosen, range):
            return [self[each] for each in chosen]
        return self.texts[chosen] if chosen < texts else number_text(self.numbers[chosen - texts])

    def __iter__(self) -> Iterator[str]:
        return chain(self.texts, map(number_text, self.numbers))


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
    position: int = 0
    """Its number in the file, from 1."""
    holds: Literal["identifiers", "REDCap's own fields"] | None = None
    """What the file's layout shows it to be, where that is no variable."""

    @property
    def texts(self) -> Sequence[str]:
        """The first of the values, up to any packed numbers. These are few enough to loop over."""
        return self.values.texts if isinstance(self.values, PackedValues) else self.values

    @cached_property
    def numbers(self) -> Floats:
        """The number that each value spells, or NaN."""
        spelled = np.array(list(map(as_number, self.texts)), float)
        packed = self.values.numbers if isinstance(self.values, PackedValues) else ()
        return np.concatenate((spelled, packed))

    def rows_where(self, of_texts: Sequence[bool]) -> NDArray[np.bool_]:
        """Which rows hold one of the `texts` that are marked true."""
        return np.array([*of_texts, False]).take(self.index, mode="clip")

    def take(self, rows: Positions) -> Self:
        """These rows alone, without the values that none of them holds."""
        used, index = np.unique(self.index[rows], return_inverse=True)
        spelled = int(np.searchsorted(used, len(self.texts)))
        texts = tuple(self.texts[place] for place in used[:spelled].tolist())
        values: Sequence[str] = texts
        if isinstance(self.values, PackedValues):
            numbers = self.values.numbers[used[spelled:].astype(int) - len(self.texts)]
            values = replace(self.values, texts=texts, numbers=numbers)
        return replace(self, values=values, index=index.astype(self.index.dtype))


@dataclass(frozen=True)
class Table:
    """The columns of one file or DataFrame. Every value of a column occurs in some row."""

    origin: str
    """What messages call the table: a file's name without its folder."""
    columns: tuple[Column, ...]
    lines: NDArray[np.int64]
    """Each row's number as its owner sees it: the line, sheet row or position, from 1."""
    notices: tuple[Notice, ...] = ()
    """What the reader skipped or assumed. These leave the site, so they hold no cell value."""
    header: str = ""
    """Where the names were found, such as `line 3`. It is empty if there was nothing to find."""
    rows_not_chosen: int = 0
    """How many rows were left out, or merged into others, to keep one row a patient."""

    @property
    def rows(self) -> int:
        return len(self.lines)

    def take(self, rows: Positions) -> Self:
        columns = tuple(column.take(rows) for column in self.columns)
        return replace(self, columns=columns, lines=self.lines[rows])

    def with_notice(self, code: str, text: str, *columns: str) -> Self:
        """`columns` must list every column that the text names, as a policy may bar some."""
        return replace(
            self, notices=(*self.notices, note(code, f"{self.origin}: {text}", *columns))
        )
