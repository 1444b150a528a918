"""The public Python interface."""

import csv
import inspect
import io
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeAlias, TypeVar

from fedcd.data.reading import read_table
from fedcd.data.splitting import split
from fedcd.deployment.engines.local import run_local
from fedcd.deployment.engines.policy_trial import load_policy, run_under_policy
from fedcd.deployment.progress import never_silent
from fedcd.discovery.registry import resolve
from fedcd.discovery.validation.grid import first_of_grid, grid
from fedcd.estimation.question import adjustment, narrowed
from fedcd.model.edge import Edge
from fedcd.report.effect_result import EffectResult
from fedcd.report.folder import check_folder
from fedcd.report.questions import predict, query
from fedcd.report.result import Result, record_of
from fedcd.report.search_again import search
from fedcd.site.sources import FileSource, Source, TableSource
from fedcd.study.errors import FedcdError, InputError
from fedcd.study.notices import printed
from fedcd.study.settings import LearningSettings, Settings, choose
from fedcd.study.study_file import Study, StudySource, load_study
from fedcd.study.text import name_key, printable, tidy

if TYPE_CHECKING:
    import pandas as pd

__all__ = [
    "Edge",
    "EffectResult",
    "FedcdError",
    "InputError",
    "Result",
    "effect",
    "learn",
    "predict",
    "query",
    "search",
    "validate",
]

Data: TypeAlias = "pd.DataFrame | str | os.PathLike[str]"

P = ParamSpec("P")
R = TypeVar("R", Result, EffectResult)


def _run_ray(*arguments: Any) -> Result | EffectResult:
    from fedcd.deployment.engines.ray import (
        run_ray,  # Importing Flower takes longer than most local runs.
    )

    return run_ray(*arguments)


_ENGINES: dict[str, Callable[..., Result | EffectResult]] = {"local": run_local, "ray": _run_ray}


def _with_settings(function: Callable[P, Result]) -> Callable[P, Result]:
    """Show `**settings` to `help` and `inspect` as the keyword arguments that it stands for."""
    signature = inspect.signature(function)
    *own, _settings = signature.parameters.values()
    added = LearningSettings.parameters([parameter.name for parameter in own])
    full = signature.replace(parameters=[*own, *(parameter for parameter, _ in added)])

    @wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> Result:
        full.bind(*arguments, **keywords)  # An unknown keyword is a TypeError, as it always is.
        return function(*arguments, **keywords)

    lines = "".join(f"        {parameter.name}: {text}\n" for parameter, text in added)
    checked.__doc__ = f"{function.__doc__}\n    Settings:\n{lines}"
    checked.__signature__ = full  # type: ignore[attr-defined]
    return checked


