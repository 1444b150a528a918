"""Load the optional format libraries, and keep what they say at the site."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fedcd.study.errors import InputError, is_out_of_memory


def require(module: str, origin: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"Reading {origin} needs {module.partition('.')[0]}. Install the `formats` extra: "
            'run `pip install ".[formats]"` in the checkout. Or export the table as CSV.',
            private=str(error),
        ) from None


@contextmanager
def reading(origin: str, kind: str, remedy: str = "Export it again.") -> Iterator[None]:
    """Replace a library's failure, whose text may quote a cell or a path."""
    try:
        yield
    except (InputError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in a Rust library is not an Exception.
        if is_out_of_memory(error):
            raise MemoryError from None
        raise InputError(
            f"{origin} cannot be read as {kind}: it is damaged, protected by a password, or of "
            f"another format. {remedy}",
            private=f"{type(error).__name__}: {error}",
        ) from None
