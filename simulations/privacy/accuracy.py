"""fed-dp on the clinic protocol: `python -m simulations.privacy.accuracy ROWS EPSILON...`."""

import argparse
from dataclasses import replace
from typing import Any

import numpy as np

import fedcd
from simulations.clinic.learners import Learned
from simulations.clinic.protocol import CLINIC, Clinic, simulate
from simulations.clinic.scores import score


def declared_study(clinic: Clinic, bins: int = 4) -> dict[str, Any]:
    """Quantiles stand in for the cut points that a study would take from the literature."""
    variables: dict[str, Any] = {}
    for name, kind in clinic.kinds.items():
        values = clinic.complete[name]
        if kind == "measurement":
            variables[name] = {"bins": values.quantile(np.arange(1, bins) / bins).round(1).tolist()}
        else:
            variables[name] = {"levels": sorted(map(str, values.unique()))}
    return {"variables": variables}


def measures(result: fedcd.Result, clinic: Clinic) -> list[float]:
    """Link F1, directed F1, the arrows drawn, and those of them that are right."""
    return list(score(Learned(list(result.edges), [], 0, 0), clinic)[:4])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int)
    parser.add_argument("epsilons", type=float, nargs="+")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--policy", help="A site file whose policy every site applies.")
    asked = parser.parse_args()
    clinics = [simulate(replace(CLINIC, rows=asked.rows), seed) for seed in range(asked.seeds)]
    print("| Rows | ε | Effective rows | Link F1 | Directed F1 | Arrows right | Stopped |")
    for epsilon in asked.epsilons:
        table = []
        for clinic in clinics:
            try:
                result = fedcd.learn(
                    clinic.sites,
                    study=declared_study(clinic),
                    strategy="fed-dp",
                    epsilon=epsilon,
                    policy=asked.policy,
                    progress=False,
                )
            except fedcd.InputError as error:
                if "too few" not in str(error):
                    raise
            else:
                rows = result.privacy.effective_rows if result.privacy else 0
                table.append([rows, *measures(result, clinic)])
        rows, links, directed = np.mean(table or [[0] * 5], axis=0)[:3]
        arrows, right = np.sum(table or [[0] * 5], axis=0)[3:]
        print(
            f"| {asked.rows:,} | {epsilon:g} | {rows:,.0f} | {links:.2f} | {directed:.2f} | "
            f"{right:.0f} of {arrows:.0f} | {len(clinics) - len(table)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
