"""Stop a run in which the sites' values do not mean the same, or do not mean what they seem to."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, compress, product
from typing import NamedTuple

import numpy as np

from fedcd.federation.plan import Answers, Plan
from fedcd.study.arrays import Ints2
from fedcd.study.errors import InputError
from fedcd.study.levels import means_yes
from fedcd.study.limits import MAX_NUMERIC_LEVELS
from fedcd.study.missing_codes import blank_as_no, missing_numbers, missing_words
from fedcd.study.notices import Notice, note
from fedcd.study.schema import Variable
from fedcd.study.study_file import Study
from fedcd.study.text import (
    are_numbers,
    as_number,
    at_sites,
    counted,
    label_key,
    name_key,
    quoted,
    toml_array,
    toml_key,
    toml_string,
)
from fedcd.sums.comparison import SIZE_STEP, SPREAD_STEP, CompareFigures, PoolFigures

_LEAST_FACTOR = 1.7
"""Pounds and kilograms, the nearest of the usual pairs of units, differ by 2.2."""
_LEAST_GAP, _LEAST_GAP_OF_TIMES = 1.8, 1.4
"""Between the medians of two groups of sites, in ranges of quartiles, all on a log scale.

Times are widely spread, and another unit for them does the most harm.
"""
_MOST_UNLIKE_SPREADS = 2.0
"""Another unit leaves the spread of the logarithms as it was."""
_MOST_SCATTER, _MEASUREMENTS_TO_TELL = 0.3, 5
"""Hospitals that share a unit do not differ by a third in the medians of most measurements."""
_SLIPS, _FEW_UNLISTED, _MOST_UNLISTED = 2, 4, 0.02
"""The values that may fit no level, over all sites: of a treatment or an outcome, of a variable
whose levels are reported, and as a share of any other."""
_MOST_CODED_LEVELS = 6
"""Sites may well use different ones of many named levels, such as wards."""

Reports = Mapping[str, dict[str, tuple[str, ...]]]
"""For each code of a finding on one variable: the sites that report it, and any levels."""


class _Gap(NamedTuple):
    """It parts the sites into those with a smaller median and those with a larger one."""

    last_below: int
    factor: float
    scatter: float
    """The standard deviation of the medians' logarithms, within the two groups."""
    like_a_unit: bool


