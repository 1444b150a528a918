"""The tidy table of a grid, which is also what an interrupted grid resumes from."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from fedcd.core.errors import FedcdError, InputError
from fedcd.core.files import write_atomically
from fedcd.core.version import VERSION
from simulations.studies.design import Cell, Learner, Runs, Scores

RUNS_FILE = "runs.csv"
_COLUMNS = [*Cell._fields, *Learner._fields, *Scores._fields, "fedcd_version"]


def as_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    return text.getvalue().encode()


def as_markdown(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def save(out: Path, files: Mapping[str, bytes]) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
        write_atomically({out / name: content for name, content in files.items()})
    except OSError as error:
        raise FedcdError(
            f"Cannot write in {out}: {error.strerror}. Choose another --out."
        ) from None


def save_runs(out: Path, runs: Runs) -> None:
    rows = ((*cell, *learner, *runs[cell, learner], VERSION) for cell, learner in sorted(runs))
    save(out, {RUNS_FILE: as_csv(_COLUMNS, rows)})


def load_runs(out: Path) -> Runs:
    """The runs that the folder already holds."""
    file, runs = out / RUNS_FILE, {}
    if not file.exists():
        return {}
    try:
        header, *rows = csv.reader(file.read_text("utf-8-sig").splitlines())
        if header != _COLUMNS:
            raise ValueError
        for row in filter(None, rows):
            network, missingness, ratio, seed, strategy, score, method, *rest = row
            size, edges, precision, recall, f1, shd, rounds, _ = rest
            cell = Cell(network, missingness, float(ratio), int(seed))
            shares = float(precision), float(recall), float(f1)
            runs[cell, Learner(strategy, score, method)] = Scores(
                int(size), int(edges), *shares, int(shd), int(rounds)
            )
    except (OSError, ValueError, csv.Error):
        raise InputError(
            f"{file} is not a table that the grid wrote. Move it away, or choose another --out."
        ) from None
    if other := {row[-1] for row in rows if row} - {VERSION}:
        raise InputError(
            f"{file} holds runs of fedcd {min(other)!r}, and this is {VERSION}. One table must not "
            "mix them. Choose another --out."
        )
    return runs
