"""Search the release in a result of fed-dp again. No site takes part, so it costs no privacy."""

import os

from fedcd.discovery.private.moments import NoisyCovariances
from fedcd.discovery.private.search import release_result, search_release
from fedcd.discovery.registry import resolve
from fedcd.federation.cost import Cost
from fedcd.model.result import Result
from fedcd.report.folder import check_folder
from fedcd.study.declared import declared_schema
from fedcd.study.errors import InputError
from fedcd.study.paths import user_path
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study, StudySource, load_study
from fedcd.study.text import name_key, quoted

_OF_THE_SEARCH = {"randomised", "label"}
"""The keys of a variable that had no say in what the sites counted."""


def search(
    result: Result | str | os.PathLike[str],
    *,
    study: StudySource = None,
    max_parents: int | None = None,
    site_effects: str | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> Result:
    """Learn a graph again from the noisy release that a result of fed-dp holds.

    Args:
        result: The result, or its folder.
        study: A study whose knowledge replaces the earlier one's. It may hold nothing else.
        max_parents: As for `learn`. By default it is as it was, like the next.
        site_effects: "on" or "off".
        out: A folder to save the new result in.
        overwrite: Whether to replace an earlier result in that folder.

    Raises:
        InputError: The result holds no release, or the study changes what the sites counted.
    """
    earlier = Result.of(result)
    if earlier.privacy is None:
        raise InputError("Only a result of fed-dp holds a release. Use `fedcd learn` for others.")
    if out is not None:
        check_folder(user_path(out), overwrite)
    known = earlier.declared if study is None else _with_knowledge(earlier.declared, study)
    changed = {"max_parents": max_parents, "site_effects": site_effects}
    values = {key: value for key, value in earlier.settings.items() if key in Settings.model_fields}
    values |= {key: value for key, value in changed.items() if value is not None}
    settings = resolve(Settings.checked(**values), known)

    covariances = NoisyCovariances(declared_schema(known), earlier.privacy.release)
    cost = Cost()
    cost.start_learning()
    try:
        graph = search_release(covariances, known, settings)
        new = release_result(covariances, earlier.privacy, graph, known, settings, cost)
    except (ValueError, IndexError):
        raise InputError("The result's release is damaged. Use it as fedcd wrote it.") from None
    new = new.with_settings(**earlier.settings | new.settings).with_total_seconds(cost.seconds)
    if out is not None:
        new.save(out, overwrite=overwrite)
    return new


def _with_knowledge(earlier: Study, source: StudySource) -> Study:
    study = load_study(source)
    variables, spelling = dict(earlier.variables), {name_key(n): n for n in earlier.variables}
    strangers = [
        n for n in (*study.variables, *study.knowledge.names()) if name_key(n) not in spelling
    ]
    if strangers:
        raise InputError(
            f"The release has no variable {quoted(dict.fromkeys(strangers))}. It has "
            f"{quoted(variables, 30)}."
        )
    for name, spec in study.variables.items():
        before = variables[declared := spelling[name_key(name)]]
        if any(
            getattr(spec, k) != getattr(before, k) for k in spec.model_fields_set - _OF_THE_SEARCH
        ):
            raise InputError(
                f"The study declares {name!r} otherwise than the one that the sites counted by. "
                "Only knowledge can change without a new run, so put that variable back."
            )
        variables[declared] = before.model_copy(update=spec.model_dump(include=_OF_THE_SEARCH))
    changed = earlier.model_copy(update={"variables": variables, "knowledge": study.knowledge})
    return load_study(changed.model_dump(mode="json", exclude_defaults=True))