@_with_settings
def learn(
    sites: "Mapping[str, Data] | Data",
    *,
    study: StudySource = None,
    engine: str = "local",
    policy: str | os.PathLike[str] | None = None,
    site_variable: str | None = None,
    site_column: str | None = None,
    blank_site: str | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Result:
    """Learn one causal graph across sites, correcting for each site's own missing values.

    Args:
        sites: Maps each site's name to a DataFrame or a path. A single table is one site, or with
            `site_column` several.
        study: The path of a study file, or a mapping with the same keys.
        engine: "local" runs in this process, and "ray" as a Flower simulation.
        policy: The path of a site file. Every site then applies its `[policy]`, as in a
            deployment, and the last notices say what that changed in the graph.
        site_variable: Adds each row's site as a variable of this name.
        site_column: The column that says which site each row of a single table belongs to.
        blank_site: The site of the rows in which that column is empty.
        out: A folder to save the result in.
        overwrite: Whether to replace an earlier result in that folder.
        progress: Whether to print rounds and notices on standard error.

    Raises:
        InputError: A file, the study or a setting is wrong.
        FedcdError: The run failed for another reason.
    """
    loaded = _study(study, site_variable, site_column)
    resolved = resolve(Settings.checked(**settings), loaded)
    sources = partial(_sources, sites, loaded, site_column, blank_site)
    return _run(Result, sources, loaded, resolved, engine, out, overwrite, progress, policy)


@_with_settings
def validate(
    sites: "Mapping[str, Data] | Data",
    *,
    study: StudySource = None,
    target: str | None = None,
    strategy: str | Sequence[str] | None = None,
    score: str | Sequence[str] | None = None,
    mixture: str | Sequence[str] | None = None,
    folds: int = 10,
    leave_site_out: bool = False,
    engine: str = "local",
    site_variable: str | None = None,
    site_column: str | None = None,
    blank_site: str | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Result:
    """Learn a graph as `learn` does, and cross-validate it against other settings.

    The result's `validation` has each site's own graphs, and for every combination of strategy,
    score and mixture, its likelihood, edge confidence and AUC in and out of sample. The graph is
    that of the first combination. The arguments that are not listed here are those of `learn`.

    Args:
        target: The variable to predict. Without one there is no AUC.
        strategy: One or more. The default is "fed-hc-aipw" and "fed-hc-ipw".
        score: One or more. The default is every score of each strategy.
        mixture: One or more. The default is all four, "LS" first.
        folds: The folds of the cross-validation. Each holds a part of every site.
        leave_site_out: Also predict the target at each site from a model of the other sites.

    Raises:
        InputError: A file, the study or a setting is wrong.
        FedcdError: The run failed for another reason.
    """
    loaded = _study(study, site_variable, site_column)
    asked = Settings.checked(
        validation=True,
        target=target,
        grid_strategies=_with_commas(strategy),
        grid_scores=_with_commas(score),
        grid_mixtures=_with_commas(mixture),
        folds=folds,
        leave_site_out=leave_site_out,
        **settings,
    )
    resolved = resolve(first_of_grid(asked), loaded)
    grid(resolved)  # A wrong grid is refused before any file is read.
    sources = partial(_sources, sites, loaded, site_column, blank_site)
    return _run(Result, sources, loaded, resolved, engine, out, overwrite, progress)


def effect(
    sites: "Mapping[str, Data] | Data",
    *,
    treatment: str,
    outcome: str,
    adjust: str | Sequence[str] | None = None,
    graph: Result | str | os.PathLike[str] | None = None,
    randomised: bool = False,
    treated: str | float | None = None,
    control: str | float | None = None,
    event: str | float | None = None,
    time: str | None = None,
    horizon: float | None = None,
    knots: int | None = None,
    study: StudySource = None,
    engine: str = "local",
    site_column: str | None = None,
    blank_site: str | None = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> EffectResult:
    """Estimate the average effect of a treatment across sites, with its 95% interval.

    The estimate is doubly robust, and adjusted for the site. The arguments that are not listed
    here are those of `learn`.

    Args:
        treatment: The variable whose effect is wanted.
        outcome: A measurement, a variable with two levels, or with `time` the event's indicator.
        adjust: The confounders.
        graph: A learned result or its folder, from which to take them instead. Its study is the
            default for `study`.
        randomised: Whether the treatment was randomised. `adjust` then only adds precision.
        treated: The treated arm's level. It is needless for 0/1, no/yes and the like.
        control: The control arm's level.
        event: The outcome's level whose risk is wanted, if it is not obvious.
        time: The follow-up time.
        horizon: The time by which the risks are taken.
        knots: Of each measurement's spline: 3 to 5, or 0 for a line. By default, as the rows allow.

    Raises:
        InputError: A file or an argument is wrong, or these patients cannot answer the question.
        FedcdError: The run failed for another reason.
    """
    if study is None and graph:
        study = record_of(graph).study
    loaded = _study(study, None, site_column)
    if site_column is not None:  # Among the covariates, it then stands for the site.
        loaded = loaded.model_copy(update={"site_variable": site_column})
    levels = {"treated": treated, "control": control, "event": event}
    with tempfile.TemporaryDirectory() as scratch:
        if isinstance(graph, Result):  # Every engine reads the graph from a file.
            text, graph = graph.to_json(), Path(scratch, "result.json")
            graph.write_text(text)
        asked = Settings.checked(
            treatment=treatment,
            outcome=outcome,
            adjust=adjust if isinstance(adjust, str) else _quoted_list(adjust),
            graph=str(Path(graph).expanduser().absolute()) if graph else None,
            randomised=randomised,
            **{name: None if level is None else str(level) for name, level in levels.items()},
            time=time,
            horizon=horizon,
            knots=knots,
            seed=seed,
        )
        if not asked.treatment:
            raise InputError("An effect needs a treatment and an outcome.")
        # The user holds these files, so a fault in a column that is not used need not stop them.
        needed = narrowed(loaded, asked, adjustment(loaded, asked).names)
        sources = partial(_sources, sites, loaded, site_column, blank_site)
        return _run(EffectResult, sources, needed, asked, engine, out, overwrite, progress)


def _quoted_list(names: Iterable[object] | None) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(() if names is None else names)
    return line.getvalue()


def _with_commas(names: object) -> object:
    return ",".join(map(str, names)) if isinstance(names, list | tuple) else names


def _study(source: StudySource, site_variable: str | None, site_column: str | None) -> Study:
    """The study, with the site as a variable or not."""
    study = load_study(source)
    if site_variable is not None:
        if not isinstance(site_variable, str) or not tidy(site_variable):
            raise InputError("--site-variable needs a name for the new variable, such as Hospital.")
        study = study.model_copy(update={"site_variable": site_variable})
    if site_column is None or name_key(site_column) == name_key(study.site_variable or ""):
        return study
    # No site has this column once the table is split, though a drafted study declares it.
    key = name_key(site_column)
    variables = {name: spec for name, spec in study.variables.items() if name_key(name) != key}
    exclude = tuple(name for name in study.exclude if name_key(name) != key)
    return study.model_copy(update={"variables": variables, "exclude": exclude})


def _run(
    kind: type[R],
    sources: Callable[[], dict[str, Source]],
    study: Study,
    settings: Settings,
    engine: str,
    out: str | os.PathLike[str] | None,
    overwrite: bool,
    progress: bool,
    policy: str | os.PathLike[str] | None = None,
) -> R:
    run = _ENGINES[choose("engine", engine, _ENGINES)]
    if policy is not None:
        if run is not run_local:
            raise InputError("--policy runs on the local engine only. Leave out --engine.")
        run = partial(run_under_policy, load_policy(Path(policy)))
    if out is not None:
        out = Path(out).expanduser()
        check_folder(out, overwrite, effect=kind is EffectResult)

    def say(line: str) -> None:
        if progress:
            print(printable(line), file=sys.stderr, flush=True)

    with never_silent(say, "Reading the data") as tell:
        result = run(sources(), study, settings, tell)
    assert isinstance(result, kind)
    for line in printed(result.notices):
        say(line)
    if out is not None:
        with never_silent(say, "Writing the report"):
            result.save(out, overwrite=overwrite)
    return result


def _sources(
    sites: "Mapping[str, Data] | Data",
    study: Study,
    site_column: str | None,
    blank_site: str | None,
) -> dict[str, Source]:
    if not isinstance(sites, Mapping):
        sites = {Path(sites).stem if isinstance(sites, str | os.PathLike) else "data": sites}
    named = {str(name): data for name, data in sites.items()}
    if not named or len(named) < len(sites) or not all(0 < len(name) <= 200 for name in named):
        raise InputError("Give one site or more, each with its own name of 1 to 200 characters.")
    if site_column is None and blank_site is not None:
        raise InputError("--blank-site goes with --site-column. Give both or neither.")
    if site_column is not None and len(named) > 1:
        raise InputError("--site-column splits one table. Give one, or leave the option out.")
    sources = {name: _source(name, data, study) for name, data in named.items()}
    if site_column is None:
        return dict(sources)
    ((name, whole),) = sources.items()
    # Patients are looked for only after the split, since each site may number its own from 1.
    options = study.file_options(name)
    table = whole.table if isinstance(whole, TableSource) else read_table(whole.path, options)
    tables = split(table, site_column, blank_site)
    return {site: TableSource(table) for site, table in tables.items()}


def _source(name: str, data: Data, study: Study) -> FileSource | TableSource:
    if isinstance(data, str | os.PathLike):
        if not (path := Path(data).expanduser()).is_file():
            raise InputError(f"There is no file {data}. Check the path.")
        return FileSource(path.absolute())
    if not hasattr(data, "iloc") or not hasattr(data, "columns"):
        raise InputError(
            f"Site {name} is given as {type(data).__name__}. Map each site's name to a pandas "
            "DataFrame or a path."
        )
    return TableSource(read_table(data, study.file_options(name), f"DataFrame {name!r}"))
