"""`fedcd learn`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import fedcd
from fedcd.cli import options
from fedcd.core.errors import InputError


def site_names(files: list[Path]) -> dict[str, Path]:
    """Name each site after its file, or after more of the path where that is not enough."""
    for place, file in enumerate(files):
        if any(file.resolve() == other.resolve() for other in files[:place]):
            raise InputError(
                f"{file} is given twice, which would count its rows twice. Remove one."
            )
    for names in (
        [file.stem for file in files],
        [file.absolute().parent.name for file in files],
        [file.name for file in files],
    ):
        if len(set(names)) == len(files):
            return dict(zip(names, files, strict=True))
    return {file.as_posix(): file for file in files}


def learn(
    files: options.Files,
    out: options.Out,
    study: options.Study = None,
    strategy: Annotated[
        str, Option(help="fed-hc-aipw, fed-hc-ipw, fed-hc-pw, fed-em, lim or fed-lim.")
    ] = "fed-hc-aipw",
    score: Annotated[
        str | None, Option(help="bic, aic, aicc, bicc or hqc. Each strategy has its default.")
    ] = None,
    mixture: Annotated[str, Option(help="LS, GS, GW or LW.")] = "LS",
    bootstrap: options.Bootstrap = 0,
    engine: options.Engine = "local",
    seed: options.Seed = 0,
    max_parents: options.MaxParents = None,
    alpha: options.Alpha = 0.01,
    max_conditioning: options.MaxConditioning = 3,
    lim_l1: options.LimL1 = 0.1,
    lim_threshold: options.LimThreshold = 0.1,
    lim_tolerance: options.LimTolerance = 1e-8,
    lim_phases: options.LimPhases = 2,
    site_variable: options.SiteVariable = None,
    site_column: options.SiteColumn = None,
    blank_site: options.BlankSite = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Learn one graph from the files of several sites."""
    result = fedcd.learn(
        site_names(files),
        out=out,
        study=study,
        strategy=strategy,
        score=score,
        mixture=mixture,
        bootstrap=bootstrap,
        engine=engine,
        seed=seed,
        max_parents=max_parents,
        alpha=alpha,
        max_conditioning=max_conditioning,
        lim_l1=lim_l1,
        lim_threshold=lim_threshold,
        lim_tolerance=lim_tolerance,
        lim_phases=lim_phases,
        site_variable=site_variable,
        site_column=site_column,
        blank_site=blank_site,
        overwrite=overwrite,
    )
    print(f"{result.summary()}\nSaved in {out}")
