"""Turn the user's words into variables and levels that the sites have agreed on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from fedcd.federation.agreement.variables import agree
from fedcd.federation.plan import Answers, Plan, relay
from fedcd.model.adjustment import Adjustment, from_graph, later_than
from fedcd.model.directions import descendants
from fedcd.model.edge import Edge
from fedcd.model.result import Result
from fedcd.study.errors import InputError
from fedcd.study.knowledge import Knowledge
from fedcd.study.levels import event_level, treated_level
from fedcd.study.notices import Notice, note, warning
from fedcd.study.schema import Variable
from fedcd.study.settings import EffectSettings
from fedcd.study.study_file import Study
from fedcd.study.text import as_number, at_sites, label_key, listing, name_key, suggestion
from fedcd.sums.description import Describe, Profile
from fedcd.sums.effects.requests import Question
from fedcd.sums.request import Request

_MOST_NUMERIC_DUMMIES = 5
"""An undeclared covariate with more different numbers than this is a score, and not a code."""
_SMALL_SITE = 20
"""A site with fewer rows may lack a variable by chance. It is left out, and stops nothing."""


@dataclass(frozen=True)
class Asked:
    variables: tuple[Variable, ...]
    """In the order of their roles."""
    question: Question
    sites: Mapping[str, int]
    notices: list[Notice]

    def place(self, name: str) -> int:
        return [name_key(variable.name) for variable in self.variables].index(name_key(name))


def _declared_name(study: Study, name: str) -> str:
    for own, spec in study.variables.items():
        if name_key(name) in map(name_key, (own, *spec.aliases)):
            return own
    return name


def roles(study: Study, settings: EffectSettings) -> list[str]:
    named = (settings.treatment, settings.outcome, settings.time)
    return [_declared_name(study, name) for name in named if name]


def is_randomised(study: Study, settings: EffectSettings) -> bool:
    return settings.randomised or study.spec(_declared_name(study, settings.treatment)).randomised


def adjustment(study: Study, settings: EffectSettings) -> Adjustment:
    """The covariates that the settings ask for. One that can follow the treatment is refused."""
    treatment, outcome, *time = named = roles(study, settings)
    if not (settings.covariates or settings.graph or is_randomised(study, settings)):
        raise InputError(
            "Say how confounding is dealt with: name the confounders with --adjust, take them from "
            "a learned result with --graph, or declare the treatment --randomised."
        )
    if settings.graph:
        found = from_graph(Result.load(settings.graph), treatment, outcome, *time)
    else:
        names = {name_key(own := _declared_name(study, name)): own for name in settings.covariates}
        names.pop(name_key(study.site_variable or ""), None)
        found = Adjustment({names[key]: "named with --adjust" for key in sorted(names)})
    keys = list(map(name_key, [*named, *found.names]))
    if twice := [name for name in named if keys.count(name_key(name)) > 1]:
        raise InputError(f"{twice[0]!r} is named twice. Give each variable one role.")
    required = [Edge(name_key(a), name_key(b)) for a, b in study.knowledge.required]
    after = descendants(required, keys[:2]) | set(
        map(name_key, later_than(study.knowledge.tiers, treatment))
    )
    if late := [repr(name) for name in found.names if name_key(name) in after]:
        raise InputError(
            f"By the study's [knowledge], {listing(late)} can follow {treatment!r}. Adjusting for "
            "what follows a treatment hides a part of its effect, or makes up one. Adjust only for "
            "what was settled before it."
        )
    if name_key(treatment) in map(name_key, later_than(study.knowledge.tiers, outcome)):
        raise InputError(
            f"The study's tiers put {outcome!r} before {treatment!r}, so the treatment cannot "
            "cause it. Swap the two, or correct the tiers."
        )
    return found


def narrowed(study: Study, settings: EffectSettings, covariates: Sequence[str]) -> Study:
    """The study with only the variables of the question, and the follow-up time as a number."""
    named = roles(study, settings)
    specs = {
        own: study.spec(own) for own in (_declared_name(study, n) for n in (*named, *covariates))
    }
    for time in named[2:]:
        specs[time] = specs[time].model_copy(update={"type": "continuous", "levels": None})
    kept = {"variables": specs, "only_declared": True, "exclude": (), "knowledge": Knowledge()}
    return study.model_copy(update=kept)


def agree_on_question(
    study: Study, settings: EffectSettings, covariates: Sequence[str]
) -> Plan[Asked]:
    """The sites are sent the study as it is, since they may have approved just that one."""
    narrow = narrowed(study, settings, covariates)

    def ask(request: Request) -> Plan[Answers]:
        answers = yield request.model_copy(update={"study": study})
        if isinstance(request, Describe):
            return replace(answers, by_site=_only(answers.by_site, list(narrow.variables), study))
        return answers

    agreement = yield from relay(agree(narrow, discrete=False), ask)
    agreed = {name_key(variable.name): variable for variable in agreement.schema}
    treatment, outcome, *others = (agreed[name_key(name)] for name in narrow.variables)
    notices = [notice for notice in agreement.notices if notice.code != "constant"]

    spec = narrow.spec(next(iter(narrow.variables)))
    if treatment.continuous and isinstance(spec.bins, tuple):
        treatment = Variable.binned(treatment.name, spec.bins, spec.closed)
    control, treated = _arms(treatment, settings, study, notices)
    if not settings.event and not settings.time and _is_score(outcome, study, 2):
        notices.append(
            note(
                "outcome-as-number",
                f"{outcome.name!r} has few values, and was taken as a number all the same.",
                outcome.name,
            )
        )
        outcome = Variable(name=outcome.name, levels=(), continuous=True)
    others = [
        Variable(name=v.name, levels=(), continuous=True)
        if _is_score(v, study, _MOST_NUMERIC_DUMMIES)
        else v
        for v in others
    ]
    event = _event(outcome, settings, study, notices)
    question = Question(control=control, treated=treated, event=event, horizon=settings.horizon)
    return Asked((treatment, outcome, *others), question, agreement.sites, notices)


def _only(
    profiles: Mapping[str, Profile], names: Sequence[str], study: Study
) -> dict[str, Profile]:
    """The sites' descriptions of these variables. Every site must have each of them."""
    held = {site: {name_key(c.name): c for c in own.columns} for site, own in profiles.items()}
    for name in names:
        key = name_key(name)
        if not any(key in own for own in held.values()):
            unused = {other for own in profiles.values() for other in own.unused}
            if key in map(name_key, unused):
                raise InputError(f"The study leaves out {name!r}. Declare it there to use it.")
            known = sorted({*unused, *(c.name for own in profiles.values() for c in own.columns)})
            raise InputError(
                f"No site has a column {name!r}.{suggestion(name, known)} They have "
                f"{listing(known, 20)}."
            )
        lacking = [
            site
            for site, own in held.items()
            if (key not in own or not own[key].observed)
            and (key not in own or profiles[site].rows >= _SMALL_SITE)
        ]
        if lacking:
            raise InputError(
                f"{at_sites(lacking)}: no value of {name!r}, so no patient there can be compared "
                "as the question asks. Leave out the site, or the variable if it confounds "
                "nothing. If the column has another name there, list that under `aliases` in the "
                "study file."
            )
    wanted = set(map(name_key, names))
    ignored = {c.name for own in held.values() for key, c in own.items() if key not in wanted}
    return {
        site: own.model_copy(
            update={
                "columns": tuple(c for key, c in held[site].items() if key in wanted),
                "unused": (),
                "notices": tuple(n for n in own.notices if ignored.isdisjoint(n.variables)),
            }
        )
        for site, own in profiles.items()
    }


