"""The study file: what the columns mean, and what is known before any row is read."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    FiniteFloat,
    PrivateAttr,
    Tag,
    field_validator,
    model_validator,
)

from fedcd.study.file_options import FileOptions
from fedcd.study.knowledge import Knowledge, Rules
from fedcd.study.limits import MAX_LEVELS
from fedcd.study.notices import Notice
from fedcd.study.text import as_number, label_key, name_key, number_text, suggestion, tidy
from fedcd.study.toml_files import read_toml, validated

STUDY_FORMAT = 1


def _as_label(value: object) -> str:
    if isinstance(value, float):
        return number_text(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str | int):
        return tidy(str(value))
    raise ValueError("must be a number, or text in quotes")


def _repeated(items: Iterable[str]) -> str | None:
    seen = set()
    for item in items:
        if item in seen:
            return item
        seen.add(item)
    return None


Label = Annotated[str, BeforeValidator(_as_label)]


class Bounds(BaseModel):
    """An eligibility criterion for a number. Both ends are eligible."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    min: float = -math.inf
    max: float = math.inf

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.min <= self.max and self.outside()):
            raise ValueError("needs min, max or both, and min must not exceed max")
        return self

    def outside(self) -> str:
        ends = {"under": self.min, "over": self.max}.items()
        return " or ".join(f"{side} {number_text(end)}" for side, end in ends if math.isfinite(end))


Criterion = Annotated[
    Annotated[Bounds, Tag("bounds")]
    | Annotated[tuple[Label, ...], Field(min_length=1), Tag("levels")],
    Discriminator(lambda given: "bounds" if isinstance(given, Mapping | Bounds) else "levels"),
]


class VariableSpec(BaseModel):
    """A `[variables.NAME]` table. What it leaves open, the sites agree on."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    type: Literal["categorical", "continuous"] | None = None
    levels: tuple[Label, ...] | None = None
    recode: dict[Label, Label] = {}
    bins: int | tuple[float, ...] | None = None
    closed: Literal["right", "left"] = "right"
    missing: tuple[Label, ...] = ()
    aliases: tuple[str, ...] = ()
    range: tuple[FiniteFloat, FiniteFloat] | None = None
    """The plausible numbers, in the study's unit. Any other is missing."""
    sites_differ: bool = False
    """Confirms that the sites really differ in it, where that would look like another coding."""
    days_between: tuple[str, str] | None = None
    """Derives the variable from two columns of dates."""
    date_format: str | None = None
    time: str | None = None
    """With the next two, this derives the variable: whether `event` happened by `horizon`."""
    event: str | None = None
    horizon: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    event_level: Label | None = None
    randomised: bool = False
    """The variable was assigned at random, so nothing causes it."""
    label: str | None = None
    """What pictures call it."""

    @field_validator("bins", mode="before")
    @classmethod
    def _check_bins(cls, bins: Any) -> Any:
        if bins is None:
            return None
        listed = isinstance(bins, list | tuple)
        if not (
            all(as_number(str(cut)) is not None for cut in bins) if listed else type(bins) is int
        ):
            raise ValueError("must be a number of bins, or finite cut points such as [50, 65]")
        if not 2 <= (len(bins) + 1 if listed else bins) <= MAX_LEVELS:
            raise ValueError(f"must give 2 to {MAX_LEVELS} bins")
        if listed and any(float(a) >= float(b) for a, b in pairwise(bins)):
            raise ValueError("the cut points must increase")
        return bins

    @model_validator(mode="after")
    def _check(self) -> Self:
        derivation = [key is not None for key in (self.time, self.event, self.horizon)]
        if (any(derivation) or self.event_level) and not all(derivation):
            raise ValueError("a derived event needs time, event and horizon. Give all three.")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("its range must be [lowest, highest].")
        if self.days_between and (any(derivation) or self.type == "categorical"):
            raise ValueError("days_between makes a number. Remove the keys that contradict that.")
        if self.bins is not None and self.type == "categorical":
            raise ValueError('has bins and type = "categorical". Remove one.')
        if self.levels is None:
            return self
        if self.continuous:
            raise ValueError("has levels, but is continuous or has bins. Remove one.")
        if not 1 <= len(self.levels) <= MAX_LEVELS:
            raise ValueError(f"has {len(self.levels)} levels. Give 1 to {MAX_LEVELS}.")
        if (twice := _repeated(self.levels)) is not None:
            raise ValueError(f"lists the level {twice!r} twice. Remove one.")
        known, missing = set(map(label_key, self.levels)), set(map(label_key, self.missing))
        for level in self.levels:
            if not level or label_key(level) in missing:
                raise ValueError(f"{level!r} is both a level and a missing code. Remove one.")
        for target in self.recode.values():
            if label_key(target) not in known:
                hint = suggestion(target, self.levels)
                raise ValueError(f"recodes to {target!r}, which is not among its levels.{hint}")
        return self

    @property
    def continuous(self) -> bool:
        return self.type == "continuous" or self.bins is not None or bool(self.days_between)


class SiteCoding(BaseModel):
    """A `[sites.NAME.variables.VARIABLE]` table, for a site that has a code book of its own."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    recode: dict[Label, Label] = {}
    """It takes the place of the variable's own `recode`."""
    missing: tuple[Label, ...] = ()
    """These are added to the variable's own."""
    factor: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 1
    offset: FiniteFloat = 0
    """A number times `factor`, plus `offset`, is in the study's unit."""
    date_format: str | None = None


class SiteOptions(FileOptions):
    """A `[sites.NAME]` table."""

    variables: dict[str, SiteCoding] = Field(default_factory=dict)


