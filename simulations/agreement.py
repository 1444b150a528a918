"""How often the comparison of sites stops a federation, with and without a fault at one site.

python -m simulations.agreement --federations 200 --first-seed 1000
"""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from fedcd.data.reading import read_table
from fedcd.deployment.engines.local import run_plan
from fedcd.federation.agreement.comparison import compare_sites
from fedcd.federation.agreement.variables import agree
from fedcd.federation.cost import Cost
from fedcd.federation.plan import Plan
from fedcd.site.gate import Site
from fedcd.site.sources import TableSource
from fedcd.study.errors import InputError
from fedcd.study.study_file import Study

FAULTS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "none": ("died", lambda died: died),
    "creatinine in µmol/L": ("creatinine", lambda creatinine: creatinine * 88.4),
    "weight in pounds": ("weight", lambda weight: weight * 2.2),
    "time in months": ("days", lambda days: days / 30.44),
    "outcome coded 1 and 2": ("died", lambda died: died + 1),
    "outcome reversed": ("died", lambda died: 1 - died),
    "sex reversed": ("male", lambda male: 1 - male),
}
"""The column that one site writes another way, and how."""


def hospital(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    """Each variable has a level of its own here, drawn with half its deviation among patients.

    The log odds of a binary variable vary by 0.7 between hospitals, and follow-up fivefold.
    """

    def measured() -> Any:
        return rng.normal(rng.normal(0, 0.5), rng.uniform(0.8, 1.25), rows)

    def binary(log_odds: Any) -> Any:
        return (rng.random(rows) < expit(log_odds + rng.normal(0, 0.7))).astype(int)

    age, male = measured(), binary(0)
    severity = 0.3 * age + measured()
    drug = binary(rng.uniform(0, 1) * severity)
    death = rng.exponential(2500 * np.exp(0.4 * drug - 0.5 * severity - 0.3 * age))
    last_seen = rng.uniform(0, rng.uniform(600, 3000), rows)
    covariates = pd.DataFrame(
        {
            "age": (62 + 12 * age).clip(18).round(),
            "male": male,
            "weight": (70 * np.exp(0.15 * male + 0.18 * measured())).round(1),
            "creatinine": np.exp(0.2 * male + 0.25 * severity + 0.25 * measured()).round(2),
            "crp": (20 * np.exp(0.6 * severity + measured())).round(1),
            "base_excess": (3 * measured() - severity).round(1),
            "diabetes": binary(-1.5 + 0.4 * age),
            "stage": np.digitize(severity + measured(), (-1, 0, 1.5)) + 1,
        }
    )
    return covariates.mask(rng.random(covariates.shape) < rng.uniform(0, 0.3, 8)).assign(
        drug=drug, died=(death < last_seen).astype(int), days=np.ceil(np.minimum(death, last_seen))
    )


def is_stopped(seed: int, fault: str = "none") -> bool:
    """The federation has 2 to 12 sites of 20 to 2,000 patients. The first has any fault."""
    rng = np.random.default_rng(seed)
    sizes = np.geomspace(20, 2000, 100)[rng.integers(100, size=rng.integers(2, 13))]
    frames = [hospital(rng, round(rows)) for rows in sizes]
    column, rewrite = FAULTS[fault]
    frames[0][column] = rewrite(frames[0][column])
    sites = [Site(f"site{k}", TableSource(read_table(frame))) for k, frame in enumerate(frames)]

    def plan() -> Plan[object]:
        agreement = yield from agree(Study(), discrete=False)
        return (yield from compare_sites(Study(), agreement.schema, len(sites), "died", "days"))

    try:
        run_plan(plan(), sites, Cost(), lambda _line: None)
    except InputError:
        return True
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--federations", type=int, default=200, help="A quarter get each fault.")
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args()
    for fault in FAULTS:
        count = options.federations if fault == "none" else options.federations // 4
        stops = sum(is_stopped(options.first_seed + k, fault) for k in range(count))
        print(f"Fault: {fault:24} stopped {stops} of {count}", flush=True)


if __name__ == "__main__":
    main()
