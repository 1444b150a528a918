"""The set-up rounds: agree with the sites on variables, levels and bins."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from fedcd.federation.agreement.columns import SharedColumn, match_columns
from fedcd.federation.agreement.quantiles import DEFAULT_BINS, QuantileSearch
from fedcd.federation.plan import Plan
from fedcd.study.errors import InputError
from fedcd.study.limits import MAX_LEVELS, MAX_NUMERIC_LEVELS
from fedcd.study.notices import Notice, Routine
from fedcd.study.schema import Variable
from fedcd.study.study_file import Study
from fedcd.study.text import as_number, label_key, listing, merge_labels, name_key, nearly_equal
from fedcd.sums.description import Describe, Survey

_ROWS_A_LEVEL = 5
"""A site with fewer rows than this for each of its levels has likely not seen them all."""

_APART = "Some sites have {}. If they code it differently, use `recode` in the study file."
_ALIKE = "These labels look alike and were kept apart: {}. `recode` in the study file merges them."
_BINNED = Routine(
    "Numbers were cut at shared quantiles: {}. Set `bins` in the study file to choose."
)
_CONSTANT = Routine("The data give no edge to a variable that is constant: {}.")
_MERGED = Routine("Spellings were merged: {}.")


@dataclass(frozen=True)
class Agreement:
    schema: tuple[Variable, ...]
    sites: Mapping[str, int]
    """The number of rows at each site."""
    tiers: tuple[tuple[str, ...], ...]
    left_out: Mapping[str, str]
    notices: tuple[Notice | str, ...]

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self.schema]


def agree(study: Study, discrete: bool = True) -> Plan[Agreement]:
    """One round if the study declares everything, two for levels, and up to six for bins.

    Unless `discrete`, numeric columns stay continuous, and any bins in the study are not used.
    """
    profiles = (yield Describe(study=study)).by_site
    columns = match_columns(profiles, study)
    survey = _Survey(study, discrete)
    for column in columns.usable:
        survey.add(column)
    yield from survey.run()
    spelling = {name_key(column.name): column.name for column in columns.usable}
    return Agreement(
        schema=tuple(survey.agreed[column.name] for column in columns.usable),
        sites={site: profile.rows for site, profile in profiles.items()},
        tiers=tuple(tuple(spelling[name_key(n)] for n in tier) for tier in study.knowledge.tiers),
        left_out=columns.left_out,
        notices=(*columns.notices, *survey.notices()),
    )


class _Survey:
    """Asks the sites for the levels and the quantiles that the study leaves open."""

    def __init__(self, study: Study, discrete: bool) -> None:
        self.study, self.discrete = study, discrete
        self.findings: dict[str, list[str]] = {
            wording: [] for wording in (_APART, _ALIKE, _BINNED, _CONSTANT, _MERGED)
        }
        self.agreed: dict[str, Variable] = {}
        self.unlisted: dict[str, SharedColumn] = {}
        self.unbinned: dict[str, QuantileSearch] = {}

    def add(self, column: SharedColumn) -> None:
        name, spec = column.name, self.study.spec(column.name)
        if spec.levels is not None or not column.observed:
            self.agreed[name] = Variable(name=name, levels=spec.levels or ())
        elif spec.continuous or (spec.type is None and column.looks_measured()):
            self._add_numeric(name)
        else:
            self.unlisted[name] = column

    def _add_numeric(self, name: str) -> None:
        spec = self.study.spec(name)
        if not self.discrete:
            self.agreed[name] = Variable(name=name, levels=(), continuous=True)
        elif isinstance(spec.bins, tuple):
            self.agreed[name] = Variable.binned(name, spec.bins, spec.closed)
        else:
            self.unbinned[name] = QuantileSearch(spec.bins or DEFAULT_BINS)

    def run(self) -> Plan[None]:
        while self.unlisted or self.unbinned:
            cuts = {name: search.questions for name, search in self.unbinned.items()}
            answers = yield Survey(study=self.study, levels_of=tuple(self.unlisted), cuts=cuts)
            counts = iter(answers.sums.tolist())
            for name, asked in cuts.items():
                self.unbinned[name].learn(list(islice(counts, len(asked))))
                if not self.unbinned[name].questions:
                    self._take_bins(name, self.unbinned.pop(name).cuts())
            for name, column in self.unlisted.items():
                self._take_levels(
                    column,
                    {site: own.levels.get(name, ()) for site, own in answers.by_site.items()},
                )
            self.unlisted = {}

    def _take_bins(self, name: str, cuts: tuple[float, ...]) -> None:
        self.agreed[name] = Variable.binned(name, cuts, self.study.spec(name).closed)
        self.findings[_BINNED].append(f"{name!r} into {', '.join(self.agreed[name].levels)}")

    def _take_levels(self, column: SharedColumn, by_site: Mapping[str, tuple[str, ...]]) -> None:
        name = column.name
        levels = merge_labels(Counter(label for own in by_site.values() for label in own))
        numeric = all(as_number(level) is not None for level in levels)
        if numeric and len(levels) > MAX_NUMERIC_LEVELS and not self.study.spec(name).type:
            self._add_numeric(name)
            return
        if len(levels) > MAX_LEVELS:
            raise InputError(
                f"{name!r} has {len(levels):,} levels over all sites, and the limit is "
                f"{MAX_LEVELS}. Exclude it, or group its levels with `recode` in the study file."
            )
        self.agreed[name] = Variable(name=name, levels=tuple(levels))
        self.findings[_MERGED] += [
            f"in {name!r}, {listing(map(repr, spellings))} as {level!r}"
            for level, spellings in levels.items()
            if len(spellings) > 1
        ]
        if len(levels) == 1:
            self.findings[_CONSTANT].append(repr(name))
        if name_key(name) == name_key(self.study.site_variable or ""):
            return
        if alike := [f"{a!r} and {b!r}" for a, b in nearly_equal(levels)]:
            self.findings[_ALIKE].append(f"in {name!r}, {listing(alike)}")
        if _coded_apart(column, by_site):
            self.findings[_APART].append(f"no level of {name!r} in common ({listing(levels)})")

    def notices(self) -> Iterator[str]:
        """One notice for each kind of finding, however many variables it concerns."""
        for wording, found in self.findings.items():
            if found:
                yield type(wording)(wording.format("; ".join(found)))


def _coded_apart(column: SharedColumn, by_site: Mapping[str, tuple[str, ...]]) -> bool:
    """Whether two sites have no level in common, where chance cannot explain that."""
    varied = [
        set(map(label_key, own))
        for site, own in by_site.items()
        if len(own) > 1 and column.by_site[site].observed >= _ROWS_A_LEVEL * len(own)
    ]
    return any(own.isdisjoint(varied[0]) for own in varied)
