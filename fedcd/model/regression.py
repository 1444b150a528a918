"""The content of regression.json. docs/tables.md explains its keys."""

from typing import Literal

from fedcd.model.effects import Interval
from fedcd.model.sections import Section
from fedcd.model.stored import AnalysisResult


class Estimate(Interval):
    p_value: float


class Coefficient(Section):
    """For one unit of a measurement, or for a level against the first. Both allow for the site."""

    variable: str
    level: str | None
    reference: str | None
    missing: int | None
    crude: Estimate | None
    """With no other term in the model. None, as the next is, if it has no finite value."""
    adjusted: Estimate | None
    missing_information: float
    """The share of the adjusted estimate's variance that is due to missing values."""


class RegressionResult(AnalysisResult):
    """The content of regression.json, as attributes."""

    file_name = "regression.json"

    model: Literal["linear", "logistic", "ordinal", "cox"]
    outcome: str
    event: str | None
    time: str | None
    censored: list[str]
    competing: list[str]
    coefficients: list[Coefficient]
    events: int | None
    imputations: int
    """0 if no value was missing."""
    auxiliary: list[str]

    def summary(self) -> str:
        from fedcd.report.tables import regression_text  # It points up, as in `save`.

        return regression_text(self)
