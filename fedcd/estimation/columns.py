"""Agree with the sites on which of their columns an analysis uses, and of what kind each is."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from fedcd.federation.agreement.columns import (
    SharedColumn,
    held_back,
    lacking_notice,
    match_columns,
)
from fedcd.federation.agreement.variables import agree
from fedcd.federation.plan import Answers, Plan, relay
from fedcd.model.sections import SiteSize
from fedcd.study.arrays import Floats
from fedcd.study.errors import InputError
from fedcd.study.knowledge import Knowledge
from fedcd.study.limits import MAX_NUMERIC_LEVELS
from fedcd.study.notices import Notice, note
from fedcd.study.profile import ColumnProfile
from fedcd.study.schema import Variable
from fedcd.study.settings import names_in
from fedcd.study.study_file import Study, VariableSpec
from fedcd.study.text import are_numbers, as_number, listing, name_key, suggestion
from fedcd.sums.description import Describe, Profile
from fedcd.sums.request import Request

MOST_CODES = 30
"""A column with more different numbers than this is never taken for a code."""
LEAST_A_LEVEL = 3
"""The sums for the dummy of a rarer level would be its patients' own values."""
MOST_AUXILIARY_LEVELS = 12
_ROWS_A_CODE = 10
_MOST_CANDIDATES = 50
_ABOUT_GRAPHS = ("constant", "site-lacks-variable")


def declared_name(study: Study, name: str) -> str:
    for declared, spec in study.variables.items():
        if name_key(name) in map(name_key, (declared, *spec.aliases)):
            return declared
    return name


def declared_names(study: Study, setting: str) -> list[str]:
    """The variables that a setting lists, each once. The site needs no naming, and is left out."""
    names = {
        name_key(name): name
        for name in (declared_name(study, n) for n in study.expand(names_in(setting)))
    }
    return [name for key, name in names.items() if key != name_key(study.site_variable or "")]


def has_numeric_levels(variable: Variable) -> bool:
    return bool(variable.levels) and are_numbers(variable.levels)


def as_measurement(variable: Variable) -> Variable:
    return Variable(name=variable.name, levels=(), continuous=True)


