"""What every command does about errors and signals."""

import signal
import sys

import typer

from fedcd.core.errors import FedcdError, InputError
from fedcd.core.text import printable


def make_app() -> typer.Typer:
    # Typer's own tracebacks would print local variables, and those can hold rows.
    return typer.Typer(
        add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="markdown"
    )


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
