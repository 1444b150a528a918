"""The public Python interface."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from fedcd.core.edge import Edge
from fedcd.core.errors import FedcdError, InputError
from fedcd.core.settings import Settings, choose
from fedcd.core.study import Study, StudySource, load_study
from fedcd.core.text import printable
from fedcd.engines.local import run_local
from fedcd.engines.ray import run_ray
from fedcd.plans.registry import resolve
from fedcd.report.folder import check_folder
from fedcd.report.result import Result
from fedcd.site.reading import read_table
from fedcd.site.sources import FileSource, Source, TableSource
from fedcd.site.splitting import split

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Edge", "FedcdError", "InputError", "Result", "learn"]

Data: TypeAlias = "pd.DataFrame | str | os.PathLike[str]"

_ENGINES = {"local": run_local, "ray": run_ray}


def learn(
    sites: "Mapping[str, Data] | Data",
    *,
    study: StudySource = None,
    strategy: str = "fed-hc-aipw",
    score: str | None = None,
    mixture: str = "LS",
    engine: str = "local",
    seed: int = 0,
    max_parents: int | None = None,
    alpha: float = 0.01,
    max_conditioning: int = 3,
    lim_l1: float = 0.1,
    lim_threshold: float = 0.1,
    lim_tolerance: float = 1e-8,
    lim_phases: int = 2,
    site_column: str | None = None,
    blank_site: str | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Result:
    """Learn one causal graph across sites, correcting for each site's own missing values.

    Args:
        sites: Maps each site's name to a DataFrame or a path. A single table is one site, or with
            `site_column` several.
        study: The path of a study file, or a mapping with the same keys.
        strategy: "fed-hc-aipw", "fed-hc-ipw" or "fed-hc-pw".
        score: "bic" (the default), "aic", "aicc", "bicc" or "hqc".
        mixture: "LS", "GS", "GW" or "LW".
        engine: "local" runs in this process, and "ray" as a Flower simulation.
        seed: Seeds the strategies that draw random numbers. Hill climbing draws none.
        max_parents: A cap on the parents of each variable.
        alpha: The level of the tests that find the causes of missingness.
        max_conditioning: The most variables that those tests condition on.
        lim_l1: The weight of the L1 term in Phase I of LiM.
        lim_threshold: Phase I drops the coefficients that are smaller than this.
        lim_tolerance: How far from acyclic Phase I may stop.
        lim_phases: 1 stops LiM after Phase I.
        site_column: The column that says which site each row of a single table belongs to.
        blank_site: The site of the rows in which that column is empty.
        out: A folder to save the result in.
        overwrite: Whether to replace an earlier result in that folder.
        progress: Whether to print rounds and notices on standard error.

    Raises:
        InputError: A file, the study or a setting is wrong.
        FedcdError: The run failed for another reason.
    """
    loaded = load_study(study)
    asked = Settings.checked(
        strategy=strategy,
        score=score,
        mixture=mixture,
        seed=seed,
        max_parents=max_parents,
        alpha=alpha,
        max_conditioning=max_conditioning,
        lim_l1=lim_l1,
        lim_threshold=lim_threshold,
        lim_tolerance=lim_tolerance,
        lim_phases=lim_phases,
    )
    settings, run = resolve(asked, loaded), _ENGINES[choose("engine", engine, _ENGINES)]
    if out is not None:
        check_folder(Path(out), overwrite)

    def say(line: str) -> None:
        if progress:
            print(printable(line), file=sys.stderr, flush=True)

    result = run(_sources(sites, loaded, site_column, blank_site), loaded, settings, say)
    for notice in result.notices:
        say(f"Note: {notice}")
    if out is not None:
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
        return sources
    ((name, whole),) = sources.items()
    tables = split(whole.read(study.file_options(name)), site_column, blank_site)
    return {site: TableSource(table) for site, table in tables.items()}


def _source(name: str, data: Data, study: Study) -> Source:
    if isinstance(data, str | os.PathLike):
        if not Path(data).is_file():
            raise InputError(f"There is no file {data}. Check the path.")
        return FileSource(Path(data).absolute())
    if not hasattr(data, "iloc") or not hasattr(data, "columns"):
        raise InputError(
            f"Site {name} is given as {type(data).__name__}. Map each site's name to a pandas "
            "DataFrame or a path."
        )
    return TableSource(read_table(data, study.file_options(name), f"DataFrame {name!r}"))