@dataclass(frozen=True)
class Columns:
    """The sites' descriptions of their columns. A fault in one that is not needed stops nothing."""

    study: Study
    described: Answers

    @property
    def profiles(self) -> Mapping[str, Profile]:
        return self.described.by_site

    def by_site(self, name: str) -> dict[str, ColumnProfile]:
        return {
            site: column
            for site, profile in self.profiles.items()
            for column in profile.columns
            if name_key(column.name) == name_key(name)
        }

    @property
    def noise(self) -> float:
        """The standard deviation of the noise that the sites add to a pooled cell."""
        return self.described.noise

    @property
    def names(self) -> list[str]:
        return sorted({c.name for profile in self.profiles.values() for c in profile.columns})

    @property
    def sites(self) -> list[SiteSize]:
        return [SiteSize(name=name, rows=profile.rows) for name, profile in self.profiles.items()]

    def refuse_rare_level(self, variable: Variable, counts: Floats) -> None:
        """Under a policy, a level that needs its own parameter must have enough patients."""
        rare = [variable.levels[k] for k in np.flatnonzero((counts > 0) & (counts < LEAST_A_LEVEL))]
        if rare and any(profile.min_count > 1 for profile in self.profiles.values()):
            raise InputError(
                f"Under {LEAST_A_LEVEL} patients have {variable.name} = {listing(rare)}, so a "
                "regression's sums would show their other values, which the sites' policy forbids. "
                "Merge that level with another, with `recode` in the study file."
            )

    def usable_names(self) -> list[str]:
        """Those of all columns but identifiers, dates and the like, the declared ones first."""
        usable = match_columns(self.profiles, self._narrowed(self.study.variables)).usable
        place = {name_key(name): k for k, name in enumerate(self.study.variables)}
        names = [
            c.name for c in usable if name_key(c.name) != name_key(self.study.site_variable or "")
        ]
        return sorted(names, key=lambda name: place.get(name_key(name), len(place)))

    def require(self, names: Sequence[str]) -> None:
        """It is an InputError if no site has one of these columns."""
        unused = {name for profile in self.profiles.values() for name in profile.unused}
        for name in names:
            if self.by_site(name):
                continue
            if name_key(name) in map(name_key, unused):
                raise InputError(f"The study leaves out {name!r}. Declare it there to use it.")
            known = sorted({*unused, *self.names})
            raise InputError(
                held_back(name, self.profiles)
                or f"No site has a column {name!r}.{suggestion(name, known)} They have "
                f"{listing(known, 20)}."
            )

    def agree_on(
        self,
        names: Sequence[str],
        numbers: Collection[str] = (),
        codes: Collection[str] = (),
        all_notices: bool = False,
    ) -> Plan[tuple[list[Variable], list[Notice]]]:
        """The variables in the order of `names`, with no measurement cut into bins.

        Those in `numbers` are measurements whatever they hold. Those in `codes` get levels if they
        have few different numbers, where otherwise only very few would do.
        """
        specs = {name: self.study.spec(name) for name in names}
        specs |= {name: VariableSpec(type="continuous") for name in numbers}
        most_codes = {name: MOST_CODES for name in codes if self._coded(name)}
        specs |= {name: VariableSpec(type="categorical") for name in most_codes}
        narrow = self._narrowed(specs)

        def ask(request: Request) -> Plan[Answers]:
            if isinstance(request, Describe):
                return replace(self.described, by_site=self._profiles_of(names))
            # The sites are sent the study as it is, since they may have approved just that one.
            return (yield request.model_copy(update={"study": self.study}))

        agreement = yield from relay(agree(narrow, False, most_codes), ask)
        agreed = {name_key(variable.name): variable for variable in agreement.schema}
        notices = [notice for notice in agreement.notices if notice.code not in _ABOUT_GRAPHS]
        if all_notices:  # Every column was wanted, so the user is told of those that are left out.
            everything = match_columns(self.profiles, self._narrowed(self.study.variables))
            notices += [
                notice for notice in everything.notices if notice.code == "columns-withheld"
            ]
        variables = [agreed[name_key(name)] for name in names]
        variables = [as_measurement(v) if self._has_fractions(v) else v for v in variables]
        return variables, [*notices, *self._lacking(names)]

    def _narrowed(self, specs: Mapping[str, VariableSpec]) -> Study:
        keys = set(map(name_key, specs))
        sites = {
            site: options.model_copy(
                update={
                    "variables": {n: c for n, c in options.variables.items() if name_key(n) in keys}
                }
            )
            for site, options in self.study.sites.items()
        }
        kept = {"variables": specs, "sites": sites, "exclude": (), "knowledge": Knowledge()}
        return self.study.model_copy(update=kept)

    def _has_fractions(self, variable: Variable) -> bool:
        """Undeclared numbers such as 1, 1.5 and 2 are a score, however few they are."""
        spec, numbers = self.study.spec(variable.name), map(as_number, variable.levels)
        undeclared = not (spec.type or spec.levels) and len(variable.levels) > 2
        return undeclared and has_numeric_levels(variable) and any((x or 0) % 1 for x in numbers)

    def _coded(self, name: str) -> bool:
        spec, profiles = self.study.spec(name), self.by_site(name).values()
        largest = max(profiles, key=lambda profile: profile.observed)
        return (
            not (spec.type or spec.levels or spec.bins or any(p.words for p in profiles))
            and all(self.study.site_coding(site, name).factor == 1 for site in self.profiles)
            and MAX_NUMERIC_LEVELS < max(p.numbers for p in profiles) <= MOST_CODES
            and largest.observed >= _ROWS_A_CODE * largest.numbers
        )

    def _profiles_of(self, names: Sequence[str]) -> dict[str, Profile]:
        wanted = set(map(name_key, names))
        return {
            site: profile.model_copy(
                update={
                    "columns": tuple(c for c in profile.columns if name_key(c.name) in wanted),
                    "unused": (),
                    "notices": tuple(
                        notice
                        for notice in profile.notices
                        if not notice.variables or wanted & set(map(name_key, notice.variables))
                    ),
                }
            )
            for site, profile in self.profiles.items()
        }

    def _lacking(self, names: Sequence[str]) -> Iterator[Notice]:
        with_rows = [site for site, profile in self.profiles.items() if profile.rows]
        return lacking_notice(
            [SharedColumn(name, self.by_site(name)) for name in names],
            with_rows,
            note,
            "The patients there still count, on the assumption that the variables go together as "
            "they do elsewhere. If such a column has another name there, list that under `aliases` "
            "in the study file.",
        )

    def auxiliary_candidates(self, used: Iterable[str]) -> list[str]:
        """The other columns that could help to predict missing values, the fullest first."""
        taken = {*map(name_key, used), name_key(self.study.site_variable or "")}
        taken = taken.union(*(profile.faulty for profile in self.profiles.values()))
        rows, usable = sum(profile.rows for profile in self.profiles.values()), []
        with suppress(InputError):
            usable = match_columns(self.profiles, self._narrowed({})).usable
        return [
            column.name
            for column in sorted(usable, key=lambda column: -round(column.observed / rows, 1))
            if name_key(column.name) not in taken
            and column.observed
            and max(profile.words for profile in column.by_site.values()) <= MOST_AUXILIARY_LEVELS
            # At small sites even an identifier has few words, but it has one for nearly each row.
            and sum(profile.words for profile in column.by_site.values()) <= column.observed / 3
        ][:_MOST_CANDIDATES]


def describe_columns(study: Study, names: Sequence[str], every: bool = False) -> Plan[Columns]:
    """With `every`, all columns are needed, and not only those that are named."""
    columns = Columns(study, (yield Describe(study=study, needed=None if every else tuple(names))))
    columns.require(names)
    return columns
