"""The lines by which the ServerApp tells whoever follows its log how the run is going."""

import sys

from fedcd.study.errors import FedcdError, InputError
from fedcd.study.text import printable

PROGRESS = "fedcd: "
RESULT = "fedcd result: "
_BAD_INPUT = "fedcd bad input: "
_FAILURE = "fedcd failed: "


def announce(text: str, prefix: str = PROGRESS) -> None:
    sys.stdout.write("".join(f"{prefix}{line}\n" for line in printable(text).splitlines()))
    sys.stdout.flush()


def announce_error(error: FedcdError) -> None:
    announce(str(error), _BAD_INPUT if isinstance(error, InputError) else _FAILURE)


def announced_error(lines: list[str]) -> FedcdError | None:
    """The error that `announce_error` wrote among the lines of a log."""
    for prefix, kind in ((_BAD_INPUT, InputError), (_FAILURE, FedcdError)):
        if texts := [line.removeprefix(prefix) for line in lines if line.startswith(prefix)]:
            return kind("\n".join(texts))
    return None


def show(line: str, everything: bool = False) -> None:
    """Print a line of a log: results on standard output, and progress on standard error."""
    if line.startswith(RESULT):
        print(line.removeprefix(RESULT), flush=True)
    elif line.startswith(PROGRESS) or everything:
        print(line.removeprefix(PROGRESS), file=sys.stderr, flush=True)