def compare_sites(
    study: Study,
    variables: Sequence[Variable],
    sites: int,
    outcome: str | None = None,
    time: str | None = None,
    witnesses: Sequence[str] = (),
    linear: bool = False,
    every_level: bool = False,
) -> Plan[list[Notice]]:
    """Two rounds, or one if all variables are measurements. A single site seldom needs any.

    `witnesses` are further measurements. They are not checked, and only lend their correlations.
    With `every_level`, the result has a line for each level, so none may be lost.

    Raises:
        InputError: It names each column at fault, the cause, and the lines for the study file.
    """
    variables = [v for v in variables if name_key(v.name) != name_key(study.site_variable or "")]
    places = {name_key(variable.name): place for place, variable in enumerate(variables)}
    at_outcome, at_time = (places.get(name_key(name or "")) for name in (outcome, time))
    if at_outcome is not None:
        _check_outcome_levels(variables[at_outcome], study)
    if not variables:
        return []
    compared = (*variables, *(Variable.binned(name, (), "right") for name in witnesses))
    first = PoolFigures(
        study=study, variables=compared, outcome=at_outcome, time=at_time, linear=linear
    )
    if sites < 2 and not first.numeric_outcomes and all(len(v.levels) != 1 for v in variables):
        return []
    pooled = yield first
    gaps = {
        v: _gaps(sizes, _LEAST_GAP_OF_TIMES if v == at_time else _LEAST_GAP)
        for v, sizes in zip(first.measured, pooled["sizes"], strict=True)
    }
    units = {
        place: gap
        for place, widest in gaps.items()
        for gap in reversed(widest)
        if gap.like_a_unit
        and place < len(variables)
        and not study.spec(compared[place].name).sites_differ
    }
    notices = _not_compared(first, pooled, witnesses) if sites > 1 else []
    scatters = [widest[0].scatter for widest in gaps.values() if widest]
    if units and len(scatters) >= _MEASUREMENTS_TO_TELL and np.median(scatters) > _MOST_SCATTER:
        names, units = [variables[place].name for place in units], {}
        text = (
            "Most measurements differ widely from site to site, as between experiments, so another "
            f"unit could not be told from a real difference. Check the units of {quoted(names)}."
        )
        notices.append(note("sites-not-compared", text, *names))
    rounds = [pooled]
    if sites > 1 and (units or pooled["levels"].any()):
        second = CompareFigures(
            **dict(first),
            dividing_sizes={place: gap.last_below for place, gap in units.items()},
            levels=pooled["levels"].ravel(),
            links=(pooled["links"] * (pooled["declined links"] == 0)[..., None]).ravel(),
        )
        rounds.append((yield second))
    reports = _reports(rounds)
    faults: list[str] = []
    wild = dict(zip(first.numeric_outcomes, pooled["wild"].tolist(), strict=True))
    unlisted = dict(zip(first.coded, pooled["unlisted"].tolist(), strict=True))
    listed = dict(zip(first.coded, pooled["listed"].tolist(), strict=True))
    uses = dict(
        zip(first.coded, np.split(pooled["levels"], first.level_starts[1:-1]), strict=False)
    )
    for place, variable in enumerate(variables):
        findings = reports[variable.name]
        spec = study.spec(variable.name)
        if not spec.levels and unlisted.get(place, 0):
            # The first variable of an analysis is its treatment, or else its outcome.
            is_central = at_outcome is not None and place in (0, at_outcome)
            allowed = max(_FEW_UNLISTED, _MOST_UNLISTED * listed[place] * (not every_level))
            if unlisted[place] > (_SLIPS if is_central else allowed):
                faults.append(_hidden_levels(variable))
            else:
                text = (
                    f"A few values of {variable.name!r} are too rare for the sites' policies to "
                    "name, and count as missing. To keep them, list its `levels` in the study file."
                )
                notices.append(note("hidden-levels", text, variable.name))
        # Where a policy hides a second level, the one that is left only looks like a flag.
        if not (spec.sites_differ if len(variable.levels) > 1 else unlisted.get(place)):
            faults += _flag(variable, findings, named=outcome is not None)
        faults += _unusable(
            variable.name, findings, outcome, 0 if spec.range else wild.get(place, 0)
        )
        if place in units:
            faults.append(_other_unit(variable.name, findings, units[place].factor))
        if not spec.sites_differ and place in uses:
            faults += _other_codes(variable, findings, uses[place])
    if faults:
        raise InputError("\n\n".join(faults))
    return notices


def _hidden_levels(variable: Variable) -> str:
    measured = ', or `type = "continuous"` if it is a score' * are_numbers(variable.levels)
    return (
        f"{variable.name!r} has values that are too rare at each site for its policy to name them, "
        f"so they would count as missing. The sites named {quoted(variable.levels, 20)}. Under "
        f"[variables.{toml_key(variable.name)}] in the study file, list all its `levels`{measured}."
    )


def _not_compared(request: PoolFigures, pooled: Answers, witnesses: Sequence[str]) -> list[Notice]:
    declined = [*pooled["declined sizes"], *pooled["declined levels"]]
    kept_back = compress((request.variables[v] for v in request.measured + request.coded), declined)
    names = [variable.name for variable in kept_back if variable.name not in witnesses]
    text = (
        f"A site's policy kept back the figures by which the units and codes of {quoted(names)} "
        "are compared. Compare what `fedcd check` shows at each site."
    )
    return [note("sites-not-compared", text, *names)] if names else []


