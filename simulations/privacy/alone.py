"""Count the patients who are alone in a cell of a pooled table that an exact run releases.

`python -m simulations.privacy.alone FILE... --study STUDY`. The run has masks and the default
policy. A cell counts only if its patient really has those values, and was not given them by EM,
and if it stands clear of the noise, so that the coordinator can tell it from an empty one.
"""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedcd.deployment.engines.local import run_plan
from fedcd.discovery.parameters import Counts
from fedcd.discovery.pipeline import pipeline
from fedcd.discovery.registry import resolve
from fedcd.federation.cost import Cost
from fedcd.federation.plan import Answers, Plan, relay
from fedcd.federation.resilience import Resilience
from fedcd.site.data import SiteData
from fedcd.site.gate import Site
from fedcd.site.policy import Policy
from fedcd.site.sources import FileSource, Source
from fedcd.study.arrays import Bytes2, Ints
from fedcd.study.schema import MISSING, Schema, cardinalities
from fedcd.study.settings import Settings
from fedcd.study.study_file import Study, load_study
from fedcd.sums.request import Request
from fedcd.sums.tables.completed import CompletedTables
from fedcd.sums.tables.counts import CountTables
from fedcd.sums.wire import from_fixed

_CLEAR_OF_NOISE = 5
"""In standard deviations. A run has so many empty cells that some come near this."""
RUNS: dict[str, dict[str, str]] = {
    "fed-hc-aipw": {"strategy": "fed-hc-aipw"},
    "fed-hc-aipw, mixture GW": {"mixture": "GW"},
    "fed-em": {"strategy": "fed-em"},
    "fed-em, site effects off": {"strategy": "fed-em", "site_effects": "off"},
    "fed-lim": {"strategy": "fed-lim"},
}


def lone_patients(
    codes: Bytes2, levels: Ints, axes: Sequence[int], shown: NDArray[Any], also: Sequence[int] = ()
) -> Ints:
    """The patients who have a cell to themselves, among the cells in which `shown` is true."""
    rows = np.flatnonzero((codes[[*axes, *also]] != MISSING).all(axis=0))
    cells = np.ravel_multi_index(tuple(codes[list(axes)][:, rows]), levels[list(axes)].tolist())
    return np.asarray(rows[(np.bincount(cells)[cells] == 1) & (shown.ravel()[cells] > 0)])


def _in_answer(
    request: Request, sums: Ints, codes: Bytes2, levels: Ints, least: float
) -> Iterator[Ints]:
    """For each table in the answer, its lone patients."""
    size = len(levels)
    if isinstance(request, CountTables) and request.whole_families:
        for family, counts in Counts.of(request, sums).tables.items():
            yield lone_patients(codes, levels, family, counts > least)
    elif isinstance(request, CountTables | CompletedTables):
        completed, batch = isinstance(request, CompletedTables), request.batch
        tables = iter(np.split(sums[0 if completed else len(batch) :], np.cumsum(batch.cells)))
        for group in batch:
            for candidate in group.candidates:
                table = from_fixed(next(tables))
                columns = (candidate, *group.parents[::-1], group.child)
                axes = [column % size for column in columns if column < 2 * size]
                shown = (table > least) & ((table.round() == 1) | (not completed))
                yield lone_patients(codes, levels, axes, shown, group.also)


def measure(
    sources: Mapping[str, Source], study: Study, policy: Policy, **chosen: Any
) -> tuple[int, int, int]:
    """The tables that were released, the patients alone in a cell of one, and all patients."""
    cost, found, pooled = Cost(), list[Ints](), dict[Schema, Bytes2]()
    data = [SiteData(name, source, policy, study, {}) for name, source in sources.items()]

    def watch(request: Request) -> Plan[Answers]:
        answers = yield request
        ends = np.cumsum([part.sums_size() for part in request.parts()])
        for part, sums in zip(request.parts(), np.split(answers.sums, ends), strict=False):
            if isinstance(part, CountTables | CompletedTables):
                if (schema := part.variables) not in pooled:
                    pooled[schema] = np.hstack([own.codes(schema) for own in data])
                levels, least = cardinalities(schema), _CLEAR_OF_NOISE * answers.noise
                found.extend(_in_answer(part, sums, pooled[schema], levels, least))
        return answers

    plan = relay(pipeline(study, resolve(Settings(**chosen), study), cost), watch)
    sites = [Site(name, source, policy=policy) for name, source in sources.items()]
    run_plan(Resilience(study, True, None, cost, _quiet).wrap(plan), sites, cost, _quiet)
    alone = {patient for table in found for patient in table.tolist()}
    return len(found), len(alone), sum(own.table.rows for own in data)


def _quiet(_line: str) -> None:
    pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--study", type=Path)
    asked = parser.parse_args()
    sources = {file.stem: FileSource(file) for file in asked.files}
    study, policies = load_study(asked.study), (Policy(), Policy(release=("tables",)))
    print("| Run | Alone in a cell, by default | With exact tables | Patients |")
    for name, settings in RUNS.items():
        (_, alone, patients), (_, exact, _) = (
            measure(sources, study, p, **settings) for p in policies
        )
        print(f"| {name} | {alone:,} | {exact:,} | {patients:,} |", flush=True)


if __name__ == "__main__":
    main()
