"""Observational studies with a known effect, confounding, site shift, holes and censoring."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from fedcd.study.arrays import Floats

KINDS = ("binary", "continuous", "survival")
WRONG_MODELS = ("neither", "treatment", "outcome")
"""Which truth gets products of covariates, which fedcd's regressions cannot follow."""
HORIZON = 1.0
LOG_HAZARD_RATIO = -0.5
_TRUTH_ROWS = 50_000
"""The truth is a mean over this many patients, so its error is far below an estimate's."""


@dataclass(frozen=True)
class Observational:
    kind: str
    wrong: str = "neither"
    seed: int = 0
    rows: int = 2_000
    sites: int = 3
    holes: str = "scattered"
    """Where they lie: "scattered" in the treatment, the outcome and a covariate; in "blocks";
    "everywhere" in the covariates; the main confounder at one "site"; or "none"."""
    further_covariates: int = 0
    skewed: bool = False
    """Whether the marker is log-normal, and acts on its own scale."""
    competing: bool = False
    staggered: bool = False
    """Whether follow-up ends on one day, so that the year of entry decides it."""

    @property
    def covariates(self) -> list[str]:
        further = [f"x{number}" for number in range(self.further_covariates)]
        return ["age", "marker", "smoker", *further, *["year"] * self.staggered]

    def _sites(self) -> tuple[Floats, Floats]:
        """Each site's share of the rows, and its shifts of age, treatment, outcome and holes."""
        rng = np.random.default_rng([self.seed, 0])
        sizes = rng.uniform(0.4, 1.6, self.sites)
        shifts = rng.normal(0, 0.4, (4, self.sites))
        shifts[2] = 0.6 * shifts[1] + 0.8 * shifts[2]  # So the site is a confounder too.
        return sizes / sizes.sum(), shifts

    def _patients(self, rng: np.random.Generator, rows: int) -> dict[str, Any]:
        shares, shifts = self._sites()
        site = np.repeat(
            np.arange(self.sites), np.diff(np.rint(rows * shares.cumsum()), prepend=0).astype(int)
        )
        of_age, of_treatment, of_outcome, of_holes = shifts[:, site]
        age, marker = of_age + rng.normal(size=rows), (rng.gamma(4, size=rows) - 4) / 2
        if self.skewed:
            marker = (np.exp(0.4 * age + 0.8 * rng.normal(size=rows)) - 1.5) / 1.5
        smoker = rng.random(rows) < expit(0.5 * age - 0.4)
        # Every third of the further covariates is a flag. All go with age, and confound a little.
        further = 0.5 * age + rng.normal(size=(self.further_covariates, rows))
        further[::3] = further[::3] > 0.8
        risk = 0.4 * further.sum(axis=0) / max(self.further_covariates, 1) ** 0.75
        products = np.tanh(age) * (2.0 * smoker - 1) + np.tanh(age * marker)
        treatment = of_treatment - 0.4 + 0.5 * age + 0.3 * marker + 0.5 * smoker + risk
        outcome = of_outcome - 0.8 + 0.6 * age + 0.4 * marker + 0.5 * smoker + risk
        return {
            "site": site,
            "age": age,
            "marker": marker,
            "smoker": smoker,
            "year": 2010 + rng.integers(8, size=rows),
            **{f"x{number}": column for number, column in enumerate(further)},
            "holes": of_holes,
            "treatment": treatment + 0.6 * products * (self.wrong == "treatment"),
            "outcome": outcome + 0.8 * products * (self.wrong == "outcome"),
        }

    def _predictor(self, patients: dict[str, Any], treated: Floats | int) -> Floats:
        """The log-odds, the mean or the log hazard."""
        modified = self.kind != "survival" or self.wrong == "outcome"
        effect = 0.2 * modified * patients["age"] + LOG_HAZARD_RATIO
        return np.asarray(patients["outcome"] + treated * effect)

    def _competing_hazard(self, patients: dict[str, Any], treated: Floats | int) -> Floats:
        return np.asarray(self.competing * np.exp(0.7 * patients["age"] + 0.3 * treated - 0.7))

    def truth(self) -> tuple[float, float]:
        """The risk or the mean, had nobody been treated and had everybody been."""
        patients, means = self._patients(np.random.default_rng([self.seed, 1]), _TRUTH_ROWS), []
        for arm in (0, 1):
            expected = self._predictor(patients, arm)
            if self.kind == "survival":
                either = np.exp(expected) + self._competing_hazard(patients, arm)
                expected = np.exp(expected) / either * -np.expm1(-either * HORIZON)
            means.append(float((expit(expected) if self.kind == "binary" else expected).mean()))
        return means[0], means[1]

    def frame(self) -> pd.DataFrame:
        rng, rows = np.random.default_rng([self.seed, 2]), self.rows
        patients = self._patients(rng, rows)
        treated = (rng.random(rows) < expit(patients["treatment"])) * 1.0
        predictor, age = self._predictor(patients, treated), patients["age"]
        frame = pd.DataFrame({name: patients[name] * 1.0 for name in self.covariates})
        if self.kind == "survival":
            event = rng.exponential(np.exp(-predictor))
            rival = rng.exponential(1 / (self._competing_hazard(patients, treated) + 1e-12))
            loss = np.minimum(rng.exponential(np.exp(1 - 0.4 * age - 0.3 * treated)), 2 * HORIZON)
            if self.staggered:
                loss = (2018 - patients["year"] - rng.random(rows)) * HORIZON / 5
            frame["time"] = np.minimum(np.minimum(event, rival), loss).round(4)
            outcome = np.argmin([loss, event, rival], axis=0) * 1.0
        elif self.kind == "binary":
            outcome = (rng.random(rows) < expit(predictor)) * 1.0
        else:
            outcome = predictor + rng.standard_t(8, rows)
        frame = frame.assign(drug=treated, outcome=outcome, site=patients["site"]).round(4)
        for names, chance in self._holes(frame, patients):
            frame.loc[rng.random(rows) < chance, names] = np.nan
        return frame

    def _holes(self, frame: pd.DataFrame, patients: dict[str, Any]) -> list[tuple[list[str], Any]]:
        """Columns that go missing together, each with the chance of that."""
        treated, base = frame.drug.to_numpy(), patients["holes"]
        bad = (frame.outcome > 0).to_numpy() * 1.0
        by_arm_and_outcome = 1.2 * bad * (2 * treated - 1)
        return {
            "none": [],
            # The marker's holes depend on the outcome, which has holes itself: not at random.
            "scattered": [
                (["outcome"], expit(base - 2.2 + 0.5 * treated + 0.5 * patients["age"])),
                (["marker"], expit(base - 2.2 + by_arm_and_outcome)),
                (["drug"], expit(base - 3.2 + 0.7 * patients["smoker"])),
            ],
            "blocks": [(["age", "marker"], expit(base - 1.6 + 1.5 * by_arm_and_outcome))],
            "everywhere": [
                ([name], expit(base - 1.5 + by_arm_and_outcome / 2)) for name in self.covariates
            ],
            "site": [(["age"], patients["site"] == 0)],
        }[self.holes]

    def question(self) -> dict[str, Any]:
        """The arguments of `fedcd.effect`."""
        asked = {"treatment": "drug", "outcome": "outcome", "adjust": self.covariates}
        timed = {"time": "time", "horizon": HORIZON, "event": 1} if self.kind == "survival" else {}
        return {**asked, **timed, "site_column": "site"}


_BINARY, _SURVIVAL = Observational("binary"), Observational("survival", holes="none")
SCENARIOS = {
    "blocks": replace(_BINARY, holes="blocks"),
    "25-covariates": replace(_BINARY, holes="everywhere", further_covariates=22),
    "site-lacks-confounder": replace(_BINARY, holes="site", sites=5),
    "200-sites": replace(_BINARY, holes="everywhere", further_covariates=4, sites=200, rows=4_000),
    "skewed": replace(_BINARY, holes="blocks", skewed=True),
    "competing": replace(_SURVIVAL, competing=True),
    "staggered": replace(_SURVIVAL, staggered=True),
    **{kind: Observational(kind) for kind in KINDS},
}
