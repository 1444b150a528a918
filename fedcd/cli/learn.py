"""`fedcd learn`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import fedcd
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
    files: Annotated[list[Path], Argument(help="One file a site, or one file and --site-column.")],
    out: Annotated[Path, Option(help="The folder for the result.")],
    study: Annotated[Path | None, Option(help="A study file: levels, bins, tiers, edges.")] = None,
    strategy: Annotated[str, Option(help="fed-hc-aipw, fed-hc-ipw or fed-hc-pw.")] = "fed-hc-aipw",
    score: Annotated[str | None, Option(help="bic (the default), aic, aicc, bicc or hqc.")] = None,
    mixture: Annotated[str, Option(help="LS, GS, GW or LW.")] = "LS",
    engine: Annotated[str, Option(help="local, or ray for a Flower simulation.")] = "local",
    seed: Annotated[int, Option(help="Seeds the strategies that draw random numbers.")] = 0,
    max_parents: Annotated[int | None, Option(help="A cap on each variable's parents.")] = None,
    alpha: Annotated[
        float, Option(help="The level of the tests for causes of missingness.")
    ] = 0.01,
    max_conditioning: Annotated[
        int, Option(help="The most variables those tests condition on.")
    ] = 3,
    lim_l1: Annotated[float, Option(help="The weight of LiM's L1 term.")] = 0.1,
    lim_threshold: Annotated[float, Option(help="LiM drops smaller coefficients.")] = 0.1,
    lim_tolerance: Annotated[float, Option(help="LiM's tolerance for cycles.")] = 1e-8,
    lim_phases: Annotated[int, Option(help="1 stops LiM after Phase I.")] = 2,
    site_column: Annotated[str | None, Option(help="Split one table by this column.")] = None,
    blank_site: Annotated[str | None, Option(help="The site of rows that name none.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier result.")] = False,
) -> None:
    """Learn one graph from the files of several sites."""
    result = fedcd.learn(
        site_names(files),
        out=out,
        study=study,
        strategy=strategy,
        score=score,
        mixture=mixture,
        engine=engine,
        seed=seed,
        max_parents=max_parents,
        alpha=alpha,
        max_conditioning=max_conditioning,
        lim_l1=lim_l1,
        lim_threshold=lim_threshold,
        lim_tolerance=lim_tolerance,
        lim_phases=lim_phases,
        site_column=site_column,
        blank_site=blank_site,
        overwrite=overwrite,
    )
    print(f"{result.summary()}\nSaved in {out}")


COMMANDS = [learn]
