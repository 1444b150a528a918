"""Run a learner of R's bnlearn on a table, for comparison."""

import csv
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING

from fedcd.study.errors import FedcdError

if TYPE_CHECKING:
    import pandas as pd

_SCRIPT = """
suppressMessages(library(bnlearn))
set.seed(0)
data <- read.csv("rows.csv", colClasses = "factor", na.strings = "", check.names = FALSE)
# bnlearn refuses a variable with one level, and breaks ties by the order of the columns.
data <- data[, sort(names(data)[sapply(data, nlevels) > 1], method = "radix")]
seconds <- system.time(graph <- suppressWarnings(%s))[["elapsed"]]
write.table(arcs(graph), "arcs.csv", sep = ",", row.names = FALSE, col.names = FALSE)
cat(seconds, file = "seconds")
"""


class BnlearnFailed(FedcdError):
    """R ran, and stopped with an error."""


def find_rscript() -> str | None:
    return shutil.which(os.environ.get("FEDCD_RSCRIPT", "Rscript"))


def run_bnlearn(
    frame: "pd.DataFrame", call: str, timeout: float | None = None
) -> tuple[list[tuple[str, str]], float]:
    """The edges that an R expression such as `hc(data)` learns, and the seconds it alone took."""
    return time_bnlearn(frame, call, timeout)[:2]


def time_bnlearn(
    frame: "pd.DataFrame", call: str, timeout: float | None = None
) -> tuple[list[tuple[str, str]], float, float]:
    """Like `run_bnlearn`, and then the seconds of the whole R process, which reads a CSV file."""
    rscript = find_rscript()
    if rscript is None:
        raise FedcdError(
            "R was not found. Install conda-forge's r-bnlearn, and put its Rscript on the PATH or "
            "in FEDCD_RSCRIPT."
        )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        frame.to_csv(folder / "rows.csv", index=False)
        (folder / "learn.R").write_text(_SCRIPT % call)
        started = time.perf_counter()
        done = subprocess.run(
            [rscript, "learn.R"], cwd=folder, capture_output=True, text=True, timeout=timeout
        )
        whole = time.perf_counter() - started
        if done.returncode:
            raise BnlearnFailed(f"bnlearn failed:\n{done.stderr[-1000:]}")
        edges = [(a, b) for a, b in csv.reader((folder / "arcs.csv").read_text().splitlines())]
        return edges, float((folder / "seconds").read_text()), whole
