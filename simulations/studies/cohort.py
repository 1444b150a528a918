"""A SYNTHETIC cohort of 19 clinics, with the columns of the paper's endometrial cancer study.

No patient is behind it. Every arrow and number here was made up to exercise the analyses, and
none is evidence about the disease.
"""

from collections.abc import Mapping
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from fedcd.study.arrays import Floats2
from fedcd.study.schema import MISSING
from simulations.experiment import as_csv
from simulations.masks import draw_causes, mask
from simulations.networks import Network

CLINICS = tuple(f"synthetic-{number:02}" for number in range(1, 20))
PATIENTS = 1_200
SITE, TARGET = "Hospital", "LNM"

TIERS = (
    ("PreoperativeGrade",),
    (SITE, "Cytology", "CA125", "CTMRI", "ER", "PR", "L1CAM", "p53", "Platelets"),
    ("PostoperativeGrade", "LVSI", "MyometrialInvasion", "Chemotherapy", "Radiotherapy"),
    ("Recurrence",),
    ("Survival1yr", "Survival3yr", "Survival5yr"),
)


class Ordinal(NamedTuple):
    """The log-odds of passing each level are its baseline, plus effect times each parent's code."""

    levels: tuple[str, ...]
    baselines: tuple[float, ...]
    effects: Mapping[str, float]


def _flag(baseline: float, levels: tuple[str, str] = ("no", "yes"), **effects: float) -> Ordinal:
    return Ordinal(levels, (baseline,), effects)


_GRADES, _STAIN, _BLOOD = ("1", "2", "3"), ("negative", "positive"), ("normal", "raised")
_CERTAIN = 50
"""An effect so large that nobody survives a later year without the earlier one."""

_MODEL = {
    "PreoperativeGrade": Ordinal(_GRADES, (0.0, -1.5), {}),
    SITE: Ordinal(CLINICS, (), {"PreoperativeGrade": 0.4}),
    "Cytology": _flag(-2.8, ("benign", "malignant"), PreoperativeGrade=0.9),
    "ER": _flag(3.0, _STAIN, PreoperativeGrade=-1.2),
    "PR": _flag(-1.2, _STAIN, ER=3.2),
    "p53": _flag(-3.0, ("normal", "overexpressed"), PreoperativeGrade=1.4),
    "L1CAM": _flag(-1.0, _STAIN, PR=-2.0, p53=2.0),
    "PostoperativeGrade": Ordinal(_GRADES, (-1.0, -3.8), {"PreoperativeGrade": 2.0, "p53": 1.2}),
    "MyometrialInvasion": _flag(-1.2, ("under half", "half or more"), PostoperativeGrade=0.8),
    "LVSI": _flag(-3.4, PostoperativeGrade=0.9, MyometrialInvasion=1.7),
    TARGET: _flag(-3.7, LVSI=2.4, MyometrialInvasion=1.2),
    "CA125": _flag(-1.5, _BLOOD, LNM=2.4),
    "CTMRI": _flag(-3.0, _STAIN, LNM=3.0),
    "Platelets": _flag(-2.6, _BLOOD, CA125=1.6),
    "Chemotherapy": _flag(-3.4, LNM=2.6, PostoperativeGrade=0.7),
    "Radiotherapy": _flag(-2.5, Hospital=0.16, MyometrialInvasion=1.9),
    "Recurrence": _flag(-2.9, LNM=2.2, PostoperativeGrade=0.9, Radiotherapy=-0.6),
    "Survival1yr": _flag(4.2, Recurrence=-2.6),
    "Survival3yr": _flag(3.6 - _CERTAIN, Survival1yr=_CERTAIN, Recurrence=-3.2),
    "Survival5yr": _flag(3.2 - _CERTAIN, Survival3yr=_CERTAIN, Recurrence=-2.6),
}
_SOMETIMES_UNMEASURED = ("CA125", "CTMRI", "L1CAM", "Platelets")

TRUE_EDGES = tuple(
    (parent, name) for name, equation in _MODEL.items() for parent in equation.effects
)

STUDY = {
    "only_declared": True,
    "site_variable": SITE,
    "variables": {name: {} for name in _MODEL},
    "knowledge": {"tiers": TIERS},
}
"""What examples/endometrial/study.toml says. That file is not installed with the package."""


def _table(name: str) -> Floats2:
    equation = _MODEL[name]
    configurations = product(*(range(len(_MODEL[parent].levels)) for parent in equation.effects))
    log_odds = np.array(
        [np.dot(codes, list(equation.effects.values())) for codes in configurations]
    )
    if name == SITE:
        # The later clinics are larger, and more of the high grades are referred to them.
        weights = np.exp(np.outer(1.6 + 2 * log_odds, np.linspace(0, 1, len(CLINICS))))
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))
    beyond = expit(log_odds[:, None] + equation.baselines)
    return np.asarray(-np.diff(beyond, prepend=1, append=0))


@cache
def network() -> Network:
    names = tuple(_MODEL)
    parents = tuple(tuple(map(names.index, equation.effects)) for equation in _MODEL.values())
    return Network(names, parents, tuple(map(_table, names)))


def clinic_files(seed: int = 0) -> dict[str, bytes]:
    """Each clinic's rows as CSV, with holes that are MNAR in a way of its own."""
    model, rng = network(), np.random.default_rng(seed)
    patients, site = model.sample(PATIENTS, rng), model.names.index(SITE)
    columns = [place for place in range(len(model.names)) if place != site]
    names = [model.names[place] for place in columns]
    parents = [[columns.index(p) for p in model.parents[v] if p != site] for v in columns]
    files = {}
    for number, clinic in enumerate(CLINICS):
        at_site = patients[columns][:, patients[site] == number]
        codes = mask(at_site, draw_causes(parents, "MNAR", rng), rng)
        codes[[names.index(name) for name in _SOMETIMES_UNMEASURED if rng.random() < 0.2]] = MISSING
        cells = [
            ["" if code == MISSING else _MODEL[name].levels[code] for code in column]
            for name, column in zip(names, codes.tolist(), strict=True)
        ]
        files[clinic] = as_csv(names, zip(*cells, strict=True))
    return files
