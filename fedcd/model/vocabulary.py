"""Find the variables and levels that a user's words mean, in a result."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fedcd.model.result import Result
from fedcd.model.sections import LinearEquation
from fedcd.study.arrays import Floats
from fedcd.study.errors import InputError
from fedcd.study.notices import Notice, warning
from fedcd.study.schema import Variable
from fedcd.study.text import (
    as_number,
    label_key,
    listing,
    name_key,
    number_text,
    quoted,
    suggestion,
    tidy,
)

Evidence: TypeAlias = Mapping[str, str | float]

_FAR_SPANS = 5
"""A number this many times the span of the cuts beyond the outer one is probably a slip."""
_FAR_SINGLE_CUT = 3
"""A single cut has no span, so there the limit is this many times the cut itself."""


class Vocabulary:
    def __init__(self, result: Result) -> None:
        self.names = result.variables
        equations = result.equations or {}
        try:
            self.study = result.declared
            self.schema = tuple(
                Variable(
                    name=name,
                    levels=result.levels[name],
                    continuous=isinstance(equations.get(name), LinearEquation),
                    **dict(result.bins.get(name, {})),
                )
                for name in result.variables
            )
        except (ValueError, KeyError):
            raise InputError(
                "The study or bins in the result are damaged. Use result.json as fedcd wrote it."
            ) from None

    def place(self, name: str) -> int:
        return self.names.index(find("variable", str(name), self.names))

    def target(self, name: str) -> int:
        variable = self.schema[place := self.place(name)]
        if not variable.levels and not variable.continuous:
            raise InputError(f"No site observed {name!r}, so it has no levels. Choose another.")
        return place

    def values(self, findings: Evidence) -> dict[int, float]:
        """By each variable's place, its number if it is continuous, and else its level's place."""
        by_place: dict[int, float] = {}
        for name, given in findings.items():
            variable, text = self.schema[place := self.place(name)], str(given)
            if place in by_place:
                raise InputError(f"The query names {variable.name!r} twice. Give it one value.")
            value = (
                self._number(variable, text) if variable.continuous else self.level(variable, text)
            )
            if value is None and variable.continuous:
                raise InputError(
                    f"{text!r} is not a value of {variable.name!r}. Give a number, and leave out "
                    "what is not known."
                )
            if value is None:
                raise InputError(
                    f"{text!r} is not a level of {variable.name!r}."
                    f"{suggestion(text, variable.levels)} Choose from: "
                    f"{quoted(variable.levels, 20) or 'none, as no site observed it'}"
                    f"{', or give a number' * (variable.cuts is not None)}. "
                    "Leave out what is not known."
                )
            by_place[place] = value
        return by_place

    def term(self, place: int, value: float) -> str:
        variable = self.schema[place]
        text = number_text(value) if variable.continuous else variable.levels[int(value)]
        return f"{variable.name}={text}"

    def level(self, variable: Variable, value: str) -> int | None:
        """The level with this label, or else the one that a cell with this value would have."""
        if (level := _position(value, variable.levels)) is not None:
            return level
        if variable.cuts is None or (number := self._number(variable, value)) is None:
            return _position(self._recoded(variable, value) or "", variable.levels)
        inside = variable.closed == "left"
        return sum(cut < number or (inside and cut == number) for cut in variable.cuts)

    def implausible(self, findings: Evidence) -> list[Notice]:
        """A warning for each number that lies far beyond the bins of its variable."""
        notices = []
        for name, value in findings.items():
            variable = self.schema[self.place(name)]
            number = self._number(variable, str(value))
            if number is not None and far_beyond_cuts(variable, np.array([number])).any():
                notices.append(
                    warning(
                        "far-value",
                        f"{variable.name}={number_text(number)} is far from the cuts of its bins "
                        f"({listing(map(number_text, variable.cuts or ()))}). The answer treats it "
                        "like any other value in the outer bin. Check the number and its unit.",
                        variable.name,
                    )
                )
        return notices

    def _recoded(self, variable: Variable, value: str) -> str | None:
        spec = self.study.spec(variable.name)
        if (code := _position(value, tuple(spec.recode))) is not None:
            return list(spec.recode.values())[code]
        return value if _position(value, (*spec.missing, *self.study.missing)) is None else None

    def _number(self, variable: Variable, value: str) -> float | None:
        return as_number((self._recoded(variable, value) or "").strip())


def far_beyond_cuts(variable: Variable, numbers: Floats) -> NDArray[np.bool_]:
    """Which numbers are probably slips. A result holds no range, so the cuts give the scale."""
    if not variable.cuts or not any(variable.cuts):
        return np.zeros(len(numbers), bool)
    low, high = variable.cuts[0], variable.cuts[-1]
    room = _FAR_SPANS * (high - low) or _FAR_SINGLE_CUT * abs(high)
    return (numbers > high + max(room, 2 * abs(high))) | (numbers < low - max(room, abs(low)))


def _position(label: str, labels: tuple[str, ...]) -> int | None:
    if tidy(label) in labels:
        return labels.index(tidy(label))
    alike = [place for place, other in enumerate(labels) if label_key(other) == label_key(label)]
    return alike[0] if len(alike) == 1 else None


def find(kind: str, name: str, names: Sequence[str]) -> str:
    """The one of `names` that `name` spells, in any letter case."""
    for candidate in [name] * (name in names) + list(names):
        if name_key(candidate) == name_key(name):
            return candidate
    raise InputError(
        f"The result has no {kind} {name!r}.{suggestion(name, names)} It has {listing(names, 20)}."
    )
