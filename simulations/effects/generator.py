"""Observational studies with a known effect, confounding, site shift, holes and censoring."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from fedcd.study.arrays import Floats

KINDS = ("binary", "continuous", "survival")
WRONG_MODELS = ("neither", "treatment", "outcome")
"""Which truth gets products of covariates, which fedcd's models cannot follow."""
COVARIATES = ("age", "marker", "smoker")
HORIZON = 1.0
_TRUTH_ROWS = 50_000
"""The truth is a mean over this many patients, so its error is far below an estimate's."""


@dataclass(frozen=True)
class Observational:
    kind: str
    wrong: str = "neither"
    seed: int = 0
    rows: int = 2_000
    sites: int = 3
    holes: bool = True

    def _sites(self) -> tuple[Floats, Floats]:
        """Each site's share of the rows, and its shifts of age, treatment, outcome and holes."""
        rng = np.random.default_rng([self.seed, 0])
        sizes = rng.uniform(0.4, 1.6, self.sites)
        return sizes / sizes.sum(), rng.normal(0, 0.4, (4, self.sites))

    def _patients(self, rng: np.random.Generator, rows: int) -> dict[str, Any]:
        shares, shifts = self._sites()
        site = np.repeat(
            np.arange(self.sites), np.diff(np.rint(rows * shares.cumsum()), prepend=0).astype(int)
        )
        of_age, of_treatment, of_outcome, of_holes = shifts[:, site]
        age, marker = of_age + rng.normal(size=rows), (rng.gamma(4, size=rows) - 4) / 2
        smoker = rng.random(rows) < expit(0.5 * age - 0.4)
        products = np.tanh(age) * (2.0 * smoker - 1) + np.tanh(age * marker)
        treatment = of_treatment - 0.4 + 0.5 * age + 0.3 * marker + 0.5 * smoker
        outcome = of_outcome - 0.8 + 0.6 * age + 0.4 * marker + 0.5 * smoker
        return {
            "site": site,
            "age": age,
            "marker": marker,
            "smoker": smoker,
            "holes": of_holes,
            "treatment": treatment + 0.6 * products * (self.wrong == "treatment"),
            "outcome": outcome + 0.8 * products * (self.wrong == "outcome"),
        }

    def _predictor(self, patients: dict[str, Any], treated: Floats | int) -> Floats:
        """The log-odds, the mean or the log hazard."""
        modified = self.kind != "survival" or self.wrong == "outcome"
        return np.asarray(patients["outcome"] + treated * (0.2 * modified * patients["age"] - 0.5))

    def truth(self) -> tuple[float, float]:
        """The risk or the mean, had nobody been treated and had everybody been."""
        patients = self._patients(np.random.default_rng([self.seed, 1]), _TRUTH_ROWS)
        predictors = np.array([self._predictor(patients, arm) for arm in (0, 1)])
        if self.kind != "continuous":
            hazards = np.exp(predictors) * HORIZON
            predictors = expit(predictors) if self.kind == "binary" else -np.expm1(-hazards)
        control, treated = predictors.mean(axis=1).tolist()
        return control, treated

    def frame(self) -> pd.DataFrame:
        rng, rows = np.random.default_rng([self.seed, 2]), self.rows
        patients = self._patients(rng, rows)
        treated = (rng.random(rows) < expit(patients["treatment"])) * 1.0
        predictor, age = self._predictor(patients, treated), patients["age"]
        frame = pd.DataFrame({name: patients[name] * 1.0 for name in COVARIATES})
        if self.kind == "survival":
            event = rng.exponential(np.exp(-predictor))
            loss = np.minimum(rng.exponential(np.exp(1 - 0.4 * age - 0.3 * treated)), 2 * HORIZON)
            frame["time"], outcome = np.minimum(event, loss).round(4), (event <= loss) * 1.0
        elif self.kind == "binary":
            outcome = (rng.random(rows) < expit(predictor)) * 1.0
        else:
            outcome = predictor + rng.standard_t(8, rows)
        frame = frame.assign(drug=treated, outcome=outcome, site=patients["site"])
        # The marker's holes depend on the outcome, which has holes itself: MNAR.
        causes = {
            "outcome": 0.5 * treated + 0.5 * age,
            "marker": (0.4 if self.kind == "continuous" else 1.2) * outcome * (2 * treated - 1),
            "drug": 0.7 * patients["smoker"] - 1,
        }
        for name, cause in causes.items() if self.holes else ():
            frame.loc[rng.random(rows) < expit(patients["holes"] - 2.2 + cause), name] = np.nan
        return frame.round({"age": 3, "marker": 3, "outcome": 3})

    def question(self) -> dict[str, Any]:
        """The arguments of `fedcd.effect`."""
        asked = {
            "treatment": "drug",
            "outcome": "outcome",
            "adjust": COVARIATES,
            "site_column": "site",
        }
        return {
            **asked,
            **({"time": "time", "horizon": HORIZON} if self.kind == "survival" else {}),
        }
