"""Benchmark graphs and confidences on the clinic protocol, and on real studies."""

from itertools import product
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedcd.cli.running import make_app, run
from fedcd.study.settings import choose
from simulations.clinic import known_graphs, real
from simulations.clinic.learners import LEARNERS
from simulations.clinic.protocol import VARIANTS, simulate
from simulations.clinic.scores import Key, Run, calibration, calibration_figure, score, table
from simulations.experiment import Experiment, as_markdown, save

command = make_app()


def measure(key: Key) -> Run:
    clinic = simulate(VARIANTS[key.variant], key.seed)
    return score(LEARNERS[key.learner](clinic), clinic)


@command.command()
def simulated(
    out: Annotated[Path, Option(help="The folder of the runs. Finished ones are not repeated.")],
    variant: Annotated[list[str] | None, Option(help=f"Of {', '.join(VARIANTS)}.")] = None,
    learner: Annotated[list[str] | None, Option(help=f"Of {', '.join(LEARNERS)}.")] = None,
    seeds: Annotated[int, Option(min=1, help="The number of seeds, from 0.")] = 10,
) -> None:
    """Print each learner's accuracy, and draw the calibration curve."""
    variants = [choose("variant", name, VARIANTS) for name in variant or ["clinic"]]
    learners = [choose("learner", name, LEARNERS) for name in learner or ["fed-em"]]
    keys = [Key(*each) for each in product(variants, learners, range(seeds))]
    runs = Experiment(out / "clinic-runs.csv", Key, Run).run(keys, measure)
    print(table(runs), end="\n\n")
    for figure in ("confidences", "links"):
        if curve := calibration(runs.values(), figure):
            save(out, {"calibration.png": calibration_figure(runs)})
            rows = [[f"{stated:.2f}", f"{true:.2f}", str(edges)] for stated, true, edges in curve]
            print(as_markdown([[f"Mean of {figure}", "Share true", "Edges"], *rows]), end="\n\n")


@command.command("real")
def real_studies(
    data: Annotated[Path, Argument(help="The folder with the stroke trial and Sachs's data.")],
    strategy: Annotated[list[str] | None, Option(help="Unless given, fed-em.")] = None,
) -> None:
    """Count the edges that run backward in time, when no tiers are given."""
    header = ["Study", "Strategy", "Edges", "Sparsity", "Settled backward", "Arrows backward"]
    studies = [*real.with_sites(data), *real.at_one_site()]
    rows = [real.row(*each) for each in product(studies, strategy or ["fed-em"])]
    print(as_markdown([header, *rows]))


@command.command()
def known(
    data: Annotated[Path, Argument(help="The folder that holds light-tunnel/.")],
    strategy: Annotated[list[str] | None, Option(help="Unless given, fed-em.")] = None,
    seeds: Annotated[int, Option(min=1, help="For each set of covariates, from 0.")] = 4,
) -> None:
    """Score the graphs of the light tunnel, and of real covariates with simulated effects."""
    header = "Data,Strategy,Link F1,Arrows right,True arrows drawn,Doubtful links true"
    rows = [header.split(",")]
    for name in strategy or ["fed-em"]:
        draws = product(known_graphs.COVARIATES, range(seeds))
        runs = {
            "Light tunnel": [known_graphs.light_tunnel(data, name)],
            "Real covariates": [known_graphs.later_variables(*draw, name) for draw in draws],
        }
        rows += [[title, name, *known_graphs.cells(scored)] for title, scored in runs.items()]
    print(as_markdown(rows))


if __name__ == "__main__":
    run(command)
