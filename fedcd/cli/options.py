"""The options that several commands share, and the flags that follow from the settings."""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fedcd.study.settings import EffectSettings, LearningSettings, flag_name

Files = Annotated[list[Path], Argument(help="One file a site, or one file and --site-column.")]
Out = Annotated[Path, Option(help="The folder for the result.")]
Study = Annotated[Path | None, Option(help="A study file: levels, bins, tiers, edges.")]
Engine = Annotated[str, Option(help="local, or ray for a Flower simulation.")]
Policy = Annotated[Path | None, Option(help="A site.toml: show what its policy would change.")]
SiteVariable = Annotated[str | None, Option(help="Add the site as a variable of this name.")]
SiteColumn = Annotated[str | None, Option(help="Split one table by this column.")]
BlankSite = Annotated[str | None, Option(help="The site of rows that name none.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result.")]


def _with_flags(
    settings: type[LearningSettings | EffectSettings], command: Callable[..., None]
) -> Callable[..., None]:
    """Give a command that takes `**settings` a flag for each setting that it does not name."""
    *own, _settings = inspect.signature(command).parameters.values()
    flags = []
    for parameter, description in settings.parameters([each.name for each in own]):
        names = [f"--{flag_name(parameter.name)}"] * (parameter.annotation is bool)
        annotation: Any = Annotated[parameter.annotation, Option(*names, help=description)]
        flags.append(parameter.replace(annotation=annotation))
    command.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
    command.__annotations__.update({flag.name: flag.annotation for flag in flags})
    return command


with_setting_flags = partial(_with_flags, LearningSettings)
with_effect_flags = partial(_with_flags, EffectSettings)
