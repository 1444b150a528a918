"""Ask a result about a variable: once for given findings, or for each row of a table."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from fedcd.core.errors import InputError
from fedcd.core.network import Probabilities
from fedcd.core.schema import MISSING, Variable
from fedcd.core.text import as_number, label_key, listing, name_key, suggestion, tidy
from fedcd.model.directions import deciding_edges
from fedcd.model.record import Record
from fedcd.prepare.scoring import encode_rows
from fedcd.reading import read_table
from fedcd.reading.table import Table

if TYPE_CHECKING:
    import pandas as pd

Findings: TypeAlias = Mapping[str, str | float]
Data: TypeAlias = "pd.DataFrame | str | os.PathLike[str]"


@dataclass(frozen=True)
class Answer:
    question: str
    probabilities: dict[str, float]
    notices: list[str]


@dataclass(frozen=True)
class Scored:
    table: Table
    target: Variable
    probabilities: Probabilities
    notices: list[str]


class Model:
    """A result's network, with the study that says what its names and levels mean."""

    def __init__(self, result: Record) -> None:
        self.network, self.edges, self.sites = result.network(), result.edges, result.site_rows
        try:
            self.study = result.declared
            self.schema = tuple(
                Variable(name=name, levels=result.levels[name], **dict(result.bins.get(name, {})))
                for name in result.variables
            )
        except ValueError:
            raise InputError(
                "The study or bins in the result are damaged. Use result.json as fedcd wrote it."
            ) from None

    def answer(self, name: str, given: Findings, do: Findings) -> Answer:
        target, names = self._target(name), self.network.names
        seen, held = self._findings(given), self._findings(do)
        places = [target, *map(self._place, given), *map(self._place, do)]
        if twice := [names[place] for place in places if places.count(place) > 1]:
            raise InputError(f"The query names {twice[0]!r} twice. Give each variable one role.")
        codes = np.full((len(names), 1), MISSING, np.uint8)
        for place, level in (seen | held).items():
            codes[place] = level
        (found,) = self.network.intervene(held).posterior(target, codes)
        if np.isnan(found).any():
            raise InputError("The model gives these findings a probability of 0. Leave one out.")
        terms = [
            form.format(names[place], self.schema[place].levels[level])
            for form, findings in (("do({}={})", held), ("{}={}", seen))
            for place, level in findings.items()
        ]
        return Answer(
            question=f"P({names[target]}{' | ' * bool(terms)}{', '.join(terms)})",
            probabilities=dict(zip(self.schema[target].levels, found.tolist(), strict=True)),
            notices=self._direction_notices(
                [names[v] for v in held], [names[v] for v in (target, *seen)]
            ),
        )

    def _direction_notices(self, held: list[str], asked: list[str]) -> list[str]:
        deciding = deciding_edges(self.edges, held, asked)
        if not deciding:
            return []
        arrows = listing(f"{edge.source} -> {edge.target}" for edge in deciding)
        return [
            f"This effect {'depends' if len(asked) == 1 else 'may depend'} on a direction that "
            f"the data do not settle: {arrows}. The reverse fits the data as well. If you know "
            "the direction, add it to the study's [knowledge] and learn again."
        ]

    def score(self, data: Data, name: str, site: str | None) -> Scored:
        target = self._target(name)
        if site is not None:
            site = _find("site", site, list(dict.fromkeys([*self.sites, *self.study.sites])))
        elif isinstance(data, str | os.PathLike):
            site = Path(data).stem
        table = read_table(data, self.study.file_options(site or ""))
        codes, absent = encode_rows(table, self.study, self.schema, target)
        notices = list(table.notices)
        if self.study.site_variable and (place := self._place(self.study.site_variable)) in absent:
            absent.remove(place)
            if (level := self._level(self.schema[place], site or "")) is not None:
                codes[place] = level
            else:
                notices.append(
                    f"{self.schema[place].name!r} counts as missing. If the rows are from one of "
                    "the model's sites, name it with --site (`site` in Python)."
                )
        if absent:
            notices.append(
                f"{table.origin} has no column for {listing(self.schema[v].name for v in absent)}, "
                "so every row counts as missing there."
            )
        return Scored(table, self.schema[target], self.network.posterior(target, codes), notices)

    def _place(self, name: str) -> int:
        return self.network.names.index(_find("variable", str(name), list(self.network.names)))

    def _target(self, name: str) -> int:
        place = self._place(name)
        if not self.schema[place].levels:
            raise InputError(f"No site observed {name!r}, so it has no levels. Choose another.")
        return place

    def _findings(self, findings: Findings) -> dict[int, int]:
        levels = {}
        for name, value in findings.items():
            variable = self.schema[place := self._place(name)]
            if (level := self._level(variable, str(value))) is None:
                raise InputError(
                    f"{str(value)!r} is not a level of {variable.name!r}."
                    f"{suggestion(str(value), variable.levels)} Choose from: "
                    f"{listing(map(repr, variable.levels), 20) or 'none, as no site observed it'}"
                    f"{', or give a number' * (variable.cuts is not None)}. "
                    "Leave out what is not known."
                )
            levels[place] = level
        return levels

    def _level(self, variable: Variable, value: str) -> int | None:
        """The level with this label, or else the one that a cell with this value would have."""
        if (level := _position(value, variable.levels)) is not None:
            return level
        spec = self.study.spec(variable.name)
        if (code := _position(value, tuple(spec.recode))) is not None:
            value = list(spec.recode.values())[code]
        elif _position(value, (*spec.missing, *self.study.missing)) is not None:
            return None
        if variable.cuts is None or (number := as_number(value.strip())) is None:
            return _position(value, variable.levels)
        inside = variable.closed == "left"
        return sum(cut < number or (inside and cut == number) for cut in variable.cuts)


def _position(label: str, labels: tuple[str, ...]) -> int | None:
    if tidy(label) in labels:
        return labels.index(tidy(label))
    alike = [place for place, each in enumerate(labels) if label_key(each) == label_key(label)]
    return alike[0] if len(alike) == 1 else None


def _find(kind: str, name: str, names: list[str]) -> str:
    for each in [name] * (name in names) + names:
        if name_key(each) == name_key(name):
            return each
    raise InputError(
        f"The result has no {kind} {name!r}.{suggestion(name, names)} It has {listing(names, 20)}."
    )