def _is_score(variable: Variable, study: Study, most_levels: int) -> bool:
    spec = study.spec(variable.name)
    numeric = all(as_number(level) is not None for level in variable.levels)
    return numeric and len(variable.levels) > most_levels and not (spec.type or spec.levels)


def _level(variable: Variable, label: str, study: Study) -> int:
    keys = list(map(label_key, variable.levels))
    recoded = {label_key(code): to for code, to in study.spec(variable.name).recode.items()}
    for spelling in (label, recoded.get(label_key(label), label)):
        if label_key(spelling) in keys:
            return keys.index(label_key(spelling))
    raise InputError(
        f"{label!r} is not a level of {variable.name!r}.{suggestion(label, variable.levels)} "
        f"Choose from: {listing(map(repr, variable.levels), 20)}."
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
            f"There is one arm only: {name!r} is always {listing(map(repr, levels)) or 'missing'}. "
            "An effect needs treated patients and controls."
        )
    control, treated = (
        _level(treatment, own, study) if own else None
        for own in (settings.control, settings.treated)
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
            f"{listing(map(repr, levels), 20)}."
        )
    if others := [repr(level) for k, level in enumerate(levels) if k not in (control, treated)]:
        notices.append(
            note(
                "other-arms",
                f"The patients whose {name!r} is {listing(others)} are not in the comparison.",
                name,
            )
        )
    return control, treated


def _event(
    outcome: Variable, settings: EffectSettings, study: Study, notices: list[Notice]
) -> int | None:
    name, levels = outcome.name, outcome.levels
    if outcome.continuous:
        if settings.time or settings.event:
            raise InputError(
                f"The outcome {name!r} is a measurement. With --time or --event, it must be the "
                "indicator of the event, such as 0 and 1."
            )
        return None
    if len(levels) < 2:
        raise InputError(f"The outcome {name!r} is the same for every patient. Choose another.")
    if settings.event:
        event = _level(outcome, settings.event, study)
    elif len(levels) == 2 and (usual := event_level(levels)) in levels:
        event = levels.index(usual)
    elif len(levels) == 2 and not settings.time:
        event = 1
        notices.append(
            note(
                "event-level",
                f"The risks are those of {name} = {levels[1]}. --event chooses the other level.",
                name,
            )
        )
    else:
        raise InputError(
            f"Say which level of the outcome {name!r} is the event, with --event. It has "
            f"{listing(map(repr, levels), 20)}."
        )
    if settings.time and len(levels) > 2:
        notices.append(
            warning(
                "competing-event",
                f"Every value of {name!r} but {levels[event]} counts as censored. If one is a "
                "competing event, the risks are those of a world without it, and higher than the "
                "real ones.",
                name,
            )
        )
    return event
