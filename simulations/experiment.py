"""Run an experiment, and keep its runs in a CSV file from which the same command resumes."""

import csv
import io
import time
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from pydantic import TypeAdapter

from fedcd.cli.running import say
from fedcd.study.errors import FedcdError, InputError
from fedcd.study.paths import write_atomically
from fedcd.study.text import counted
from fedcd.study.version import VERSION

Key = TypeVar("Key", bound=NamedTuple)
Outcome = TypeVar("Outcome", bound=NamedTuple)

_SECONDS_BETWEEN_SAVES = 5
"""Each save rewrites the whole file, which would cost more than a quick run does."""


class Experiment(Generic[Key, Outcome]):
    """A table with one row for each run: the key that says what to run, and then its outcome.

    Both are NamedTuples of strings, numbers and booleans, whose fields name the columns. A figure
    that a run could not give is NaN, and is stored as an empty cell.
    """

    def __init__(self, file: Path, key: type[Key], outcome: type[Outcome]) -> None:
        self._file = file
        self._header = [*key._fields, *outcome._fields, "fedcd_version"]
        self.runs: dict[Key, Outcome] = self._load(key, outcome) if file.exists() else {}

    def run(self, keys: Iterable[Key], measure: Callable[[Key], Outcome]) -> dict[Key, Outcome]:
        """The outcome of each key. Only those that the file lacks are measured, in this order."""
        wanted = list(dict.fromkeys(keys))
        if left := [key for key in wanted if key not in self.runs]:
            self.record(((key, measure(key)) for key in left), len(left))
        return {key: self.runs[key] for key in wanted}

    def record(self, finished: Generator[tuple[Key, Outcome], None, None], expected: int) -> None:
        """Add runs as they finish, such as on a cluster. They are saved however this ends."""
        self.save()  # A folder that cannot be written is refused before the work, not after it.
        start = saved = time.monotonic()
        try:
            with closing(finished):
                for done, (key, outcome) in enumerate(finished, 1):
                    self.runs[key] = outcome
                    if (now := time.monotonic()) - saved > _SECONDS_BETWEEN_SAVES:
                        self.save()
                        saved, minutes = now, (now - start) * (expected - done) / done / 60
                        say(f"{done:,} of {counted(expected, 'run')}, {minutes:,.0f} min to go")
        finally:
            self.save()

    def save(self) -> None:
        rows = (
            (*key, *(figure if figure == figure else "" for figure in self.runs[key]), VERSION)
            for key in sorted(self.runs)
        )
        save(self._file.parent, {self._file.name: as_csv(self._header, rows)})

    def _load(self, key: type[Key], outcome: type[Outcome]) -> dict[Key, Outcome]:
        as_key, as_outcome = TypeAdapter(key).validate_python, TypeAdapter(outcome).validate_python
        split = len(key._fields)
        try:
            header, *rows = filter(None, csv.reader(self._file.read_text("utf-8-sig").splitlines()))
            if header != self._header or any(len(row) != len(header) for row in rows):
                raise ValueError
            runs = {
                as_key(row[:split]): as_outcome([cell or "nan" for cell in row[split:-1]])
                for row in rows
            }
        except (OSError, ValueError, csv.Error):
            raise InputError(
                f"{self._file} is not a table of runs of this experiment. Move it away, or choose "
                "another --out."
            ) from None
        if other := {row[-1] for row in rows} - {VERSION}:
            raise InputError(
                f"{self._file} holds runs of fedcd {min(other)!r}, and this is {VERSION}. One "
                "table must not mix them. Choose another --out."
            )
        return runs


def as_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    return text.getvalue().encode()


def as_markdown(rows: Sequence[Sequence[str]]) -> str:
    """A table whose first row is the header."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def save(out: Path, files: Mapping[str, bytes]) -> None:
    """Write summaries and figures, by name, into the folder `out`."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        write_atomically({out / name: content for name, content in files.items()})
    except OSError as error:
        raise FedcdError(
            f"Cannot write in {out}: {error.strerror}. Choose another --out."
        ) from None
