"""Turn the user's words about an effect into variables and levels that the sites have agreed on."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from fedcd.estimation.cohort import Cohort
from fedcd.estimation.columns import (
    Columns,
    as_measurement,
    declared_name,
    declared_names,
    describe_columns,
    has_numeric_levels,
)
from fedcd.federation.agreement.comparison import compare_sites
from fedcd.federation.plan import Plan
from fedcd.model.adjustment import Adjustment, from_graph, later_than, with_tiers
from fedcd.model.directions import descendants
from fedcd.model.edge import Edge
from fedcd.model.result import Result
from fedcd.study.errors import InputError
from fedcd.study.levels import event_level, is_censoring, is_death, marks_censoring, treated_level
from fedcd.study.notices import Notice, note
from fedcd.study.schema import Variable
from fedcd.study.settings import NONE, EffectSettings, OutcomeSettings, names_in
from fedcd.study.study_file import Study
from fedcd.study.text import label_key, name_key, quoted, suggestion
from fedcd.sums.estimation.follow_up import FollowUp
from fedcd.sums.estimation.predictors import Condition
from fedcd.sums.sample import Group, Sample

TREATMENT, OUTCOME, TIME = range(3)
"""Places among the cohort's variables. The covariates come after these and any competing event."""
_MOST_WITNESSES = 10
_HIDDEN_LEVEL = (
    "A policy hides a level that is rare at every site. If there is one, list the variable's "
    "`levels` in the study file."
)
_DEATH_COLUMN = re.compile(r"death|died|dead|deceased|mortal|(?<![a-z])dth|dth$")


@dataclass(frozen=True)
class Outcome:
    kind: Literal["binary", "continuous", "ordered", "survival"]
    place: int
    event: int | None = None
    follow_up: FollowUp | None = None
    censored: tuple[str, ...] = ()
    competing: tuple[str, ...] = ()
    """Those two say in words what ends a follow-up without the event."""


@dataclass(frozen=True)
class Question:
    columns: Columns
    cohort: Cohort
    arm_levels: tuple[int, int]
    """The control arm and the treated one. Every pair of arms is in this order."""
    outcome: Outcome
    notices: list[Notice]

    def arm(self, arm: int) -> Condition:
        return Condition(variable=TREATMENT, levels=(self.arm_levels[arm],))

    def arm_name(self, arm: int) -> str:
        treatment = self.cohort.variables[TREATMENT]
        return f"{treatment.name} = {treatment.levels[self.arm_levels[arm]]}"


def outcome_names(study: Study, settings: OutcomeSettings) -> list[str]:
    """The outcome, and then any time and any competing event."""
    competing = "" if name_key(settings.competing) == NONE else settings.competing
    return [declared_name(study, n) for n in (settings.outcome, settings.time, competing) if n]


def _roles(study: Study, settings: EffectSettings) -> list[str]:
    return [declared_name(study, settings.treatment), *outcome_names(study, settings)]


def is_randomised(study: Study, settings: EffectSettings) -> bool:
    return settings.randomised or study.spec(declared_name(study, settings.treatment)).randomised


def adjustment(study: Study, settings: EffectSettings) -> Adjustment:
    """The covariates that the settings ask for. One that can follow the treatment is refused."""
    treatment, outcome, *_ = named = _roles(study, settings)
    if not (settings.adjust or settings.graph or is_randomised(study, settings)):
        raise InputError(
            "Say how confounding is dealt with: name the confounders with --adjust, take them from "
            "a learned result with --graph, or declare the treatment --randomised."
        )
    if settings.graph:
        graph = with_tiers(Result.load(settings.graph), study.knowledge.tiers)
        chosen = from_graph(graph, *named, randomised=is_randomised(study, settings))
    else:
        names = sorted(declared_names(study, settings.adjust), key=name_key)
        chosen = Adjustment(dict.fromkeys(names, "named with --adjust"))
    chosen = chosen.also(declared_names(study, settings.by), "named with --by")
    keys = list(map(name_key, [*named, *chosen.names]))
    if twice := [name for name in named if keys.count(name_key(name)) > 1]:
        raise InputError(f"{twice[0]!r} is named twice. Give each variable one role.")
    required = [Edge(name_key(a), name_key(b)) for a, b in study.knowledge.required]
    after = descendants(required, keys[:2]) | set(
        map(name_key, later_than(study.knowledge.tiers, treatment))
    )
    if late := [name for name in chosen.names if name_key(name) in after]:
        raise InputError(
            f"By the study's [knowledge], {quoted(late)} can follow {treatment!r}. Adjusting for "
            "what follows a treatment hides a part of its effect, or makes up one. Adjust only for "
            "what was settled before it."
        )
    if name_key(treatment) in map(name_key, later_than(study.knowledge.tiers, outcome)):
        raise InputError(
            f"The study's tiers put {outcome!r} before {treatment!r}, so the treatment cannot "
            "cause it. Swap the two, or correct the tiers."
        )
    return chosen


