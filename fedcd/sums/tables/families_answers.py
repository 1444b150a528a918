"""The answer to `FamilyTables`, for as long as the additive model defines that request."""

from fedcd.sums.blocks import Block
from fedcd.sums.tables.families import CountTables
from fedcd.sums.view import View


def count_tables(view: View, request: CountTables) -> list[Block]:
    return list(request.compute(view).values())


ANSWERS: dict[object, object] = {}
