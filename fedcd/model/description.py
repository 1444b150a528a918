"""Table 1, and the content of description.json. docs/tables.md explains its keys."""

from fedcd.model.sections import Section
from fedcd.model.stored import AnalysisResult
from fedcd.study.text import counted


class Cell(Section):
    """One line of the table in one group. A figure that does not apply, or is withheld, is None."""

    missing: int | None
    count: int | None = None
    percent: float | None = None
    """Of the patients whose value is known."""
    mean: float | None = None
    sd: float | None = None
    median: float | None = None
    q1: float | None = None
    q3: float | None = None


class Characteristic(Section):
    """A measurement, or one level of a categorical variable."""

    variable: str
    level: str | None
    skewed: bool
    """Whether the median and the quartiles describe it better than the mean does."""
    cells: list[Cell]
    """One for each of the table's groups."""
    smd: float | None
    """The standardised difference. Among more than two groups, it is the largest."""
    rounded: bool = False
    """Whether its counts are only near the true ones, so that no small count follows from them."""


class PatientGroup(Section):
    label: str
    patients: int | None


class TableOne(Section):
    by: str | None
    groups: list[PatientGroup]
    """The first is that of all patients."""
    characteristics: list[Characteristic]
    groups_rounded: bool = False
    """Whether the sizes of the groups are rounded, as a small count would follow from them."""


class DescriptionResult(AnalysisResult):
    """The content of description.json, as attributes."""

    file_name = "description.json"

    table: TableOne

    def summary(self) -> str:
        from fedcd.report.tables import table_one_text  # It points up, as in `save`.

        patients = counted(self.patients, "patient")
        return (
            f"{table_one_text(self.table)}\nFrom {patients} at {counted(len(self.sites), 'site')}"
        )
