"""The set-up rounds: agree with the sites on variables, levels and bins."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from math import inf

from fedcd.federation.agreement.columns import SharedColumn, match_columns
from fedcd.federation.agreement.quantiles import (
    NORMAL_SCORE_BINS,
    Distribution,
    QuantileSearch,
    count_whole_numbers,
    search_quantiles,
)
from fedcd.federation.plan import Plan
from fedcd.study.errors import InputError
from fedcd.study.limits import DEFAULT_BINS, MAX_LEVELS, MAX_NUMERIC_LEVELS
from fedcd.study.notices import Notice, note, routine
from fedcd.study.schema import Variable
from fedcd.study.study_file import Study
from fedcd.study.text import (
    are_numbers,
    as_number,
    listing,
    merge_labels,
    name_key,
    nearly_equal,
    quoted,
)
from fedcd.sums.description import Describe, Survey
from fedcd.sums.quantiles import RequiredQuantiles

_NOTICES = {
    "labels-alike": (
        note,
        "These labels look alike and were kept apart: {}. `recode` in the study file merges them.",
    ),
    "rare-numbers": (
        note,
        "Taken as measurements, as some of their numbers are too rare for the sites' policies to "
        "name: {}. If they are codes, list their `levels` in the study file.",
    ),
    "binned": (
        routine,
        "Numbers were cut at shared quantiles: {}. Set `bins` in the study file to choose.",
    ),
    "constant": (routine, "The data give no edge to a variable that is constant: {}."),
    "spellings-merged": (routine, "Spellings were merged: {}."),
}


@dataclass(frozen=True)
class Agreement:
    schema: tuple[Variable, ...]
    sites: Mapping[str, int]
    """The number of rows at each site."""
    tiers: tuple[tuple[str, ...], ...]
    left_out: Mapping[str, str]
    notices: tuple[Notice, ...]
    distributions: Mapping[str, Distribution | None] = field(default_factory=dict)
    """What the search for bins learned of each measurement, or None where a site declined."""
    rounded_off: int = 0
    """The eligible patients that `sites` lacks, as a policy has each site round its number."""

    @property
    def patients(self) -> int:
        return sum(self.sites.values()) + self.rounded_off

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self.schema]


def agree(
    study: Study, discrete: bool = True, most_codes: Mapping[str, int] | None = None
) -> Plan[Agreement]:
    """One round if the study declares everything, one or two more for levels, and a few more for
    bins.

    Unless `discrete`, numeric columns stay continuous, and any bins in the study are not used.
    A column in `most_codes` is a measurement after all, if it has more different numbers than that.
    """
    profiles = (yield Describe(study=study)).by_site
    columns = match_columns(profiles, study)
    agreed: dict[str, Variable] = {}
    undeclared = []
    for column in columns.usable:
        name, spec = column.name, study.spec(column.name)
        if spec.levels is not None or not column.observed:
            agreed[name] = Variable(name=name, levels=spec.levels or ())
        elif not (spec.continuous or (spec.type is None and column.looks_measured())):
            undeclared.append(column)
    remarks = _Remarks()
    least_rows = max(profile.min_count for profile in profiles.values())
    agreed |= yield from _agree_levels(undeclared, study, least_rows, most_codes or {}, remarks)

    measurements = [column.name for column in columns.usable if column.name not in agreed]
    distributions: dict[str, Distribution | None] = {}
    if discrete:
        binned, distributions = yield from _agree_bins(measurements, study, remarks)
        agreed |= binned
    else:
        agreed |= {name: Variable(name=name, levels=(), continuous=True) for name in measurements}
    spelling = {name_key(column.name): column.name for column in columns.usable}
    return Agreement(
        schema=tuple(agreed[column.name] for column in columns.usable),
        sites={site: profile.rows for site, profile in profiles.items()},
        tiers=tuple(tuple(spelling[name_key(n)] for n in tier) for tier in study.knowledge.tiers),
        left_out=columns.left_out,
        notices=(*columns.notices, *remarks.notices()),
        distributions=distributions,
    )


class _Remarks:
    """Gathers what there is to say of single variables, into one notice of each kind."""

    def __init__(self) -> None:
        self._remarks: dict[str, dict[str, str]] = {code: {} for code in _NOTICES}

    def add(self, code: str, variable: str, remark: str) -> None:
        self._remarks[code][variable] = remark

    def notices(self) -> Iterator[Notice]:
        for code, (make, wording) in _NOTICES.items():
            if remarks := self._remarks[code]:
                yield make(code, wording.format("; ".join(remarks.values())), *remarks)


def _agree_bins(
    names: list[str], study: Study, remarks: _Remarks
) -> Plan[tuple[dict[str, Variable], dict[str, Distribution | None]]]:
    """Bins that the study leaves open are cut at quantiles. The normal scores share that search."""
    variables, for_bins = [], {}
    for place, name in enumerate(names):
        spec = study.spec(name)
        if isinstance(spec.bins, tuple):
            variables.append(Variable.binned(name, spec.bins, spec.closed))
        else:
            variables.append(Variable.binned(name, (), spec.closed))
            for_bins[place] = QuantileSearch(spec.bins or DEFAULT_BINS, spec.closed)
    if not for_bins:
        return dict(zip(names, variables, strict=True)), {}

    for_scores = {place: QuantileSearch(NORMAL_SCORE_BINS) for place in range(len(names))}
    both = {v: [kind[v] for kind in (for_bins, for_scores) if v in kind] for v in for_scores}
    declined = yield from search_quantiles(study, tuple(variables), both)
    # A policy that keeps back the fine counts may still allow the few that bins need.
    unfinished = {place: [search] for place, search in for_bins.items() if place in declined}
    yield from search_quantiles(study, tuple(variables), unfinished, RequiredQuantiles)
    for place, search in for_bins.items():
        name = names[place]
        variables[place] = Variable.binned(name, search.cuts(), variables[place].closed)
        remarks.add("binned", name, f"{name!r} into {', '.join(variables[place].levels)}")
    distributions = {
        names[place]: None if place in declined else search.distribution()
        for place, search in for_scores.items()
    }
    return dict(zip(names, variables, strict=True)), distributions


def _has_tail(patients: Mapping[int, int], least_rows: int) -> bool:
    """Whether levels would lose the rare ends of a count or a score. Stray codes lie further
    off."""
    common = [number for number, count in patients.items() if count >= least_rows]
    rare = sum(count for count in patients.values() if count < least_rows)
    gaps = (high - low for low, high in pairwise(sorted(patients)))
    return len(common) > 2 and rare >= least_rows and max(gaps) <= max(common) - min(common)


def _hides_numbers(column: SharedColumn, named: Mapping[str, Sequence[str]]) -> bool:
    """Whether a column holds only numbers, of which some site has named only the common ones."""
    profiles = column.by_site.items()
    return not any(profile.words for _, profile in profiles) and any(
        profile.numbers > len(named[site]) for site, profile in profiles
    )


def _agree_levels(
    columns: list[SharedColumn],
    study: Study,
    least_rows: int,
    most_codes: Mapping[str, int],
    remarks: _Remarks,
) -> Plan[dict[str, Variable]]:
    """The categorical variables. A column with many different numbers is left as a measurement.

    A site names only the values that `least_rows` of its patients hold. Whole numbers that are so
    common only over all sites are found from pooled counts.
    """
    if not columns:
        return {}
    answers = yield Survey(study=study, levels_of=tuple(column.name for column in columns))
    named = {
        column.name: {site: a.levels.get(column.name, ()) for site, a in answers.by_site.items()}
        for column in columns
    }
    incomplete = {
        column.name: [as_number(label) or 0 for label in chain(*named[column.name].values())]
        for column in columns
        if least_rows > 1 and _hides_numbers(column, named[column.name])
    }
    counts, agreed = (yield from count_whole_numbers(study, incomplete)), {}
    for name, by_site in named.items():
        spelled, pooled = Counter(chain(*by_site.values())), counts.get(name, {})
        unnamed = pooled.keys() - set(map(as_number, spelled))
        common = [str(number) for number in unnamed if pooled[number] >= least_rows]
        levels = merge_labels(spelled + Counter(common))
        different = len(levels) + len(unnamed) - len(common)
        most = MAX_NUMERIC_LEVELS if study.spec(name).type is None else most_codes.get(name, inf)
        has_tail = study.spec(name).type is None and _has_tail(pooled, least_rows)
        if are_numbers(levels) and (different > most or has_tail):
            if different <= most:
                remarks.add("rare-numbers", name, repr(name))
            continue
        if len(levels) > MAX_LEVELS:
            raise InputError(
                f"{name!r} has {len(levels):,} levels over all sites, and the limit is "
                f"{MAX_LEVELS}. Exclude it, or group its levels with `recode` in the study file."
            )
        agreed[name] = Variable(name=name, levels=tuple(levels))
        if merged := [
            f"in {name!r}, {quoted(spellings)} as {level!r}"
            for level, spellings in levels.items()
            if len(spellings) > 1
        ]:
            remarks.add("spellings-merged", name, "; ".join(merged))
        if len(levels) == 1:
            remarks.add("constant", name, repr(name))
        if name_key(name) == name_key(study.site_variable or ""):
            continue
        if alike := [f"{a!r} and {b!r}" for a, b in nearly_equal(levels)]:
            remarks.add("labels-alike", name, f"in {name!r}, {listing(alike)}")
    return agreed
