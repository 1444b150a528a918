"""Requests for quantiles."""

from fedcd.study.schema import Variable
from fedcd.sums.quantiles import RequiredQuantiles


def counts_up_to(study, name, cuts):
    """A request for the number of a column's values up to each cut, made without any check."""
    variables = (Variable.binned(name, (), "right"),)
    return RequiredQuantiles.model_construct(study=study, variables=variables, cuts={0: cuts})
