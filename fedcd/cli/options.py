"""The options that several commands share, and the flags that follow from the settings."""

import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fedcd.study.settings import Declared, flag_name, keyword_parameters

Files = Annotated[list[Path], Argument(help="One file a site, or one file and --site-column.")]
Out = Annotated[Path, Option(help="The folder for the result.")]
Study = Annotated[Path | None, Option(help="A study file: levels, bins, tiers, edges.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result.")]


Command = Callable[..., None]


def with_flags(
    *models: type[Declared], leave_out: Collection[str] = (), unset: bool = False
) -> Callable[[Command], Command]:
    """Give a command that takes `**settings` a flag for each setting that it does not name.

    With `unset`, a flag that is not given is None, and not the setting's default.
    """

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        *named, _settings = signature.parameters.values()
        flags = []
        for flag, description in keyword_parameters(models, [*signature.parameters, *leave_out]):
            names = [f"--{flag_name(flag.name)}"] * (flag.annotation is bool)
            kind = flag.annotation | None if unset else flag.annotation
            annotation: Any = Annotated[kind, Option(*names, help=description)]
            default = None if unset else flag.default
            flags.append(flag.replace(annotation=annotation, default=default))
        command.__signature__ = inspect.Signature([*named, *flags])  # type: ignore[attr-defined]
        command.__annotations__.update({flag.name: flag.annotation for flag in flags})
        return command

    return decorate
