"""The public Python interface."""

import inspect
import os
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeAlias, TypeVar

from fedcd.data.reading import read_table
from fedcd.data.splitting import split
from fedcd.deployment.engines.jobs import JOBS
from fedcd.deployment.engines.local import run_local
from fedcd.deployment.engines.policy_trial import load_policy, run_under_policy
from fedcd.deployment.progress import never_silent
from fedcd.discovery.registry import resolve
from fedcd.discovery.site_variable import without_site_column
from fedcd.discovery.validation.grid import first_of_grid, grid
from fedcd.model.description import DescriptionResult
from fedcd.model.edge import Edge
from fedcd.model.effects import EffectResult
from fedcd.model.regression import RegressionResult
from fedcd.model.result import Result
from fedcd.model.stored import StoredResult
from fedcd.report.folder import check_folder
from fedcd.report.questions import predict, query
from fedcd.report.search_again import search
from fedcd.site.sources import FileSource, Source, TableSource
from fedcd.study.errors import FedcdError, InputError
from fedcd.study.notices import printed
from fedcd.study.paths import user_path
from fedcd.study.settings import (
    GRID_SETTINGS,
    Declared,
    DescribeSettings,
    EffectSettings,
    LearningSettings,
    LocalOptions,
    RegressSettings,
    Settings,
    choose,
    keyword_parameters,
    names_in,
)
from fedcd.study.study_file import Study, StudySource, load_study
from fedcd.study.text import name_key, printable, tidy

if TYPE_CHECKING:
    import pandas as pd

__all__ = [
    "DescriptionResult",
    "Edge",
    "EffectResult",
    "FedcdError",
    "InputError",
    "RegressionResult",
    "Result",
    "describe",
    "effect",
    "learn",
    "predict",
    "query",
    "regress",
    "search",
    "validate",
]

Data: TypeAlias = "pd.DataFrame | str | os.PathLike[str]"
Sites: TypeAlias = "Mapping[str, Data] | Data"

P = ParamSpec("P")
R = TypeVar("R", bound=StoredResult)


