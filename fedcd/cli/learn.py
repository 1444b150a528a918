"""The commands that run a job on files: `learn`, `validate`, `effect`, `describe` and `regress`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import fedcd
from fedcd.cli import options
from fedcd.study.errors import InputError
from fedcd.study.settings import (
    GRID_SETTINGS,
    DescribeSettings,
    EffectSettings,
    LearningSettings,
    LocalOptions,
    RegressSettings,
    Settings,
)
from fedcd.study.text import printable, readable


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
            return dict(zip(map(readable, names), files, strict=True))
    return {file.as_posix(): file for file in files}


@options.with_flags(LocalOptions, LearningSettings)
def learn(
    files: options.Files, out: options.Out, study: options.Study = None, **settings: Any
) -> None:
    """Learn one graph from the files of several sites."""
    result = fedcd.learn(site_names(files), out=out, study=study, **settings)
    print(f"{result.summary()}\nSaved in {out}")


@options.with_flags(
    LocalOptions, Settings, leave_out=("policy", "validation", *GRID_SETTINGS.values())
)
def validate(
    files: options.Files,
    out: options.Out,
    study: options.Study = None,
    strategy: Annotated[
        list[str] | None, Option(help="One or more, with commas. [default: fed-hc-aipw,fed-hc-ipw]")
    ] = None,
    score: Annotated[list[str] | None, Option(help="One or more. [default: all]")] = None,
    mixture: Annotated[list[str] | None, Option(help="One or more. [default: LS,GS,GW,LW]")] = None,
    **settings: Any,
) -> None:
    """Learn a graph, and cross-validate it against other settings.

    The graph is that of the first strategy, score and mixture that are named.
    """
    from fedcd.report.grid_text import grid_text

    settings.update(strategy=strategy, score=score, mixture=mixture)
    result = fedcd.validate(site_names(files), out=out, study=study, **settings)
    table = grid_text(result.validation) if result.validation else ""
    print(f"{table}{result.summary()}\nSaved in {out}")


@options.with_flags(EffectSettings, LocalOptions, leave_out=("site_variable",))
def effect(
    files: options.Files, out: options.Out, study: options.Study = None, **settings: Any
) -> None:
    """Estimate the effect of a --treatment on an --outcome across sites, with its interval.

    Say how confounding is dealt with: by --adjust, by --graph or as --randomised.
    """
    result = fedcd.effect(site_names(files), out=out, study=study, **settings)
    print(printable(f"{result.summary()}\nSaved in {out}"))


@options.with_flags(DescribeSettings, LocalOptions, leave_out=("site_variable",))
def describe(
    files: options.Files, out: options.Out, study: options.Study = None, **settings: Any
) -> None:
    """Describe the patients of all sites in a Table 1, overall or --by a variable."""
    result = fedcd.describe(site_names(files), out=out, study=study, **settings)
    print(printable(f"{result.summary()}\nSaved in {out}"))


@options.with_flags(RegressSettings, LocalOptions, leave_out=("site_variable",))
def regress(
    files: options.Files, out: options.Out, study: options.Study = None, **settings: Any
) -> None:
    """Regress an --outcome on some --terms across sites: linear, logistic, ordinal or Cox."""
    result = fedcd.regress(site_names(files), out=out, study=study, **settings)
    print(printable(f"{result.summary()}\nSaved in {out}"))
