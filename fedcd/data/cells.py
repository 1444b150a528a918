"""Give a table's columns the meaning that the study gives them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import count
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from fedcd.data.reading.messages import places
from fedcd.data.reading.table import Column, Table
from fedcd.study.arrays import Floats, Ints
from fedcd.study.errors import InputError
from fedcd.study.schema import MISSING, Variable
from fedcd.study.study_file import Study, VariableSpec
from fedcd.study.text import as_number, label_key, listing, name_key, number_text, tidy, toml_key

MISSING_CODES = frozenset({"", "na", "n/a", "?", ".", "nan", "#n/a"}).union(
    f"##user_missing_{code}##" for code in range(95, 100)
)
"""The last are those of Castor EDC."""

_VALUES_OF_A_FLAG = 3
"""Yes, no and unknown."""
_SAMPLE_SIZE = 500
_MOST_SHOWN = 200
_NO_STUDY = Study()

T = TypeVar("T")


class CellError(InputError):
    """Some cells contradict the study.

    By declaring too few levels, a coordinator could learn a row's value from its number in this
    error. So a site with a policy sends `without_rows` instead.
    """

    def __init__(self, message: str, *, without_rows: str, private: str) -> None:
        super().__init__(message, private=private)
        self.without_rows = without_rows


def _finder(entries: Mapping[str, T]) -> Callable[[str], T | None]:
    """Look a label up by its exact spelling, or else by a spelling that only one entry shares."""
    if not entries:
        return lambda _label: None
    loose: dict[str, T | None] = {}
    for label, value in entries.items():
        key = label_key(label)
        loose[key] = value if loose.get(key, value) == value else None
    return lambda label: entries[label] if label in entries else loose.get(label_key(label))


class Cells:
    """One variable at one site, after missing codes and recoding.

    A value that contradicts the study is an error. If at most `tolerated` rows hold it, it is read
    as missing instead, so that whether a site refuses tells nothing about one patient.
    """

    def __init__(
        self,
        name: str,
        column: Column,
        table: Table,
        study: Study,
        tolerated: int = 0,
        site: str = "",
    ) -> None:
        self.name, self.column, self._tolerated = name, column, tolerated
        own, spec = study.site_coding(site, name), study.spec(name)
        if own.recode or own.missing:
            missing = (*spec.missing, *own.missing)
            spec = spec.model_copy(update={"recode": own.recode or spec.recode, "missing": missing})
        self.spec: VariableSpec = spec
        self._origin, self._lines = table.origin, table.lines
        self._missing = {*map(label_key, spec.missing)}
        self._missing_anywhere = {*map(label_key, study.missing)} | MISSING_CODES
        self._recoded = _finder(spec.recode)
        self._declared = _finder({level: level for level in spec.levels or ()})
        # A recode for all sites may be meant for another site's codes, so it yields to a label
        # that already names a level. One for this site alone is meant as it stands.
        levels = () if own.recode else (*spec.recode.values(), *(spec.levels or ()))
        self._level_named = _finder({level: level for level in levels})
        self.rows_kept_by_label = self.rows_recoded_by_code = 0
        self._recode_is_shared = not own.recode
        self.counts: Ints = np.bincount(column.index, minlength=len(column.values))
        # A number that the study does not mention means itself. There can be millions of those.
        mentioned = (*spec.missing, *study.missing, *spec.recode, *(spec.levels or ()))
        codes = np.array([as_number(label_key(label)) for label in mentioned], float)
        unusual = np.isnan(column.numbers) | np.isin(column.numbers, codes) | bool(column.codes)
        self._meanings = {place: self._label(place) for place in np.flatnonzero(unusual).tolist()}
        self._unit = own.factor, own.offset
        self.rows_out_of_range = 0
        if spec.range:
            low, high = spec.range
            outside = np.flatnonzero((self.as_numbers < low) | (self.as_numbers > high))
            self.rows_out_of_range = int(self.counts[outside].sum())
            self._meanings |= dict.fromkeys(outside.tolist())
            del self.as_numbers
        self._held = np.ones(len(self.counts), bool)
        self._held[[place for place, label in self._meanings.items() if label is None]] = False

    def labels(self) -> Iterator[str | None]:
        """The meaning of each of the column's values, or None for missing."""
        labels = map(self._meanings.get, count(), self.column.values)
        if self._unit == (1, 0):
            return labels
        converted = zip(labels, self.as_numbers, strict=True)
        return (label if np.isnan(number) else number_text(number) for label, number in converted)

    def words(self) -> Iterator[tuple[str, int]]:
        """The meaning of each value that is neither missing nor a number, and its rows."""
        for place, label in self._meanings.items():
            if label is not None and as_number(label) is None:
                yield label, int(self.counts[place])

    def _label(self, place: int) -> str | None:
        value = self.column.values[place]
        text, code = tidy(value), self.column.codes.get(value)
        spellings = [text] if code is None else [text, code]
        keys = [label_key(spelling) for spelling in spellings]
        if not self._missing.isdisjoint(keys):
            return None
        label = self._recoded(text)
        if label is None and code is not None and (label := self._recoded(code)) is not None:
            named = self._level_named(text)
            if named is None:
                self.rows_recoded_by_code += int(self.counts[place]) * self._recode_is_shared
            elif label_key(named) != label_key(label):
                self.rows_kept_by_label += int(self.counts[place])
                label = named
        if label is not None:
            return self._declared(label) or label or None
        for spelling in spellings:
            if (label := self._declared(spelling)) is not None:
                return label
        return text if self._missing_anywhere.isdisjoint(keys) else None

    @cached_property
    def word_counts(self) -> Counter[str]:
        """The rows of each word, whatever its letter case."""
        counts: Counter[str] = Counter()
        for word, rows in self.words():
            counts[word.casefold()] += rows
        return counts

    @cached_property
    def row_numbers(self) -> Floats:
        """The number of each row that has one, in increasing order."""
        numbers = np.repeat(self.as_numbers, np.where(np.isnan(self.as_numbers), 0, self.counts))
        numbers.sort()
        return numbers

    @cached_property
    def sorted_numbers(self) -> Floats:
        """The different numbers, in increasing order."""
        numbers = self.row_numbers
        is_new = numbers[1:] != numbers[:-1]
        return numbers if is_new.all() else numbers[np.concatenate(([True], is_new))]

    @property
    def distinct(self) -> int:
        return len(self.sorted_numbers) + len(self.word_counts)

    @cached_property
    def has_fractions(self) -> bool:
        numbers = self.sorted_numbers
        return len(numbers) > len(self.word_counts) and bool((numbers != np.round(numbers)).any())

    @property
    def varied(self) -> bool:
        """False for a flag such as `has_phone` or `dob_known`, whatever its name suggests."""
        if self.distinct > _VALUES_OF_A_FLAG:
            return True
        longest = max(map(len, self.sample), default=0)
        return self.distinct == self.observed and longest > len("false")

    @cached_property
    def sample(self) -> list[str]:
        """Some of the different values that are not missing, evenly spread among them."""
        held = np.flatnonzero(self._held)
        chosen = held[:: len(held) // _SAMPLE_SIZE + 1].tolist()
        return sorted({self._meanings.get(at) or self.column.values[at] for at in chosen})

    @property
    def filled(self) -> NDArray[np.bool_]:
        """Which rows hold a value before the study has its say."""
        return ~self.column.rows_where([name_key(t) in MISSING_CODES for t in self.column.texts])

    @cached_property
    def frequencies(self) -> dict[str, int]:
        """The number of rows with each spelling that is not missing."""
        found: dict[str, int] = {}
        for label, rows in zip(self.labels(), self.counts.tolist(), strict=True):
            if label is not None:
                found[label] = found.get(label, 0) + rows
        return found

    @property
    def observed(self) -> int:
        return int(self.counts[self._held].sum())

    @property
    def present(self) -> NDArray[np.bool_]:
        """Which rows hold a value."""
        return self._held.take(self.column.index)

    @cached_property
    def as_numbers(self) -> Floats:
        """Each value in the study's unit. NaN stands for missing, and for what is no number."""
        numbers, places = self.column.numbers, list(self._meanings)
        meant = np.array([as_number(label or "") for label in self._meanings.values()], float)
        if not np.array_equal(numbers[places], meant, equal_nan=True):
            numbers = numbers.copy()
            numbers[places] = meant
        factor, offset = self._unit
        # Without rounding, 3 times 0.1 would lie above a cut point of 0.3.
        return numbers if self._unit == (1, 0) else np.round(numbers * factor + offset, 12)

    def numbers(self) -> Floats:
        """`as_numbers`, for a variable that must hold nothing else."""
        wrong = np.flatnonzero(np.isnan(self.as_numbers) & self._held).tolist()
        self.refuse(self._common(wrong), "is not a number", self._list_it("missing or recode"))
        return self.as_numbers

    def level_codes(self, levels: Iterable[str]) -> NDArray[np.uint8]:
        """Each value's position among `levels`."""
        find = _finder({level: code for code, level in enumerate(levels)})
        codes = [MISSING if label is None else find(label) for label in self.labels()]
        wrong = [place for place, code in enumerate(codes) if code is None]
        remedy = self._list_it("levels, missing or recode")
        self.refuse(self._common(wrong), "is not one of the levels", remedy)
        return np.array([MISSING if code is None else code for code in codes], np.uint8)

    def encode(self, variable: Variable) -> NDArray[np.uint8]:
        """Each row's level of the agreed variable."""
        if variable.cuts is None:
            return self.level_codes(variable.levels).take(self.column.index)
        numbers = self.numbers()
        bins = np.searchsorted(
            variable.cuts, numbers, "left" if variable.closed == "right" else "right"
        )
        return np.where(np.isnan(numbers), MISSING, bins).astype(np.uint8).take(self.column.index)

    def _list_it(self, keys: str) -> str:
        return f"list the value under {keys} in the study's [variables.{toml_key(self.name)}]"

    def _common(self, places: list[int]) -> list[int]:
        return [place for place in places if self.counts[place] > self._tolerated]

    def refuse(self, wrong: list[int], what: str, remedy: str) -> None:
        """Raise a `CellError` for the values at these places, unless their rows are tolerated."""
        if self.counts[wrong].sum() <= self._tolerated:
            return
        rows = np.flatnonzero(np.isin(self.column.index, wrong))
        shown = [
            f"row {self._lines[row]}: {self.column.values[self.column.index[row]]!r}"
            for row in rows[:_MOST_SHOWN]
        ]
        rest = len(rows) - _MOST_SHOWN
        column = f"{self._origin}, column {self.column.name!r}"
        raise CellError(
            f"{column}, row{'s' * (len(rows) > 1)} {listing(self._lines[rows])}: the value {what}. "
            f"Correct the file, or {remedy}.",
            without_rows=f"{column}: a value {what}. Correct the file, or {remedy}.",
            private="\n".join(shown + [f"and {rest} more rows"] * (rest > 0)),
        )


def as_read(column: Column, table: Table) -> Cells:
    """A column with only the general codes for missing applied."""
    return Cells(column.name, column, table, _NO_STUDY)


def select_all(
    table: Table, study: Study, names: Iterable[str], tolerated: int = 0, site: str = ""
) -> dict[str, Cells]:
    """Those of these variables that the table has, even if the study leaves them out."""
    wanted = set(map(name_key, names))
    for name, spec in study.variables.items():
        if name_key(name) in wanted:
            wanted.update(map(name_key, spec.aliases))
    columns = tuple(column for column in table.columns if name_key(column.name) in wanted)
    with_all = study.model_copy(update={"exclude": (), "only_declared": False})
    return select(replace(table, columns=columns), with_all, tolerated, site)[0]


def select(
    table: Table, study: Study, tolerated: int = 0, site: str = ""
) -> tuple[dict[str, Cells], list[str]]:
    """A table's variables, by `name_key`, and the columns that the study leaves out."""
    declared = {
        name_key(alias): name
        for name, spec in study.variables.items()
        for alias in (name, *spec.aliases)
    }
    excluded = set(map(name_key, study.exclude))
    variables: dict[str, Cells] = {}
    unused = []
    for column in table.columns:
        key = name_key(column.name)
        if key in excluded or (study.only_declared and key not in declared):
            unused.append(column.name)
            continue
        name = declared.get(key, tidy(column.name))
        if twin := variables.get(name_key(name)):
            if name_key(twin.column.name) == key:
                if column.holds and twin.column.holds and key not in declared:
                    continue  # Each of REDCap's forms has its own `Complete?`, and none is used.
                same = [each.position for each in table.columns if name_key(each.name) == key]
                raise InputError(
                    f"{table.origin} has duplicate column names, ignoring case and padding: "
                    f"{twin.column.name!r} ({places('column', same)}). Rename or remove the "
                    "duplicates, or list the name under `exclude` in the study file."
                )
            raise InputError(
                f"{table.origin}: the columns {twin.column.name!r} and {column.name!r} both stand "
                f"for {name!r}. Remove one of them, or its alias in the study."
            )
        variables[name_key(name)] = Cells(name, column, table, study, tolerated, site)
    return variables, list(dict.fromkeys(unused))