def _reports(rounds: Sequence[Answers]) -> Mapping[str, Reports]:
    reports: dict[str, Reports] = defaultdict(lambda: defaultdict(dict))
    for answers in rounds:
        for site, answer in answers.by_site.items():
            for finding in answer.findings:
                for name, levels in zip(finding.variables, finding.values, strict=False):
                    reports[name][finding.code][site] = levels
    return reports


def _gaps(sizes: Ints2, least_gap: float) -> list[_Gap]:
    """The widest gaps between the sites' medians of one measurement. Three units leave two."""
    sites, spreads = sizes
    occupied, gaps = np.flatnonzero(sites), []
    for place in np.argsort(-np.diff(occupied), kind="stable")[:2]:
        groups = np.split(occupied, [place + 1])
        narrow, wide = sorted(SPREAD_STEP * spreads[g].sum() / sites[g].sum() for g in groups)
        low, high = (np.repeat(g, sites[g]) * SIZE_STEP for g in groups)
        least = max(math.log(_LEAST_FACTOR), least_gap * (narrow + wide) / 2)
        gaps.append(
            _Gap(
                last_below=int(groups[0][-1]),
                factor=math.exp(np.median(high) - np.median(low)),
                scatter=float(np.std([*(low - low.mean()), *(high - high.mean())])),
                like_a_unit=high[0] - low[-1] >= least and wide <= _MOST_UNLIKE_SPREADS * narrow,
            )
        )
    return gaps


def _lines(table: str, *lines: str) -> str:
    return "".join(f"\n    {line}" for line in (f"[{table}]", *lines))


def _of_all(variable: str, *lines: str) -> str:
    return _lines(f"variables.{toml_key(variable)}", *lines)


def _of_site(site: str, variable: str, *lines: str) -> str:
    return _lines(f"sites.{toml_key(site)}.variables.{toml_key(variable)}", *lines)


def _unless_real(variable: str) -> str:
    return f"\nIf the sites really differ so, confirm it:{_of_all(variable, 'sites_differ = true')}"


def _other_unit(name: str, findings: Reports, factor: float) -> str:
    odd, usual = sorted(("larger", "smaller"), key=lambda side: len(findings[side]))
    example = next(iter(findings[odd]), "NAME")
    times, back = (float(f"{n:.2g}") for n in (factor, 1 / factor if odd == "larger" else factor))
    guess = f"factor = {back:g}  # This is a guess. Put the exact factor of the units."
    return (
        f"{at_sites(list(findings[odd]))}: the values of {name!r} are about {times:g} "
        f"times {odd} than at the other {counted(len(findings[usual]), 'site')}, as in another "
        f"unit. Convert them in the study file:{_of_site(example, name, guess)}{_unless_real(name)}"
    )


def _other_codes(variable: Variable, findings: Reports, uses: Ints2) -> Iterator[str]:
    """`uses` begins, for each level, with the sites that have the variable and those that use
    it."""
    name, levels = variable.name, variable.levels
    recode = 'recode = { "ITS CODE" = "THE STUDY\'S LEVEL" }  # for each of its codes'
    sites_by_levels: dict[frozenset[str], list[str]] = {}
    for site, absent in findings["lacks"].items():
        if len(held := frozenset(levels) - set(absent)) > 1:
            sites_by_levels.setdefault(held, []).append(site)
    comparable = len(levels) <= (MAX_NUMERIC_LEVELS if are_numbers(levels) else _MOST_CODED_LEVELS)
    users = dict(zip(levels, uses[:, 1].tolist(), strict=True))
    # Two levels that some site uses side by side are not two codes for the same thing.
    apart = [
        (a, b)
        for a, b in combinations(sites_by_levels, 2)
        if comparable and any(users[x] + users[y] <= uses[0, 0] for x, y in product(a - b, b - a))
    ]
    if apart:
        pair = sorted(apart[0], key=lambda held: -len(sites_by_levels[held]))
        written = " ".join(f"{at_sites(sites_by_levels[h])}: {quoted(sorted(h))}." for h in pair)
        yield (
            f"The sites write {name!r} with different codes. {written} Give them the same levels "
            f"in the study file:{_of_site(sites_by_levels[pair[1]][0], name, recode)}"
            + _unless_real(name)
        )
    elif lacking := findings["lacks outcome"]:
        site, absent = next(iter(lacking.items()))
        yield (
            f"{at_sites(list(lacking))}: the outcome {name!r} lacks a level that is common "
            f"elsewhere ({quoted(absent)}), as with other codes. Give all sites the same levels "
            f"in the study file:{_of_site(site, name, recode)}{_unless_real(name)}"
        )
    elif sites := list(findings["reversed"]):
        a, b = map(toml_string, levels)
        yield (
            f"{at_sites(sites)}: {name!r} runs the other way than at the other sites, as if "
            f"{levels[0]!r} and {levels[1]!r} had changed places. Ask which is meant, and for a "
            "site that has them the other way round, put this in the study file:"
            f"{_of_site(sites[-1], name, f'recode = {{ {a} = {b}, {b} = {a} }}')}"
            + _unless_real(name)
        )


