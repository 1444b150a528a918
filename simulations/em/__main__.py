"""Compare fed-em with other learners, or with itself less one part, on the same rows."""

import subprocess
import sys
from itertools import product
from pathlib import Path
from typing import Annotated

from typer import Option

from fedcd.cli.running import make_app, run
from fedcd.study.errors import InputError
from fedcd.study.settings import choose
from simulations.bnlearn import BnlearnFailed
from simulations.em.figure import draw
from simulations.em.learners import ABLATIONS, LEARNERS, RIVALS
from simulations.em.table import STOPPED, Key, Run, markdown
from simulations.experiment import Experiment, save
from simulations.federation import Federation
from simulations.masks import MECHANISMS
from simulations.metrics import compare
from simulations.networks import PAPER_NETWORKS, network_files

command = make_app()


def measure(key: Key) -> Run:
    federation = Federation(key.network, key.ratio, key.missingness, key.seed)
    try:
        learned = LEARNERS[key.learner](federation)
    except (subprocess.TimeoutExpired, BnlearnFailed) as error:
        print(error, file=sys.stderr)
        return STOPPED
    accuracy = compare(learned.edges, federation.true_edges)
    return Run(accuracy.f1, accuracy.precision, accuracy.recall, learned.rounds, learned.seconds)


@command.command()
def benchmark(
    out: Annotated[Path, Option(help="The folder of the runs. Finished ones are not repeated.")],
    learner: Annotated[list[str] | None, Option(help=f"Of {', '.join(LEARNERS)}.")] = None,
    ablation: Annotated[bool, Option("--ablation", help="Run fed-em less each part.")] = False,
    missingness: Annotated[str, Option(help="MNAR, MAR, MCAR, MUTUAL or none.")] = "MNAR",
    network: Annotated[list[str] | None, Option(help="Unless given, the paper's four.")] = None,
    ratio: Annotated[list[float] | None, Option(help="Unless given, 0.5 and 2.")] = None,
    seeds: Annotated[int, Option(min=1, help="The number of seeds, from 0.")] = 10,
) -> None:
    """Print a Markdown table of mean CPDAG F1, and draw it."""
    if not all(0 < each <= 10_000 for each in ratio or ()):
        raise InputError("--ratio must be above 0, up to 10000.")
    usual = ["fed-em-off", *ABLATIONS] if ablation else ["fed-em", *RIVALS]
    learners = [choose("learner", name, LEARNERS) for name in learner or usual]
    networks = [choose("network", name, network_files()) for name in network or PAPER_NETWORKS]
    mechanism = choose("missingness", missingness, MECHANISMS)
    grid = product(learners, [mechanism], networks, ratio or (0.5, 2.0), range(seeds))
    keys = list(dict.fromkeys(Key(*each) for each in grid))
    # Seed by seed, so that an interrupted benchmark has whole replicates.
    by_seed = sorted(keys, key=lambda key: key.seed)
    runs = Experiment(out / "em-runs.csv", Key, Run).run(by_seed, measure)
    save(out, {f"em-{mechanism.lower()}.png": draw(runs, keys)})
    print(markdown(runs, keys))


if __name__ == "__main__":
    run(command)
