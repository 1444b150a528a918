"""The queries of the additive model: where measurements lie, and the moments of all columns."""

from fedcd.sums.tables.families import Correction, CountTables


class FamilyTables(CountTables):
    """Unweighted tables that a run can do without. One that a site declines comes as zeros."""

    optional = True

    correction: Correction = Correction(weighting="pairwise", alpha=0.5, max_conditioning=0)

    def summary(self) -> str:
        return "sites count the tables in which interactions would show"
