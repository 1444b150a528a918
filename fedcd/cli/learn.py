"""`fedcd learn`."""

from pathlib import Path
from typing import Any

import fedcd
from fedcd.cli import options
from fedcd.study.errors import InputError
from fedcd.study.text import readable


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


@options.with_setting_flags
def learn(
    files: options.Files,
    out: options.Out,
    study: options.Study = None,
    engine: options.Engine = "local",
    policy: options.Policy = None,
    site_variable: options.SiteVariable = None,
    site_column: options.SiteColumn = None,
    blank_site: options.BlankSite = None,
    overwrite: options.Overwrite = False,
    **settings: Any,
) -> None:
    """Learn one graph from the files of several sites."""
    result = fedcd.learn(
        site_names(files),
        out=out,
        study=study,
        engine=engine,
        policy=policy,
        site_variable=site_variable,
        site_column=site_column,
        blank_site=blank_site,
        overwrite=overwrite,
        **settings,
    )
    print(f"{result.summary()}\nSaved in {out}")
