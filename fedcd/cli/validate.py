"""`fedcd validate`."""

from typing import Annotated, Any

from typer import Option

import fedcd
from fedcd.cli import options
from fedcd.cli.learn import site_names


@options.with_setting_flags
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
    leave_site_out: Annotated[
        bool, Option("--leave-site-out", help="Also predict each site from the others alone.")
    ] = False,
    engine: options.Engine = "local",
    site_variable: options.SiteVariable = None,
    site_column: options.SiteColumn = None,
    blank_site: options.BlankSite = None,
    overwrite: options.Overwrite = False,
    **settings: Any,
) -> None:
    """Learn a graph, and cross-validate it against other settings.

    The graph is that of the first strategy, score and mixture that are named.
    """
    from fedcd.report.grid_text import grid_text
    from fedcd.report.result import record_of

    result = fedcd.validate(
        site_names(files),
        out=out,
        study=study,
        target=target,
        strategy=strategy,
        score=score,
        mixture=mixture,
        folds=folds,
        leave_site_out=leave_site_out,
        engine=engine,
        site_variable=site_variable,
        site_column=site_column,
        blank_site=blank_site,
        overwrite=overwrite,
        **settings,
    )
    validation = record_of(result).validation
    print(f"{grid_text(validation) if validation else ''}{result.summary()}\nSaved in {out}")
