"""`CountTables` of whole families, as a type of its own. The product does not use it."""

from typing import Any

from fedcd.sums.request import RULES
from fedcd.sums.tables.families import CountTables

__all__ = ["RULES", "FamilyCounts"]


class _WholeFamilies(type):
    def __call__(cls, **fields: Any) -> CountTables:
        return CountTables.of_families(**fields)

    def __instancecheck__(cls, request: object) -> bool:
        return isinstance(request, CountTables) and request.whole_families


FamilyCounts: Any = _WholeFamilies("FamilyCounts", (), {})
