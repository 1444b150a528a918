"""The answer to `FamilyTables`."""

from fedcd.sums.gaussian.requests import FamilyTables
from fedcd.sums.tables.families_answers import count_tables

ANSWERS = {FamilyTables: count_tables}