def _flag(variable: Variable, findings: Reports, named: bool) -> Iterator[str]:
    """A constant that the user has not `named` is doubted only if its value means yes."""
    name, levels = variable.name, variable.levels
    # Beside other levels, only a site that also lacks one beyond chance writes a flag.
    flags = {
        site: value
        for site, (value,) in findings["flag"].items()
        if (len(levels) == 1 and (named or means_yes(value)))
        or (means_yes(value) and site in findings["lacks"])
    }
    if flags:
        site, value = next(iter(flags.items()))
        no = next((level for level in levels if label_key(level) != label_key(value)), None)
        recode = blank_as_no(value, no)
        fix, confirm = _of_all(name, recode), f"levels = [{toml_string(value)}]"
        if no:
            fix, confirm = _of_site(site, name, recode), "sites_differ = true"
        yield (
            f"{at_sites(list(flags))}: {name!r} is {value!r} or blank, and a blank is read as "
            f"missing. If it means no, say so in the study file:{fix}\nIf it does mean missing, "
            f"confirm it{'' if no else ', and list any other level too'}:{_of_all(name, confirm)}"
        )


def _unusable(name: str, findings: Reports, outcome: str | None, wild: int) -> Iterator[str]:
    if untimed := findings["untimed"]:
        yield (
            f"{at_sites(list(untimed))}: the patients whose {outcome!r} is "
            f"{quoted(next(iter(untimed.values())))} have no {name!r}. Every patient needs a time: "
            "that of the event, or else that of the last follow-up. Export both in one column, or "
            "derive it from two dates in the study file:"
            + _of_all(name, 'days_between = ["START", "END"]')
        )
    if wild:
        yield (
            f"At {counted(wild, 'site')}, {name!r} has values far beyond all the others, or zeros "
            "that lie apart and may stand for missing. They would sway the estimate. `fedcd check` "
            "at each site shows them. Correct the file, or "
            "give the plausible range in the study file, which keeps them if it includes them:"
            + _of_all(name, "range = [LOWEST, HIGHEST]")
        )


def _check_outcome_levels(outcome: Variable, study: Study) -> None:
    """A level such as "unknown" would count as no event."""
    if study.spec(outcome.name).levels or outcome.cuts is not None:
        return
    numbers = sorted(n for level in outcome.levels if (n := as_number(level)) is not None)
    codes = missing_words(set(map(label_key, outcome.levels)))
    codes += [label_key(str(code)) for code in missing_numbers(np.array(numbers))]
    if codes and len(outcome.levels) > 2:
        missing = f"missing = {toml_array(codes)}"
        raise InputError(
            f"The outcome {outcome.name!r} holds {quoted(codes)}, often a code for missing, which "
            f"would count as a known outcome. Say so in the study file:"
            f"{_of_all(outcome.name, missing)}\nIf it is a real level, list all `levels` there."
        )
