"""Time the rounds of a deployment on the heart hospitals, with each kind of node.

    python -m simulations.deployment examples/heart/data --out results/deployment

Each run is a whole rehearsal on loopback, with TLS, the proxy, pinned keys, the default policy and
masks. Beyond four sites, the four hospitals are used again under new names.
"""

import contextlib
import tempfile
import time
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Annotated, NamedTuple

import psutil
from typer import Argument, Option

import fedcd
from fedcd.cli.running import make_app, run
from fedcd.deployment.coordinator import submit
from fedcd.deployment.engines.run_log import PROGRESS
from fedcd.deployment.rehearsal import rehearsal
from fedcd.study.errors import InputError
from simulations.experiment import Experiment, as_markdown

HOSPITALS = ("cleveland", "hungarian", "switzerland", "va")
_SET_UP_ROUNDS = 2
"""The exchange of keys and the reading of the files, which a result's `seconds` leaves out."""


class Key(NamedTuple):
    node: str
    strategy: str
    sites: int


class Outcome(NamedTuple):
    rounds: int
    seconds_a_round: float
    cpu_seconds_a_round: float
    """Of all processes together, which on one machine share its cores."""
    whole_seconds: float
    """From nothing to the saved result: the start of every process, and the report, included."""
    same_graph: bool
    """As that of the local engine under the same policy."""


RUNS = (
    Key("flower", "fed-hc-aipw", 4),
    *(Key("fedcd", "fed-hc-aipw", sites) for sites in (4, 10, 20)),
    Key("fedcd", "fed-em", 4),
)


def measure(data: Path, study: Path, key: Key) -> Outcome:
    chosen = enumerate(islice(cycle(HOSPITALS), key.sites))
    files = {f"{name}-{number}": data / f"processed.{name}.data" for number, name in chosen}
    if lacking := [file for file in files.values() if not file.is_file()]:
        raise InputError(f"There is no file {lacking[0]}. Run examples/heart/download.py.")
    spent: list[float] = []

    def note_round(line: str) -> None:
        if line.startswith(f"{PROGRESS}Round"):
            spent.append(_cpu_seconds())

    with tempfile.TemporaryDirectory() as name:
        out, started = Path(name, "out"), time.perf_counter()
        with rehearsal(files, {}, lambda _line: None, study, key.node) as stage:
            submit(stage.kit, {"strategy": key.strategy}, out, False, note_round)
            whole = time.perf_counter() - started
            policy = stage.kit.site(next(iter(files))) / "site.toml"
            local = fedcd.learn(
                files, study=study, strategy=key.strategy, policy=policy, progress=False
            )
        result = fedcd.Result.load(out)
    each = result.seconds / (result.rounds - _SET_UP_ROUNDS)
    cpu = (spent[-2] - spent[_SET_UP_ROUNDS]) / (len(spent) - 2 - _SET_UP_ROUNDS)
    same = result.edges == local.edges
    return Outcome(result.total_rounds, round(each, 2), round(cpu, 2), round(whole, 1), same)


def _cpu_seconds() -> float:
    """What the processes of the rehearsal have used so far, with their finished children."""
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def main(
    data: Annotated[Path, Argument(help="The folder of the four processed.*.data files.")],
    out: Annotated[Path, Option(help="The folder for the table of runs.")],
    study: Annotated[Path, Option(help="The study.")] = Path("examples/heart/study.toml"),
    only: Annotated[
        list[int] | None, Option(min=1, max=len(RUNS), help="Make only the nth run.")
    ] = None,
) -> None:
    """Time a deployment's rounds."""
    experiment = Experiment(out / "deployment.csv", Key, Outcome)
    measured = experiment.run(
        [RUNS[n - 1] for n in only] if only else RUNS, partial(measure, data, study)
    )
    rows = [list(map(str, (*key, *outcome))) for key, outcome in measured.items()]
    print(as_markdown([[*Key._fields, *Outcome._fields], *rows]))


if __name__ == "__main__":
    app = make_app()
    app.command()(main)
    run(app)
