"""What every command does about errors and signals."""

import signal
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import click
import typer
from typer.core import TyperCommand

from fedcd.core.errors import FedcdError, InputError
from fedcd.core.files import user_path
from fedcd.core.text import printable

_F = TypeVar("_F", bound=Callable[..., Any])


class _Command(TyperCommand):
    def invoke(self, ctx: Any) -> Any:
        """Expand `~` in every path. A shell leaves it in `--out=~/a`, in quotes and on Windows."""
        for name in (each.name for each in self.params if isinstance(each.type, click.Path)):
            if isinstance(given := ctx.params.get(name), list | tuple):
                ctx.params[name] = tuple(map(user_path, given))
            elif given is not None:
                ctx.params[name] = user_path(given)
        return super().invoke(ctx)


class _App(typer.Typer):
    def command(self, *arguments: Any, **options: Any) -> Callable[[_F], _F]:
        return super().command(*arguments, cls=_Command, **options)


def make_app() -> typer.Typer:
    # Typer's own tracebacks would print local variables, and those can hold rows.
    return _App(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="markdown")


def say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def run(app: typer.Typer) -> None:
    """Exit with 2 on bad input, 1 on any other failure, and 130 on Ctrl-C."""
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    try:
        app()
    except FedcdError as error:
        say(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
