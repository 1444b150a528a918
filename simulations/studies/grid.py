"""`python -m simulations.studies.grid`: the simulation study of Zanga et al. (2025)."""

from collections.abc import Collection, Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Option

from fedcd.cli.running import make_app, run, say
from fedcd.study.errors import InputError
from fedcd.study.settings import choose
from fedcd.study.text import counted
from simulations.experiment import Experiment, save
from simulations.networks import network_files
from simulations.studies.cell import run_cell
from simulations.studies.design import PRESETS, Design, Finished, Job, Run, Runs, Scores
from simulations.studies.tasks import on_ray

RUNS_FILE = "runs.csv"

command = make_app()


def _several(text: str) -> object:
    return Option(help=f"Only this {text}. Repeat it for several.")


@command.command()
def grid(
    out: Annotated[Path, Option(help="The folder to write to and resume.")] = Path("results/grid"),
    preset: Annotated[str, Option(help="paper, or quick for BIC and aIPW alone.")] = "paper",
    seeds: Annotated[int | None, Option(min=1, max=1000, help="Run seeds 0 to N-1.")] = None,
    network: Annotated[list[str] | None, _several("benchmark network")] = None,
    missingness: Annotated[list[str] | None, _several("of MCAR, MAR and MNAR")] = None,
    ratio: Annotated[list[float] | None, _several("number of rows for each parameter")] = None,
    strategy: Annotated[list[str] | None, _several("fed-hc strategy")] = None,
    score: Annotated[list[str] | None, _several("criterion")] = None,
    mixture: Annotated[list[str] | None, _several("mixture")] = None,
    engine: Annotated[str, Option(help="ray, or local for this process alone.")] = "ray",
    address: Annotated[str | None, Option(help="HOST:PORT of an existing Ray cluster.")] = None,
) -> None:
    """Run the paper's grid. The same command resumes it, and a wider one adds to it."""
    base, paper = PRESETS[choose("preset", preset, PRESETS)], PRESETS["paper"]
    if not all(0 < each <= 10_000 for each in ratio or ()):
        raise InputError("--ratio takes a number above 0, up to 10000.")
    use_ray = choose("engine", engine, ("ray", "local")) == "ray"
    if address is not None and not use_ray:
        raise InputError("--address names a Ray cluster. Leave it out, or use --engine ray.")
    design = Design(
        networks=_chosen("network", network, network_files()) or base.networks,
        mechanisms=_chosen("missingness", missingness, paper.mechanisms) or base.mechanisms,
        ratios=tuple(sorted(set(ratio or base.ratios))),
        seeds=seeds or base.seeds,
        strategies=_chosen("strategy", strategy, (*paper.strategies, "fed-hc-pw"))
        or base.strategies,
        scores=_chosen("score", score, paper.scores) or base.scores,
        mixtures=_chosen("mixture", mixture, paper.mixtures) or base.mixtures,
    )
    experiment = Experiment(out / RUNS_FILE, Run, Scores)
    if jobs := design.jobs(experiment.runs):
        say(f"{counted(len(jobs), 'cell')} to run, {len(design.cells()) - len(jobs):,} done before")
        finished = on_ray(jobs, address) if use_ray else _here(jobs)
        experiment.record(_by_run(finished), sum(len(learners) for _, learners in jobs))
    _report(experiment.runs, design, out)


def _chosen(setting: str, values: list[str] | None, choices: Collection[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(choose(setting, value, choices) for value in values or ()))


def _here(jobs: Sequence[Job]) -> Finished:
    for job in jobs:
        yield job, run_cell(*job)


def _by_run(finished: Finished) -> Generator[tuple[Run, Scores], None, None]:
    with closing(finished):
        for (cell, learners), scores in finished:
            yield from zip((Run(*cell, *learner) for learner in learners), scores, strict=True)


def _report(runs: Runs, design: Design, out: Path) -> None:
    from simulations.studies.grid_figure import draw_grid
    from simulations.studies.summary import overview, summary_csv, verdicts

    files = {"summary.csv": summary_csv(runs, design), "figure3.png": draw_grid(runs, design)}
    save(out, files)
    print(overview(runs, design))
    if design.seeds > 1:
        print(f"\n± gives the 95% interval over {design.seeds} seeds.\n{verdicts(runs, design)}")
    print(f"\nSaved {', '.join((RUNS_FILE, *files))} in {out}")


if __name__ == "__main__":
    run(command)