def agree_on_question(
    study: Study, settings: EffectSettings, covariates: Sequence[str]
) -> Plan[Question]:
    roles = _roles(study, settings)
    covariates = [declared_name(study, name) for name in covariates]
    columns = yield from describe_columns(study, [*roles, *covariates])
    times = roles[TIME : TIME + 1]
    variables, notices = yield from columns.agree_on([*roles, *covariates], times, covariates)
    notices += yield from compare_columns(columns, variables, roles[OUTCOME], *times)
    treatment, spec = variables[TREATMENT], study.spec(roles[TREATMENT])
    if treatment.continuous and isinstance(spec.bins, tuple):
        variables[TREATMENT] = treatment = Variable.binned(treatment.name, spec.bins, spec.closed)
    arm_levels = _arms(treatment, settings, study, notices)
    outcome = read_outcome(columns, variables, OUTCOME, settings, notices)
    sample = Sample()
    if len(treatment.levels) > 2:
        sample = Sample(group=Group(variable=treatment, levels=arm_levels, or_missing=True))
    return Question(columns, Cohort(study, sample, tuple(variables)), arm_levels, outcome, notices)


def compare_columns(
    columns: Columns,
    variables: Sequence[Variable],
    outcome: str | None = None,
    time: str | None = None,
    *,
    linear: bool = False,
) -> Plan[list[Notice]]:
    """Compare the sites. A few other measurements help to show a column that one has reversed."""
    others = [
        name
        for name in columns.auxiliary_candidates(variable.name for variable in variables)
        if any(profile.measured for profile in columns.by_site(name).values())
        and not any(profile.words for profile in columns.by_site(name).values())
    ]
    sites, witnesses = len(columns.profiles), others[:_MOST_WITNESSES]
    in_a_table = linear or outcome is None
    return compare_sites(
        columns.study, variables, sites, outcome, time, witnesses, linear, in_a_table
    )


def _level(variable: Variable, label: str, study: Study) -> int:
    keys = list(map(label_key, variable.levels))
    recoded = {label_key(code): to for code, to in study.spec(variable.name).recode.items()}
    for spelling in (label, recoded.get(label_key(label), label)):
        if label_key(spelling) in keys:
            return keys.index(label_key(spelling))
    raise InputError(
        f"{label!r} is not a level of {variable.name!r}.{suggestion(label, variable.levels)} "
        f"Choose from: {quoted(variable.levels, 20)}."
    )


def _arms(
    treatment: Variable, settings: EffectSettings, study: Study, notices: list[Notice]
) -> tuple[int, int]:
    name, levels = treatment.name, treatment.levels
    if treatment.continuous:
        raise InputError(
            f"The treatment {name!r} is a measurement, and two arms are needed. Give it cut points "
            "with `bins` in the study file."
        )
    if len(levels) < 2:
        raise InputError(
            f"There is one arm only: {name!r} is always {quoted(levels) or 'missing'}. An effect "
            f"needs treated patients and controls. {_HIDDEN_LEVEL}"
        )
    control, treated = (
        _level(treatment, label, study) if label else None
        for label in (settings.control, settings.treated)
    )
    if len(levels) == 2:
        if control is None and treated is None and (usual := treated_level(levels)) in levels:
            treated = levels.index(usual)
        if control is None and treated is not None:
            control = 1 - treated
        if treated is None and control is not None:
            treated = 1 - control
    if control is None or treated is None or control == treated:
        raise InputError(
            f"Say which two levels of {name!r} to compare, with --treated and --control. It has "
            f"{quoted(levels, 20)}."
        )
    if others := [level for k, level in enumerate(levels) if k not in (control, treated)]:
        text = f"The patients whose {name!r} is {quoted(others)} are not in the comparison."
        notices.append(note("other-arms", text, name))
    return control, treated


