"""What every command does about errors and signals."""

import atexit
import codecs
import errno
import gc
import io
import signal
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import click
import typer
from typer.core import TyperCommand

from fedcd.study.errors import OUT_OF_MEMORY, FedcdError, InputError, is_out_of_memory
from fedcd.study.paths import user_path
from fedcd.study.text import printable, readable

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
"""At the default of 700, looking for garbage among the imports is a tenth of a short command."""

_F = TypeVar("_F", bound=Callable[..., Any])


class _Command(TyperCommand):
    def invoke(self, ctx: Any) -> Any:
        """Read text in any locale, and expand `~`, which a shell leaves in `--out=~/a`."""
        for parameter in self.params:
            is_path = isinstance(parameter.type, click.Path)
            convert = user_path if is_path else readable
            given = ctx.params.get(parameter.name)
            if isinstance(given, list | tuple):
                ctx.params[parameter.name] = [
                    convert(v) if isinstance(v, str) else v for v in given
                ]
            elif isinstance(given, str):
                ctx.params[parameter.name] = convert(given)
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
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # The last collection would only free what the process gives up.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # An ASCII locale is one that nobody set, and its terminal most likely shows UTF-8.
            unset = codecs.lookup(stream.encoding).name == "ascii"
            stream.reconfigure(encoding="utf-8" if unset else None, errors="backslashreplace")
    try:
        app()
    except FedcdError as error:
        say(f"Error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except Exception as error:
        if is_out_of_memory(error):
            say(f"Error: {OUT_OF_MEMORY}")
        elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            say("Error: The disk is full. Free some space, and run the command again.")
        else:
            raise
        sys.exit(1)
