"""`fedcd effect`."""

from typing import Annotated, Any

from typer import Option

import fedcd
from fedcd.cli import options
from fedcd.cli.learn import site_names
from fedcd.study.text import printable


@options.with_effect_flags
def effect(
    files: options.Files,
    out: options.Out,
    treatment: Annotated[str, Option(help="The variable whose effect is wanted.")],
    outcome: Annotated[str, Option(help="A measurement, a yes or no, or with --time the event.")],
    study: options.Study = None,
    engine: options.Engine = "local",
    site_column: options.SiteColumn = None,
    blank_site: options.BlankSite = None,
    seed: Annotated[int, Option(help="As for `fedcd learn`. The estimate draws nothing.")] = 0,
    overwrite: options.Overwrite = False,
    **settings: Any,
) -> None:
    """Estimate the effect of a treatment across sites, with its interval.

    Say how confounding is dealt with: by --adjust, by --graph or as --randomised.
    """
    result = fedcd.effect(
        site_names(files),
        out=out,
        treatment=treatment,
        outcome=outcome,
        study=study,
        engine=engine,
        site_column=site_column,
        blank_site=blank_site,
        seed=seed,
        overwrite=overwrite,
        **settings,
    )
    print(printable(f"{result.summary()}\nSaved in {out}"))
