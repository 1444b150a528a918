"""`fedcd validate`."""

from typing import Annotated

from typer import Option

import fedcd
from fedcd.cli import options
from fedcd.cli.learn import site_names


def validate(
    files: options.Files,
    out: options.Out,
    study: options.Study = None,
    target: Annotated[str | None, Option(help="The variable to predict, for the AUC.")] = None,
    strategy: Annotated[
        list[str] | None, Option(help="One or more, with commas. [default: fed-hc-aipw,fed-hc-ipw]")
    ] = None,
    score: Annotated[list[str] | None, Option(help="One or more. [default: all]")] = None,
    mixture: Annotated[list[str] | None, Option(help="One or more. [default: LS,GS,GW,LW]")] = None,
    folds: Annotated[int, Option(help="The folds of the cross-validation.")] = 10,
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
    """Learn a graph, and cross-validate it against other settings.

    The graph is that of the first strategy, score and mixture that are named.
    """
    from fedcd.report.grid_text import grid_text

    result = fedcd.validate(
        site_names(files),
        out=out,
        study=study,
        target=target,
        strategy=strategy,
        score=score,
        mixture=mixture,
        folds=folds,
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
    print(f"{grid_text(result.validation or {})}{result.summary()}\nSaved in {out}")