def read_outcome(
    columns: Columns,
    variables: list[Variable],
    place: int,
    settings: OutcomeSettings,
    notices: list[Notice],
) -> Outcome:
    """Any time follows the outcome among `variables`, and any competing event follows that."""
    name, levels = variables[place].name, variables[place].levels
    if variables[place].continuous:
        if settings.time or settings.event:
            raise InputError(
                f"The outcome {name!r} is a measurement. With --time or --event, it must be the "
                "indicator of the event, such as 0 and 1."
            )
        return Outcome("continuous", place)
    if len(levels) < 2:
        raise InputError(f"The outcome {name!r} is the same for every patient. {_HIDDEN_LEVEL}")
    spec = columns.study.spec(name)
    if len(levels) > 2 and not (settings.event or settings.time):
        if settings.ordered and not (spec.levels or has_numeric_levels(variables[place])):
            raise InputError(
                f"The order of the levels of {name!r} is not known. List them from the lowest to "
                f"the highest, as `levels` in the study file. They are {quoted(levels, 20)}."
            )
        if settings.ordered or (
            has_numeric_levels(variables[place]) and not (spec.type or spec.levels)
        ):
            text = (
                f"The outcome {name!r} was taken as ordered, from {levels[0]} up to {levels[-1]}."
            )
            notices.append(note("ordered-outcome", text, name))
            return Outcome("ordered", place)
    if settings.event:
        event = _level(variables[place], settings.event, columns.study)
    elif settings.time and marks_censoring(name):
        raise InputError(
            f"The name {name!r} suggests that it marks censoring, and not the event. Say which of "
            f"{quoted(levels, 20)} is the event, with --event. In CDISC's CNSR it is 0."
        )
    elif len(levels) == 2 and (usual := event_level(levels)) in levels:
        event = levels.index(usual)
    elif len(levels) == 2 and not settings.time:
        event = 1
        text = f"The risks are those of {name} = {levels[1]}. --event chooses the other level."
        notices.append(note("event-assumed", text, name))
    else:
        raise InputError(
            f"Say which level of the outcome {name!r} is the event, with --event"
            f"{'' if settings.time else ', or that its levels are --ordered'}. It has "
            f"{quoted(levels, 20)}."
        )
    if not settings.time:
        return Outcome("binary", place, event)
    return _survival(columns, variables, place, event, settings)


def _survival(
    columns: Columns, variables: list[Variable], place: int, event: int, settings: OutcomeSettings
) -> Outcome:
    status = variables[place]
    others = [k for k in range(len(status.levels)) if k != event]
    if settings.censored:
        censored = [_level(status, label, columns.study) for label in names_in(settings.censored)]
    else:
        censored = [k for k in others if is_censoring(status.levels[k])]
        if len(others) == 1 and not is_death(status.levels[others[0]]):
            censored = others
    if event in censored or (len(others) > 1 and not censored):
        raise InputError(
            f"Say which level of {status.name!r} means that the patient was censored, with "
            f"--censored. Of {quoted(status.levels, 20)}, any level but that one and the event is "
            "taken as a competing event."
        )
    competes = [k for k in others if k not in censored]
    competing = Condition(variable=place, levels=tuple(competes)) if competes else None
    if settings.competing and name_key(settings.competing) != NONE:
        if competes:
            raise InputError(
                f"{status.name!r} already has a competing event. Give all of them in that column, "
                "or list its other levels under --censored."
            )
        competing = _competing_column(variables, place + 2)
    elif not (competes or settings.competing):
        _ask_about_death(columns, status, status.levels[event])
    variables[place + 1] = as_measurement(variables[place + 1])

    def in_words(variable: int, levels: Sequence[int]) -> tuple[str, ...]:
        return tuple(
            f"{variables[variable].name} = {variables[variable].levels[k]}" for k in levels
        )

    return Outcome(
        "survival",
        place,
        event,
        FollowUp(
            time=place + 1, event=Condition(variable=place, levels=(event,)), competing=competing
        ),
        censored=in_words(place, censored),
        competing=in_words(competing.variable, competing.levels) if competing else (),
    )


def _competing_column(variables: Sequence[Variable], place: int) -> Condition:
    name, levels = variables[place].name, variables[place].levels
    if (happened := event_level(levels)) not in levels:
        raise InputError(
            f"The competing event {name!r} must be a column of 0 and 1, no and yes, or alive and "
            f"dead. Use `recode` in the study file to make it one."
        )
    return Condition(variable=place, levels=(levels.index(happened),))


def _ask_about_death(columns: Columns, status: Variable, event: str) -> None:
    """Taking a death for censoring gives the risk of a world in which nobody dies."""
    if _DEATH_COLUMN.search(name_key(status.name)) or is_death(event):
        return
    for name in filter(lambda name: _DEATH_COLUMN.search(name_key(name)), columns.names):
        if max(c.numbers + c.words for c in columns.by_site(name).values()) == 2:
            raise InputError(
                f"The study has a column {name!r}, which looks like death. A patient who died "
                f"cannot have {status.name!r} later, so taking them as censored makes the risk too "
                f"high. Add --competing {name}, or --competing {NONE} if the event includes death "
                "or that column is something else."
            )


def about_unknown_follow_up(cohort: Cohort, outcome: Outcome) -> Iterator[Notice]:
    if follow_up := outcome.follow_up:
        places = (follow_up.time, outcome.place)
        if any(cohort.summaries[place].observed < cohort.patients for place in places):
            names = [cohort.variables[place].name for place in places]
            share = 1 - min(cohort.summaries[place].observed for place in places) / cohort.patients
            yield note(
                "follow-up-unknown",
                f"{names[0]!r} or {names[1]!r} is missing for {max(share, 0.01):.0%} of the "
                "patients. They count as censored at the start.",
                *names,
            )