def _takes(
    model: type[Declared], leave_out: Collection[str] = ()
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Show `**keywords` to `help` and `inspect` as the options and settings that it stands for."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        signature = inspect.signature(function)
        *named, _keywords = signature.parameters.values()
        added = keyword_parameters((LocalOptions, model), [*signature.parameters, *leave_out])
        full = signature.replace(parameters=[*named, *(parameter for parameter, _ in added)])

        @wraps(function)
        def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
            full.bind(*arguments, **keywords)  # An unknown keyword is a TypeError, as it always is.
            return function(*arguments, **keywords)

        lines = "".join(f"        {parameter.name}: {text}\n" for parameter, text in added)
        checked.__doc__ = f"{function.__doc__}\n    Settings:\n{lines}"
        checked.__signature__ = full  # type: ignore[attr-defined]
        return checked

    return decorate


@_takes(LearningSettings)
def learn(
    sites: Sites, *, study: StudySource = None, progress: bool = True, **keywords: Any
) -> Result:
    """Learn one causal graph across sites, correcting for each site's own missing values.

    Args:
        sites: Maps each site's name to a DataFrame or a path. A single table is one site, or with
            `site_column` several.
        study: The path of a study file, or a mapping with the same keys.
        progress: Whether to print rounds and notices on standard error.

    Raises:
        InputError: A file, the study or a setting is wrong.
        FedcdError: The run failed for another reason.
    """
    options = _take_options(keywords)
    loaded = _study(study, options.site_variable, options.site_column)
    settings = resolve(Settings.checked(**keywords), loaded)
    return _run(Result, sites, loaded, settings, options, progress)


@_takes(Settings, leave_out=("policy", "validation", *GRID_SETTINGS.values()))
def validate(
    sites: Sites,
    *,
    study: StudySource = None,
    strategy: str | Sequence[str] | None = None,
    score: str | Sequence[str] | None = None,
    mixture: str | Sequence[str] | None = None,
    progress: bool = True,
    **keywords: Any,
) -> Result:
    """Learn a graph as `learn` does, and cross-validate it against other settings.

    The result's `validation` has each site's own graphs, and for every combination of strategy,
    score and mixture, its likelihood, edge confidence and AUC in and out of sample. The graph is
    that of the first combination. The other arguments and the errors are those of `learn`.

    Args:
        strategy: One or more. The default is "fed-hc-aipw" and "fed-hc-ipw".
        score: One or more. The default is every score of each strategy.
        mixture: One or more. The default is all four, "LS" first.
    """
    options = _take_options(keywords)
    loaded = _study(study, options.site_variable, options.site_column)
    keywords.update(grid_strategies=strategy, grid_scores=score, grid_mixtures=mixture)
    settings = resolve(first_of_grid(Settings.checked(validation=True, **keywords)), loaded)
    grid(settings)  # A wrong grid is refused before any file is read.
    return _run(Result, sites, loaded, settings, options, progress)


@_takes(EffectSettings, leave_out=("site_variable",))
def effect(
    sites: Sites,
    *,
    graph: Result | str | os.PathLike[str] | None = None,
    study: StudySource = None,
    progress: bool = True,
    **keywords: Any,
) -> EffectResult:
    """Estimate the average effect of a treatment across sites, with its 95% interval.

    The estimate is doubly robust, and adjusted for the site. It needs `treatment` and `outcome`.
    `adjust` may be a list. The other arguments and the errors are those of `learn`.

    Args:
        graph: A learned result or its folder, from which to take the confounders. Its study is the
            default for `study`.
    """
    if study is None and graph:
        study = Result.of(graph).study
    with tempfile.TemporaryDirectory() as scratch:
        if isinstance(graph, Result):  # Every engine reads the graph from a file.
            text, graph = graph.to_json(), Path(scratch, Result.file_name)
            graph.write_text(text)
        keywords["graph"] = str(user_path(graph).absolute()) if graph else None
        return _analyse(EffectResult, "effect", sites, study, progress, keywords)


@_takes(RegressSettings, leave_out=("site_variable",))
def regress(
    sites: Sites, *, study: StudySource = None, progress: bool = True, **keywords: Any
) -> RegressionResult:
    """Fit a linear, logistic, ordinal or Cox model across sites, with missing values imputed.

    It needs `outcome` and `terms`, which may be a list. Every estimate allows for the site. The
    other arguments and the errors are those of `learn`.
    """
    return _analyse(RegressionResult, "regress", sites, study, progress, keywords)


@_takes(DescribeSettings, leave_out=("site_variable",))
def describe(
    sites: Sites, *, study: StudySource = None, progress: bool = True, **keywords: Any
) -> DescriptionResult:
    """Make Table 1 of the patients at all sites, overall and by the groups of `by`.

    The other arguments and the errors are those of `learn`.
    """
    return _analyse(DescriptionResult, "describe", sites, study, progress, keywords)


def _analyse(
    kind: type[R],
    name: str,
    sites: Sites,
    study: StudySource,
    progress: bool,
    keywords: dict[str, Any],
) -> R:
    options, job = _take_options(keywords), JOBS[name]
    loaded, settings = _study(study, None, options.site_column), job.settings.checked(**keywords)
    # A model always allows for the site, and no site has its column once the table is split.
    site = name_key(options.site_column or "")
    for key in {"adjust", "terms"} & keywords.keys():
        if site in map(name_key, named := names_in(getattr(settings, key))):
            # A bare comma names no variable, and still counts as an answer.
            keywords[key] = [term for term in named if name_key(term) != site] or ","
    return _run(
        kind, sites, loaded, job.check(job.settings.checked(**keywords), loaded), options, progress
    )


def _take_options(keywords: dict[str, Any]) -> LocalOptions:
    """Remove the options that every job has, and leave the job's settings."""
    return LocalOptions.checked(
        **{name: keywords.pop(name, None) for name in LocalOptions.model_fields}
    )


def _study(source: StudySource, site_variable: str | None, site_column: str | None) -> Study:
    """The study, with the site as a variable or not."""
    study = load_study(source)
    if site_variable is not None:
        if not tidy(site_variable):
            raise InputError("--site-variable needs a name for the new variable, such as Hospital.")
        study = study.model_copy(update={"site_variable": site_variable})
    return without_site_column(study, site_column)


def _run(
    kind: type[R],
    sites: Sites,
    study: Study,
    settings: Declared,
    options: LocalOptions,
    progress: bool,
) -> R:
    began, run = time.perf_counter(), _engine(options)
    out = options.out and user_path(options.out)
    if out:
        check_folder(out, options.overwrite, kind)

    def say(line: str) -> None:
        if progress:
            print(printable(line), file=sys.stderr, flush=True)

    with never_silent(say, "Reading the data") as tell:
        sources = _sources(sites, study, options.site_column, options.blank_site)
        result = run(sources, study, settings, tell).with_total_seconds(time.perf_counter() - began)
    assert isinstance(result, kind)
    for line in printed(result.notice_details):
        say(line)
    if out:
        with never_silent(say, "Writing the report"):
            result.save(out, overwrite=options.overwrite)
    return result


def _engine(options: LocalOptions) -> Callable[..., StoredResult]:
    if choose("engine", options.engine, ("local", "ray")) == "local":
        if options.policy is None:
            return run_local
        return partial(run_under_policy, load_policy(user_path(options.policy)))
    if options.policy is not None:
        raise InputError("--policy runs on the local engine only. Leave out --engine.")
    # Importing Flower takes longer than most local runs.
    from fedcd.deployment.engines.ray import run_ray

    return run_ray


def _sources(
    sites: Sites,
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
        if not (path := user_path(data)).is_file():
            raise InputError(f"There is no file {data}. Check the path.")
        return FileSource(path.absolute())
    if not hasattr(data, "iloc") or not hasattr(data, "columns"):
        raise InputError(
            f"Site {name} is given as {type(data).__name__}. Map each site's name to a pandas "
            "DataFrame or a path."
        )
    return TableSource(read_table(data, study.file_options(name), f"DataFrame {name!r}"))