class Study(BaseModel):
    """A whole study file. The empty study takes every column as it comes."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: int = STUDY_FORMAT
    missing: tuple[Label, ...] = ()
    exclude: tuple[str, ...] = ()
    only_declared: bool = False
    site_variable: str | None = None
    """The name of one more variable, which holds each row's site."""
    file: FileOptions = FileOptions()
    sites: dict[str, SiteOptions] = {}
    variables: dict[str, VariableSpec] = {}
    eligibility: dict[str, Criterion] = {}
    """Each site applies these in order."""
    lists: dict[str, tuple[str, ...]] = {}
    """Names that stand for several variables in a command."""
    knowledge: Knowledge = Knowledge()
    _notices: tuple[Notice, ...] = PrivateAttr(())

    @model_validator(mode="after")
    def _check(self) -> Self:
        faults = [f"knowledge: {line}" for line in self.knowledge.contradictions()]
        names = [
            n
            for name, spec in self.variables.items()
            for n in {*map(name_key, (name, *spec.aliases))}
        ]
        if (twice := _repeated(names)) is not None:
            faults.append(f"variables: the column {twice!r} is claimed twice. Rename one.")
        excluded = set(map(name_key, self.exclude))
        faults += [
            f"exclude: {name!r} is also used under variables or knowledge. Remove one mention."
            for name in dict.fromkeys([*self.variables, *self.knowledge.names()])
            if name_key(name) in excluded
        ]
        faults += [
            f"knowledge: {source} -> {target} is required, but nothing causes a randomised "
            "variable or the site. Remove the edge."
            for source, target in self.knowledge.required
            if name_key(target) in map(name_key, self.uncaused)
        ]
        if self.only_declared:
            declared = set(map(name_key, self.variables))
            faults += [
                f"knowledge: {name!r} is not under variables.{suggestion(name, self.variables)}"
                for name in dict.fromkeys(self.knowledge.names())
                if name_key(name) not in declared
            ]
        faults += [*self._wrong_site_recodes(), *self._wrong_criteria(), *self._wrong_lists()]
        if faults:
            raise ValueError("\n".join(faults))
        return self

    def _wrong_site_recodes(self) -> Iterator[str]:
        levels = {name_key(name): spec.levels for name, spec in self.variables.items()}
        for site, options in self.sites.items():
            for name, coding in options.variables.items():
                known = levels.get(name_key(name))
                for target in coding.recode.values() if known else ():
                    if label_key(target) not in map(label_key, known or ()):
                        yield (
                            f"sites.{site}.variables.{name}: recodes to {target!r}, which is not "
                            f"among its levels.{suggestion(target, known or ())}"
                        )

    def _wrong_criteria(self) -> Iterator[str]:
        levels = {name_key(name): spec.levels for name, spec in self.variables.items()}
        for name, criterion in self.eligibility.items():
            known = levels.get(name_key(name))
            if known and not isinstance(criterion, Bounds):
                for level in criterion:
                    if label_key(level) not in map(label_key, known):
                        hint = suggestion(level, known)
                        yield f"eligibility.{name}: {level!r} is not among its levels.{hint}"

    def _wrong_lists(self) -> Iterator[str]:
        members = (member for names in self.lists.values() for member in names)
        taken = set(map(name_key, (*self.variables, *members)))
        for name in self.lists:
            if name_key(name) in taken:
                yield f"lists: {name!r} is also a variable, or in a list. Rename the list."

    def expand(self, names: Iterable[str]) -> list[str]:
        """The names, with each of `lists` replaced by its members, and with none repeated."""
        lists = {name_key(name): members for name, members in self.lists.items()}
        expanded: dict[str, str] = {}
        for name in names:
            for member in lists.get(name_key(name), (name,)):
                expanded.setdefault(name_key(member), member)
        return list(expanded.values())

    @property
    def notices(self) -> tuple[Notice, ...]:
        """What was assumed in reading the file. They are not sent to sites, nor stored with it."""
        return self._notices

    def file_options(self, site: str) -> FileOptions:
        """How `site` reads its file: `[file]`, overridden by its own `[sites.NAME]`."""
        overrides = self._site(site).model_dump(exclude_none=True, exclude={"variables"})
        return self.file.model_copy(update=overrides)

    def site_coding(self, site: str, variable: str) -> SiteCoding:
        codings = self._site(site).variables.items()
        return next(
            (coding for name, coding in codings if name_key(name) == name_key(variable)), _AS_ALL
        )

    def _site(self, site: str) -> SiteOptions:
        named = (
            options for name, options in self.sites.items() if name_key(name) == name_key(site)
        )
        return next(named, _NO_OPTIONS)

    @property
    def uncaused(self) -> list[str]:
        """The variables that nothing can cause: the randomised ones, and the site."""
        randomised = [name for name, spec in self.variables.items() if spec.randomised]
        return [*randomised, self.site_variable] if self.site_variable else randomised

    def rules(self, variables: Sequence[str], max_parents: int | None) -> Rules:
        """All that the study knows of the graph, over the agreed variables."""
        return self.knowledge.compile(variables, max_parents, self.uncaused)

    def spec(self, variable: str) -> VariableSpec:
        return self.variables.get(variable, _UNDECLARED)


_UNDECLARED, _AS_ALL, _NO_OPTIONS = VariableSpec(), SiteCoding(), SiteOptions()

StudySource = str | os.PathLike[str] | Mapping[str, Any] | None


def load_study(source: StudySource) -> Study:
    """Read a study from a TOML file, or from a mapping with the same keys."""
    if source is None:
        return Study()
    if isinstance(source, Mapping):
        return validated(Study, source, "The study", STUDY_FORMAT)
    notices: list[Notice] = []
    study = validated(Study, read_toml(Path(source), notices.append), str(source), STUDY_FORMAT)
    study._notices = tuple(notices)
    return study
